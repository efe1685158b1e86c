// A tile of scores has a row per key and a column per query. The vectors then run along the
// queries, so each query's maximum and sum stay in a lane of their own and take the keys in order,
// whatever the vector width, and keys and values need no transposing.
#include "andon/kernels/attention.h"

#include <algorithm>
#include <utility>

#include "andon/core/allocator.h"
#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"
#include "andon/kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/math-inl.h"
#include "andon/kernels/cpu/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// Fixed, because the sums are rescaled after each block of keys.
constexpr int64_t kKeyBlock = 128;
constexpr int64_t kMaxQueryBlock = attention_block_size(INT64_MAX);
// So few queries would leave most lanes idle.
constexpr int64_t kFewQueries = 4;

/// Where the matrix of one head starts.
template <class T>
T* start_of(const Heads& array, int64_t batch, int64_t head) {
  return static_cast<T*>(array.data) + batch * array.batch_stride + head * array.head_stride;
}

/// What to subtract from scores with this maximum. If all are masked, 0 keeps them from NaN.
template <class T>
HWY_INLINE Vec<T> shift_for(Vec<T> largest) {
  return select(largest == -kInfinity<T>, Vec<T>(0), largest);
}

template <class T>
HWY_INLINE Vec<T> reciprocal_or_zero(Vec<T> total) {
  return select(total == 0, Vec<T>(0), 1 / total);
}

/// One thread's buffers, and the steps that it takes on a block of queries.
template <class T>
class Worker {
 public:
  Worker(const Attention& problem, bool is_backward)
      : p_(problem),
        tiles_(tile_kernels(TypeTag<T>{})),
        block_(attention_block_size(p_.queries)),
        key_stride_(round_up(p_.width, kLanes)),
        value_stride_(round_up(p_.value_width, kLanes)),
        memory_((kKeyBlock + (is_backward ? 4 : 1) * block_) * (key_stride_ + value_stride_) +
                3 * kKeyBlock * block_) {
    T* next = memory_.data();
    const auto take = [&next](int64_t count) { return std::exchange(next, next + count); };
    scores_ = take(kKeyBlock * block_);
    score_grads_ = take(kKeyBlock * block_);
    staging_ = take(kKeyBlock * block_);
    keys_ = take(kKeyBlock * key_stride_);
    values_ = take(kKeyBlock * value_stride_);
    queries_across_ = take(block_ * key_stride_);
    out_across_ = take(block_ * value_stride_);
    if (!is_backward) return;
    queries_ = take(block_ * key_stride_);
    query_grads_across_ = take(block_ * key_stride_);
    out_grads_ = take(block_ * value_stride_);
    out_grads_across_ = take(block_ * value_stride_);
  }

  void select_block(int64_t batch, int64_t head, int64_t block) {
    batch_ = batch;
    head_ = head;
    key_head_ = head / (p_.heads / p_.key_heads);
    first_ = block * block_;
    count_ = std::min(block_, p_.queries - first_);
    padded_ = round_up(count_, kLanes);
    key_end_ = p_.is_causal ? std::min(p_.keys, first_ + count_) : p_.keys;
  }

  void forward() {
    if (p_.queries <= kFewQueries && p_.dropout_p == 0 && p_.width > 0 &&
        p_.key.column_stride == 1 && p_.value.column_stride == 1 && p_.value_width % kLanes == 0) {
      for (int64_t query = 0; query < count_; ++query) forward_one(query);
      return;
    }
    load_across(queries_across_, p_.query, p_.width);
    scale(queries_across_, p_.width, block_, padded_, p_.scale);
    T largest[kMaxQueryBlock];
    T total[kMaxQueryBlock];
    std::fill_n(largest, padded_, -kInfinity<T>);
    std::fill_n(total, padded_, T{0});
    for (int64_t key = 0; key < key_end_; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, key_end_ - key);
      score(compact(keys_, p_.key, key, keys, p_.width), key, keys);
      for (int64_t i = 0; i < padded_; i += kLanes) {
        const V decay = exponentiate(scores_ + i, keys, largest + i, total + i);
        for (int64_t d = 0; key > 0 && d < p_.value_width; ++d) {
          T* const sum = out_across_ + d * block_ + i;
          (V::load(sum) * decay).store(sum);
        }
      }
      if (p_.dropout_p > 0) {
        draw_factors(key, keys);
        each_vector(keys, [&](int64_t at, int64_t /*query*/) HWY_ATTR {
          (V::load(scores_ + at) * V::load(staging_ + at)).store(scores_ + at);
        });
      }
      multiply(out_across_, block_,
               compact(values_, p_.value, key, keys, p_.value_width).transposed(), scores_, block_,
               {p_.value_width, padded_, keys}, key > 0);
    }
    for (int64_t i = 0; i < padded_; i += kLanes) {
      shift_for(V::load(largest + i)).store(largest + i);
      reciprocal_or_zero(V::load(total + i)).store(total + i);
    }
    each_vector(p_.value_width, [&](int64_t at, int64_t query) HWY_ATTR {
      (V::load(out_across_ + at) * V::load(total + query)).store(out_across_ + at);
    });
    store_across(p_.out, out_across_, p_.value_width);
    std::copy_n(largest, count_, statistic(0));
    std::copy_n(total, count_, statistic(1));
  }

  /// Writes the queries' gradient, and adds to the others. Takes every `parts`th block of keys.
  void backward(const AttentionGradients& grads, int64_t part, int64_t parts) {
    if (part * kKeyBlock >= key_end_) return;
    T shift[kMaxQueryBlock] = {};
    T reciprocal[kMaxQueryBlock] = {};
    T mean_grad[kMaxQueryBlock] = {};
    std::copy_n(statistic(0), count_, shift);
    std::copy_n(statistic(1), count_, reciprocal);
    load_across(queries_across_, p_.query, p_.width);
    scale(queries_across_, p_.width, block_, padded_, p_.scale);
    load_across(out_across_, p_.out, p_.value_width);
    load_across(out_grads_across_, grads.out, p_.value_width);
    each_vector(p_.value_width, [&](int64_t at, int64_t query) HWY_ATTR {
      fma(V::load(out_across_ + at), V::load(out_grads_across_ + at), V::load(mean_grad + query))
          .store(mean_grad + query);
    });
    tiles_.pack(out_grads_, value_stride_, rows_of(grads.out), count_, p_.value_width);
    tiles_.pack(queries_, key_stride_, rows_of(p_.query), count_, p_.width);
    scale(queries_, count_, key_stride_, key_stride_, p_.scale);

    for (int64_t key = part * kKeyBlock; key < key_end_; key += parts * kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, key_end_ - key);
      const Matrix<T> key_rows = compact(keys_, p_.key, key, keys, p_.width);
      score(key_rows, key, keys);
      multiply(score_grads_, block_, compact(values_, p_.value, key, keys, p_.value_width),
               out_grads_across_, block_, {keys, padded_, p_.value_width}, false);
      const bool drops = p_.dropout_p > 0;
      if (drops) draw_factors(key, keys);
      each_vector(keys, [&, weights = scores_, weight_grads = score_grads_, factors = staging_](
                            int64_t at, int64_t query) HWY_ATTR {
        const V weight =
            exp(V::load(weights + at) - V::load(shift + query)) * V::load(reciprocal + query);
        const V factor = drops ? V::load(factors + at) : V(1);
        (weight * factor).store(weights + at);
        (weight * (V::load(weight_grads + at) * factor - V::load(mean_grad + query)))
            .store(weight_grads + at);
      });

      const Matrix<T> score_grads = {score_grads_, block_, 1};
      if (grads.value.data != nullptr) {
        multiply(key_row(grads.value, key), grads.value.row_stride, {scores_, block_, 1},
                 out_grads_, value_stride_, {keys, p_.value_width, count_}, true);
      }
      if (grads.key.data != nullptr) {
        multiply(key_row(grads.key, key), grads.key.row_stride, score_grads, queries_, key_stride_,
                 {keys, p_.width, count_}, true);
      }
      if (grads.query.data != nullptr) {
        multiply(query_grads_across_, block_, key_rows.transposed(), score_grads_, block_,
                 {p_.width, padded_, keys}, key > 0);
      }
      if (grads.mask.data != nullptr) {
        tiles_.copy(first_row<T>(grads.mask) + key, grads.mask.row_stride, score_grads.transposed(),
                    count_, keys);
      }
    }
    if (grads.query.data == nullptr) return;
    scale(query_grads_across_, p_.width, block_, padded_, p_.scale);
    store_across(grads.query, query_grads_across_, p_.width);
  }

  /// Zeroes every `parts`th block of the rows that belong to the selected head's keys.
  void clear(const Heads& array, int64_t width, int64_t part, int64_t parts) const {
    for (int64_t key = part * kKeyBlock; array.data && key < p_.keys; key += parts * kKeyBlock) {
      for (int64_t i = key; i < std::min(p_.keys, key + kKeyBlock); ++i) {
        std::fill_n(key_row(array, i), width, T{0});
      }
    }
  }

 private:
  using V = Vec<T>;
  static constexpr int64_t kLanes = V::kLanes;

  struct Sizes {
    int64_t rows;
    int64_t columns;
    int64_t depth;
  };

  template <class Element>
  Element* first_row(const Heads& array) const {
    return start_of<Element>(array, batch_, head_) + first_ * array.row_stride;
  }
  Matrix<T> rows_of(const Heads& array) const {
    return {first_row<T>(array), array.row_stride, array.column_stride};
  }
  T* key_row(const Heads& array, int64_t key) const {
    return start_of<T>(array, batch_, key_head_) + key * array.row_stride;
  }
  T* statistic(int64_t which) const {
    return start_of<T>(p_.statistics, batch_, head_) + which * p_.statistics.row_stride + first_;
  }

  void load_across(T* buffer, const Heads& array, int64_t width) const {
    tiles_.pack(buffer, block_, rows_of(array).transposed(), width, count_);
  }
  void store_across(const Heads& array, const T* buffer, int64_t width) const {
    tiles_.copy(first_row<T>(array), array.row_stride, {buffer, 1, block_}, count_, width);
  }

  /// A block of keys or values. Rows that lie far apart would crowd a few sets of the cache.
  Matrix<T> compact(T* buffer, const Heads& array, int64_t key, int64_t keys, int64_t width) const {
    const Matrix<T> rows = {key_row(array, key), array.row_stride, array.column_stride};
    if (rows.column_stride == 1 && rows.row_stride == width) return rows;
    tiles_.copy(buffer, width, rows, keys, width);
    return {buffer, width, 1};
  }

  /// Calls `body(offset, query)` for each vector of a buffer with a column per query.
  template <class Body>
  HWY_INLINE void each_vector(int64_t rows, const Body& body) const {
    const int64_t stride = block_;
    const int64_t columns = padded_;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t query = 0; query < columns; query += kLanes) body(row * stride + query, query);
    }
  }

  static void scale(T* buffer, int64_t rows, int64_t stride, int64_t columns, double factor) {
    for (int64_t row = 0; row < rows; ++row, buffer += stride) {
      for (int64_t i = 0; i < columns; i += kLanes)
        (V::load(buffer + i) * V(factor)).store(buffer + i);
    }
  }

  /// `c = a b`, or `c += a b`. The rows of `b` are whole vectors long.
  void multiply(T* c, int64_t c_stride, Matrix<T> a, const T* b, int64_t b_stride, Sizes sizes,
                bool accumulate) const {
    int64_t a_rows[kKeyBlock];
    int64_t c_rows[kKeyBlock];
    int64_t a_steps[kChain];
    fill_offsets(a_rows, std::min(kKeyBlock, sizes.rows), a.row_stride);
    fill_offsets(c_rows, std::min(kKeyBlock, sizes.rows), c_stride);
    fill_offsets(a_steps, std::min(kChain, sizes.depth), a.column_stride);
    for (int64_t row = 0; row < sizes.rows; row += kKeyBlock) {
      for (int64_t k = 0; k == 0 || k < sizes.depth; k += kChain) {
        tiles_.multiply({.rows = std::min(kKeyBlock, sizes.rows - row),
                         .columns = sizes.columns,
                         .depth = std::min(kChain, sizes.depth - k),
                         .a = a.from(row, k).data,
                         .a_rows = a_rows,
                         .a_steps = a_steps,
                         .b = b + k * b_stride,
                         .b_row_stride = b_stride,
                         .b_panel_stride = tiles_.panel_width,
                         .c = c + row * c_stride,
                         .c_rows = c_rows,
                         .accumulate = accumulate || k > 0});
      }
    }
  }

  /// What the mask adds to the scores of one query of the block.
  void read_mask(T* out, int64_t query, int64_t key, int64_t keys) const {
    const int64_t step = p_.mask.column_stride;
    const int64_t at = query * p_.mask.row_stride + key * step;
    if (p_.mask_is_bool) {
      const uint8_t* const allowed = first_row<uint8_t>(p_.mask) + at;
      for (int64_t i = 0; i < keys; ++i) out[i] = allowed[i * step] != 0 ? T{0} : -kInfinity<T>;
    } else {
      tiles_.copy(out, keys, {first_row<T>(p_.mask) + at, 0, step}, 1, keys);
    }
  }

  void start_from_mask(int64_t key, int64_t keys) {
    if (p_.mask.row_stride == 0) {
      read_mask(staging_, 0, key, keys);
      for (int64_t i = 0; i < keys; ++i) {
        for (int64_t j = 0; j < padded_; j += kLanes)
          V(staging_[i]).store(scores_ + i * block_ + j);
      }
    } else if (p_.mask_is_bool) {
      for (int64_t i = 0; i < count_; ++i) read_mask(staging_ + i * kKeyBlock, i, key, keys);
      tiles_.pack(scores_, block_, {staging_, 1, kKeyBlock}, keys, count_);
    } else {
      tiles_.pack(scores_, block_, rows_of(p_.mask).from(0, key).transposed(), keys, count_);
    }
  }

  void score(Matrix<T> key_rows, int64_t key, int64_t keys) {
    const bool is_masked = p_.mask.data != nullptr;
    if (is_masked) start_from_mask(key, keys);
    multiply(scores_, block_, key_rows, queries_across_, block_, {keys, padded_, p_.width},
             is_masked);
    for (int64_t i = std::max<int64_t>(0, first_ + 1 - key); p_.is_causal && i < keys; ++i) {
      const int64_t earlier = key + i - first_;
      for (int64_t j = 0; j < earlier; j += kLanes) {
        T* const at = scores_ + i * block_ + j;
        select(V::first(std::min(kLanes, earlier - j)), V(-kInfinity<T>), V::load(at)).store(at);
      }
    }
  }

  /// Turns a column of vectors into unnormalised weights, and brings the running maximum and sum up
  /// to date. Returns what earlier blocks' weights must be multiplied by.
  HWY_INLINE V exponentiate(T* column, int64_t keys, T* largest, T* total) const {
    const int64_t stride = block_;
    const V before = V::load(largest);
    // A NaN is passed over here, and comes back through the sum.
    V after = before;
    for (int64_t i = 0; i < keys; ++i) after = greater_of(V::load(column + i * stride), after);
    const V shift = shift_for(after);
    V sum(0);
    for (int64_t i = 0; i < keys; ++i, column += stride) {
      const V weight = exp(V::load(column) - shift);
      weight.store(column);
      sum = sum + weight;
    }
    const V decay = exp(before - shift);
    after.store(largest);
    fma(V::load(total), decay, sum).store(total);
    return decay;
  }

  /// Fills `staging_` with what dropout multiplies a tile by.
  void draw_factors(int64_t key, int64_t keys) {
    const uint32_t threshold = dropout_threshold(p_.dropout_p);
    const auto kept = static_cast<T>(p_.dropout_scale);
    const int64_t block =
        (batch_ * p_.heads + head_) * ceil_div(p_.queries, block_) + first_ / block_;
    constexpr int64_t kWords = 1024;
    alignas(64) uint32_t words[kWords];
    for (int64_t done = 0; done < keys * block_; done += kWords) {
      const int64_t count = std::min(kWords, keys * block_ - done);
      philox_words(words, p_.dropout_key, (block * p_.keys + key) * block_ + done, count);
      T* const factors = staging_ + done;
      for (int64_t i = 0; i < count; ++i) factors[i] = words[i] < threshold ? T{0} : kept;
    }
  }

  /// The arithmetic of `forward` in the same order, with the vectors along keys and values.
  void forward_one(int64_t query) {
    T* const out = first_row<T>(p_.out) + query * p_.out.row_stride;
    tiles_.pack(queries_across_, key_stride_, rows_of(p_.query).from(query, 0), 1, p_.width);
    scale(queries_across_, 1, key_stride_, key_stride_, p_.scale);
    const bool is_masked = p_.mask.data != nullptr;
    T largest = -kInfinity<T>;
    V total(0);
    for (int64_t key = 0; key < key_end_; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, key_end_ - key);
      if (is_masked) read_mask(scores_, query, key, keys);
      tiles_.multiply_few_rows(scores_, 0, {queries_across_, 0, 1},
                               {key_row(p_.key, key), 1, p_.key.row_stride}, 1, keys, p_.width,
                               is_masked, nullptr);
      const int64_t visible = p_.is_causal ? std::min(keys, query + 1) : keys;
      std::fill(scores_ + visible, scores_ + round_up(keys, kLanes), -kInfinity<T>);
      const T before = largest;
      for (int64_t i = 0; i < keys; ++i) largest = scores_[i] > largest ? scores_[i] : largest;
      const V shift = shift_for(V(largest));
      for (int64_t i = 0; i < keys; i += kLanes)
        exp(V::load(scores_ + i) - shift).store(scores_ + i);
      T sum = 0;
      for (int64_t i = 0; i < keys; ++i) sum += scores_[i];
      const V decay = exp(before - shift);
      total = fma(total, decay, V(sum));
      if (key > 0) scale(out, 1, 0, p_.value_width, hn::GetLane(decay.raw));
      multiply(out, 0, {scores_, 0, 1}, key_row(p_.value, key), p_.value.row_stride,
               {1, p_.value_width, keys}, key > 0);
    }
    statistic(0)[query] = hn::GetLane(shift_for(V(largest)).raw);
    statistic(1)[query] = hn::GetLane(reciprocal_or_zero(total).raw);
    scale(out, 1, 0, p_.value_width, statistic(1)[query]);
  }

  const Attention& p_;
  const TileKernels<T>& tiles_;
  const int64_t block_;
  const int64_t key_stride_;
  const int64_t value_stride_;
  const Scratch<T> memory_;

  // Those named `across` are transposed, to have a column per query.
  T* scores_ = nullptr;
  T* score_grads_ = nullptr;
  T* staging_ = nullptr;
  T* keys_ = nullptr;
  T* values_ = nullptr;
  T* queries_ = nullptr;
  T* queries_across_ = nullptr;
  T* query_grads_across_ = nullptr;
  T* out_across_ = nullptr;
  T* out_grads_ = nullptr;
  T* out_grads_across_ = nullptr;

  int64_t batch_ = 0;
  int64_t head_ = 0;
  int64_t key_head_ = 0;
  int64_t first_ = 0;
  int64_t count_ = 0;
  int64_t padded_ = 0;
  int64_t key_end_ = 0;
};

int64_t query_blocks(const Attention& p) {
  return ceil_div(p.queries, attention_block_size(p.queries));
}

int64_t grain_for_queries(const Attention& p, int64_t queries) {
  const double work = static_cast<double>(queries + 8) * static_cast<double>(p.keys) *
                      static_cast<double>(p.width + p.value_width + 16);
  return grain_for(static_cast<int64_t>(std::min(work / 4, 1e9)));
}

/// Calls `body(worker)` with each block of queries selected.
template <class T, class Body>
void for_each_block(const Attention& p, bool is_backward, const Body& body) {
  const int64_t blocks = query_blocks(p);
  const int64_t grain = grain_for_queries(p, p.queries / blocks);
  parallel_for(0, p.batch * p.heads * blocks, grain, [&](int64_t first, int64_t last) HWY_ATTR {
    Worker<T> worker(p, is_backward);
    for (int64_t task = first; task < last; ++task) {
      // Causal blocks grow dearer toward the end, so cheap and dear ones take turns.
      const int64_t turn = task % blocks;
      worker.select_block(task / blocks / p.heads, task / blocks % p.heads,
                          turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2);
      body(worker);
    }
  });
}

template <class T>
void backward_as(const Attention& p, AttentionGradients grads) {
  // A thread owns the gradient of the keys that it takes. With few heads the keys are dealt out as
  // well, and the queries get a pass of their own. Each sum keeps its order either way.
  const int64_t groups = p.batch * p.key_heads;
  const int64_t parts =
      std::clamp<int64_t>(get_num_threads() / groups, 1, ceil_div(p.keys, kKeyBlock));
  if (parts > 1 && grads.query.data != nullptr) {
    const AttentionGradients queries_alone = {
        grads.out, std::exchange(grads.query, {}), {}, {}, {}};
    for_each_block<T>(p, true,
                      [&](Worker<T>& worker) HWY_ATTR { worker.backward(queries_alone, 0, 1); });
  }
  const int64_t shared_by = p.heads / p.key_heads;
  const int64_t grain = grain_for_queries(p, 2 * p.queries * shared_by / parts);
  parallel_for(0, groups * parts, grain, [&](int64_t first, int64_t last) HWY_ATTR {
    Worker<T> worker(p, true);
    for (int64_t task = first; task < last; ++task) {
      const int64_t part = task % parts;
      const int64_t batch = task / parts / p.key_heads;
      const int64_t first_head = task / parts % p.key_heads * shared_by;
      worker.select_block(batch, first_head, 0);
      worker.clear(grads.key, p.width, part, parts);
      worker.clear(grads.value, p.value_width, part, parts);
      for (int64_t head = first_head; head < first_head + shared_by; ++head) {
        for (int64_t block = 0; block < query_blocks(p); ++block) {
          worker.select_block(batch, head, block);
          worker.backward(grads, part, parts);
        }
      }
    }
  });
}

void forward(const Attention& p) {
  dispatch_float("attention", p.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    for_each_block<T>(p, false, [](Worker<T>& worker) HWY_ATTR { worker.forward(); });
  });
}

void backward(const Attention& p, const AttentionGradients& grads) {
  dispatch_float("attention", p.dtype,
                 [&]<class T>(TypeTag<T>) HWY_ATTR { backward_as<T>(p, grads); });
}

constexpr AttentionKernels kKernels = {forward, backward};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const AttentionKernels* attention_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
