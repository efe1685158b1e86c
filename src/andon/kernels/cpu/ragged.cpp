#include "andon/kernels/ragged.h"

#include <algorithm>

#include "andon/core/dispatch.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/ragged.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/fold-inl.h"
#include "andon/kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

// The cost of an exponential, in additions.
constexpr int64_t kExpCost = 8;

/// Calls `body(cursor)` along a row. One copy of the body, for those that are too long to want two.
template <class T, class Body>
HWY_INLINE void for_each_part(int64_t length, const Body& body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  for (int64_t i = 0; i < length; i += kLanes) body(Part<T>{i, std::min(kLanes, length - i)});
}

/// The paths through one sample's states, a frame at a time, as log-probabilities. A path stays,
/// moves to the next state, or skips the blank between two different targets.
template <class T>
class Lattice {
 public:
  Lattice(const CtcBatch& batch, int64_t sample)
      : batch_(batch),
        sample_(sample),
        frames_(batch.input_lengths[sample]),
        states_(2 * batch.target_lengths[sample] + 1),
        labels_(batch.labels + sample * batch.states),
        log_alpha_(static_cast<T*>(batch.log_alpha) + sample * batch.frames * batch.states),
        work_(3 * (states_ + 2 * kMargin)),
        paths_(work_.data() + kMargin),
        skips_(paths_ + states_ + 2 * kMargin),
        merged_(skips_ + states_ + 2 * kMargin) {
    std::fill_n(work_.data(), 3 * (states_ + 2 * kMargin), kNever);
    for (int64_t s = 2; s < states_; ++s) {
      if (labels_[s] != labels_[s - 2]) skips_[s] = 0;
    }
  }

  T forward() const {
    std::fill_n(log_alpha_, batch_.frames * batch_.states, kNever);
    paths_[0] = 0;
    for (int64_t t = 0; t < frames_; ++t) {
      merge(-1, skips_);
      emit(t);
      std::copy_n(paths_, states_, log_alpha_ + t * batch_.states);
    }
    // A path ends in either of the last two states, which are those that lead to the last.
    merge(-1, skips_);
    return -merged_[states_ - 1];
  }

  void backward(T* out, T loss, T scale) const {
    // A sample without a path has an infinite loss and no slope, unless it is weighted out.
    const bool is_void = loss == kInfinity<T>;
    for (int64_t t = is_void ? 0 : frames_; t < batch_.frames; ++t) {
      std::fill_n(out + frame_at(t), batch_.classes, t < frames_ && scale != 0 ? kNaN<T> : 0);
    }
    if (is_void) return;
    paths_[states_ - 1] = 0;
    for (int64_t t = frames_ - 1; t >= 0; --t) {
      merge(1, skips_ + 2);
      emit(t);
      T* frame = out + frame_at(t);
      const T* alpha = log_alpha_ + t * batch_.states;
      for (int64_t s = 0; s < states_; ++s) merged_[s] = alpha[s] + merged_[s] + loss;
      scaled_exp(merged_, merged_, states_, scale);
      scaled_exp(frame, log_probs_at(t), batch_.classes, scale);
      for (int64_t s = 0; s < states_; ++s) frame[labels_[s]] -= merged_[s];
    }
  }

 private:
  static constexpr T kNever = -kInfinity<T>;
  // Unreachable states on both sides of each array, so that a step needs no test of its bounds.
  static constexpr int64_t kMargin = 2;

  int64_t frame_at(int64_t t) const { return (t * batch_.samples + sample_) * batch_.classes; }
  const T* log_probs_at(int64_t t) const {
    return static_cast<const T*>(batch_.log_probs) + frame_at(t);
  }

  /// Sums the paths of each state and of its two neighbours in `direction`.
  HWY_NOINLINE void merge(int64_t direction, const T* skips) const {
    for_each_part<T>(states_, [&](Part<T> at) HWY_ATTR {
      const Vec<T> stay = at.load(paths_);
      const Vec<T> step = at.load(paths_ + direction);
      const Vec<T> skip = at.load(paths_ + 2 * direction) + at.load(skips);
      const Vec<T> greatest = greater_of(greater_of(stay, step), skip);
      const Vec<T> top = select(greatest == kNever, Vec<T>(0), greatest);
      at.store(merged_, log(exp(stay - top) + exp(step - top) + exp(skip - top)) + top);
    });
  }

  void emit(int64_t t) const {
    const T* log_probs = log_probs_at(t);
    for (int64_t s = 0; s < states_; ++s) paths_[s] = merged_[s] + log_probs[labels_[s]];
  }

  static HWY_NOINLINE void scaled_exp(T* out, const T* x, int64_t length, T scale) {
    for_each_part<T>(length, [=](Part<T> at) HWY_ATTR { at.store(out, exp(at.load(x)) * scale); });
  }

  const CtcBatch& batch_;
  int64_t sample_;
  int64_t frames_;
  int64_t states_;
  const int64_t* labels_;
  T* log_alpha_;
  Scratch<T> work_;
  T* paths_;
  /// 0 where a skip may end, and else `kNever`.
  T* skips_;
  T* merged_;
};

template <class Body>
void for_each_sample(const CtcBatch& batch, const Body& body) {
  for_each_item(batch.samples, kExpCost * batch.frames * (4 * batch.states + batch.classes), body);
}

void ctc_loss(const CtcBatch& batch) {
  dispatch_float("ctc_loss", batch.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    for_each_sample(batch, [&](int64_t n) HWY_ATTR {
      static_cast<T*>(batch.losses)[n] = Lattice<T>(batch, n).forward();
    });
  });
}

void ctc_loss_backward(const CtcBatch& batch, void* out, const void* grad) {
  dispatch_float("ctc_loss", batch.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    for_each_sample(batch, [&](int64_t n) HWY_ATTR {
      Lattice<T>(batch, n).backward(static_cast<T*>(out), static_cast<const T*>(batch.losses)[n],
                                    static_cast<const T*>(grad)[n]);
    });
  });
}

void label_bags(const Bags& bags, int64_t* owners, int64_t* sizes) {
  for (int64_t b = 0; b < bags.count; ++b) {
    int64_t size = 0;
    for (int64_t i = bags.edges[b], end = bags.edges[b + 1]; i < end; ++i) {
      const bool counts = bags.indices[i] != bags.padding;
      owners[i] = counts ? b : -1;
      size += counts;
    }
    sizes[b] = size;
  }
}

/// Gives each thread a range of the result's rows. It calls `clear(first element, elements)` for
/// them and then `apply(move, source row, start of target row)` for the moves into them, in order.
template <class T, class Clear, class Apply>
void for_each_move(const RowMoves& moves, const Clear& clear, const Apply& apply) {
  // Rows of a large table are rarely in the cache.
  constexpr int64_t kMovesAhead = 12;
  constexpr int64_t kLine = 64 / sizeof(T);
  constexpr int64_t kFetched = 8 * kLine;
  const int64_t cost = moves.width * (1 + moves.count / std::max<int64_t>(moves.rows, 1));
  parallel_for(0, moves.rows, grain_for(cost), [&](int64_t first, int64_t last) HWY_ATTR {
    const RowMoves own = moves;
    const T* table = static_cast<const T*>(own.table);
    const auto is_mine = [=](int64_t i) HWY_ATTR {
      return own.targets[i] >= first && own.targets[i] < last && own.sources[i] >= 0;
    };
    clear(first * own.width, (last - first) * own.width);
    for (int64_t i = 0; i < own.count; ++i) {
      if (!is_mine(i)) continue;
      if (const int64_t ahead = i + kMovesAhead; ahead < own.count && is_mine(ahead)) {
        for (int64_t at = 0; at < std::min(own.width, kFetched); at += kLine)
          hwy::Prefetch(table + own.sources[ahead] * own.width + at);
      }
      apply(i, table + own.sources[i] * own.width, own.targets[i] * own.width);
    }
  });
}

template <class T>
void add_rows_as(const RowMoves& moves, T* out, const T* scales) {
  for_each_move<T>(
      moves, [=](int64_t start, int64_t count) HWY_ATTR { std::fill_n(out + start, count, T(0)); },
      [=, row = Row<T>{moves.width}](int64_t i, const T* source, int64_t start) HWY_ATTR {
        row.each([source, total = out + start, scale = scales ? scales[i] : 1](auto at)
                     HWY_ATTR { at.store(total, at.load(total) + at.load(source) * scale); });
      });
}

template <class T>
void max_rows_as(const RowMoves& moves, T* out, int64_t* winners) {
  for_each_move<T>(
      moves,
      [=](int64_t start, int64_t count) HWY_ATTR {
        std::fill_n(out + start, count, T(0));
        std::fill_n(winners + start, count, -1);
      },
      [=, width = moves.width](int64_t i, const T* source, int64_t start) HWY_ATTR {
        T* best = out + start;
        int64_t* winner = winners + start;
        for (int64_t c = 0; c < width; ++c) {
          const bool wins = (source[c] > best[c]) | (winner[c] < 0);
          best[c] = wins ? source[c] : best[c];
          winner[c] = wins ? i : winner[c];
        }
      });
}

void add_rows(const RowMoves& moves, void* out, const void* scales) {
  dispatch_float("embedding_bag", moves.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    add_rows_as(moves, static_cast<T*>(out), static_cast<const T*>(scales));
  });
}

void max_rows(const RowMoves& moves, void* out, int64_t* winners) {
  dispatch_float("embedding_bag", moves.dtype, [&]<class T>(TypeTag<T>) HWY_ATTR {
    max_rows_as(moves, static_cast<T*>(out), winners);
  });
}

constexpr RaggedKernels kKernels = {ctc_loss, ctc_loss_backward, label_bags, add_rows, max_rows};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const RaggedKernels* ragged_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
