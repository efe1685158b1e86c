// Pooling with one plane in each lane, so that every shape of window runs on whole vectors.
#include "andon/kernels/pool.h"

#include <atomic>
#include <limits>
#include <vector>

#include "andon/core/allocator.h"
#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/targets.h"
#include "andon/kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/pool_halving-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

class Windows {
 public:
  explicit Windows(const Pooling& pooling)
      : slices_(along(pooling.z)),
        rows_(along(pooling.y)),
        columns_(along(pooling.x)),
        pooling_(pooling) {}

  /// Calls `visit(box)` for each window, in the order of the results.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (const PoolWindow& slice : slices_) {
      for (const PoolWindow& row : rows_) {
        for (const PoolWindow& column : columns_) visit(PoolBox{slice, row, column});
      }
    }
  }

  /// Calls `visit(index)` for each element of a window, in row-major order.
  template <class Visit>
  HWY_INLINE void for_each_in(const PoolBox& box, const Visit& visit) const {
    for (int64_t z = box.z.begin; z < box.z.end; z += pooling_.z.dilation) {
      for (int64_t y = box.y.begin; y < box.y.end; y += pooling_.y.dilation) {
        const int64_t row = index_of(z, y, 0);
        for (int64_t x = box.x.begin; x < box.x.end; x += pooling_.x.dilation) visit(row + x);
      }
    }
  }
  int64_t first_in(const PoolBox& box) const {
    const bool is_empty =
        box.z.begin >= box.z.end || box.y.begin >= box.y.end || box.x.begin >= box.x.end;
    return is_empty ? -1 : index_of(box.z.begin, box.y.begin, box.x.begin);
  }

 private:
  static std::vector<PoolWindow> along(const PoolAxis& axis) {
    std::vector<PoolWindow> windows(axis.out_size);
    for (int64_t i = 0; i < axis.out_size; ++i) windows[i] = axis.window(i);
    return windows;
  }

  int64_t index_of(int64_t z, int64_t y, int64_t x) const {
    return (z * pooling_.y.size + y) * pooling_.x.size + x;
  }

  std::vector<PoolWindow> slices_;
  std::vector<PoolWindow> rows_;
  std::vector<PoolWindow> columns_;
  Pooling pooling_;
};

// Up to a vector of planes, interleaved. A few large planes take only the memory that they need.
template <class T>
class Interleaved {
 public:
  Interleaved(const Pooling& pooling, int64_t plane_size)
      : size_(plane_size),
        step_(std::min(kLanes, pooling.planes)),
        buffer_(size_ * step_ + kLanes) {
    clear();
  }

  HWY_INLINE Vec<T> get(int64_t index) const { return Vec<T>::load(&buffer_[index * step_]); }
  HWY_INLINE void set(int64_t index, Vec<T> value) const {
    step_ == kLanes ? value.store(&buffer_[index * step_])
                    : value.store(&buffer_[index * step_], step_);
  }
  const T* lane(int64_t index, int64_t plane) const { return &buffer_[index * step_ + plane]; }

  void clear() const { std::fill_n(buffer_.data(), size_ * step_ + kLanes, T{0}); }
  void load(const T* planes, int64_t first, int64_t count) const {
    tile_kernels(TypeTag<T>{})
        .copy(buffer_.data(), step_, {planes + first * size_, 1, size_}, size_, count);
  }
  void store(T* planes, int64_t first, int64_t count) const {
    tile_kernels(TypeTag<T>{})
        .copy(planes + first * size_, size_, {buffer_.data(), 1, step_}, count, size_);
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  int64_t size_;
  int64_t step_;
  Scratch<T> buffer_;
};

// An index travels in the bits of a floating lane of the same width.
template <class T>
using Index = hwy::MakeSigned<T>;
template <class T>
HWY_INLINE Vec<T> index_bits(int64_t index) {
  return hn::BitCast(typename Vec<T>::Tag(),
                     hn::Set(hn::ScalableTag<Index<T>>(), static_cast<Index<T>>(index)));
}
template <class T>
HWY_INLINE Mask<T> is_index(Vec<T> bits, int64_t index) {
  const hn::ScalableTag<Index<T>> tag;
  const auto same = hn::Eq(hn::BitCast(tag, bits.raw), hn::Set(tag, static_cast<Index<T>>(index)));
  return {hn::RebindMask(typename Vec<T>::Tag(), same)};
}

enum class Computes : uint8_t { Max, MaxBackward, Mean, MeanBackward };

template <class T>
struct Job {
  const Pooling& pooling;
  const Windows& windows;
  T* out;
  int64_t* indices;
  const T* input;
  const T* grad;
};

// `small` has the result's size and `large` the input's. `extra` holds indices, or the input's
// gradient.
template <Computes kComputes, class T>
HWY_INLINE void run_window(const Job<T>& job, const PoolBox& box, int64_t position,
                           const Interleaved<T>& large, const Interleaved<T>& small,
                           const Interleaved<T>& extra) {
  using V = Vec<T>;
  const Windows& windows = job.windows;
  if constexpr (kComputes == Computes::Mean) {
    V sum(0);
    windows.for_each_in(box, [&](int64_t i) HWY_ATTR { sum = sum + large.get(i); });
    small.set(position, sum / V(job.pooling.divisor_for(box)));
  } else if constexpr (kComputes == Computes::MeanBackward) {
    const V share = small.get(position) / V(job.pooling.divisor_for(box));
    windows.for_each_in(box, [&](int64_t i) HWY_ATTR { large.set(i, large.get(i) + share); });
  } else {
    V best(-std::numeric_limits<T>::infinity());
    V where = index_bits<T>(windows.first_in(box));
    windows.for_each_in(box, [&](int64_t i) HWY_ATTR {
      const V value = large.get(i);
      const Mask<T> wins = beats(value, best);
      best = select(wins, value, best);
      where = select(wins, index_bits<T>(i), where);
    });
    if constexpr (kComputes == Computes::Max) {
      small.set(position, best);
      if (job.indices != nullptr) extra.set(position, where);
    } else {
      const V grad = small.get(position);
      windows.for_each_in(box, [&](int64_t i) HWY_ATTR {
        extra.set(i, extra.get(i) + select(is_index(where, i), grad, V(0)));
      });
    }
  }
}

template <Computes kComputes, class T>
void run_planes(const Job<T>& job, int64_t first, int64_t last) {
  const Pooling& pooling = job.pooling;
  const int64_t positions = pooling.out_plane_size();
  constexpr bool kMaxBackward = kComputes == Computes::MaxBackward;
  constexpr bool kBackward = kMaxBackward || kComputes == Computes::MeanBackward;
  const Interleaved<T> large(pooling, pooling.plane_size());
  const Interleaved<T> small(pooling, positions);
  const Interleaved<T> extra(pooling, kMaxBackward             ? pooling.plane_size()
                                      : job.indices != nullptr ? positions
                                                               : 0);
  const Interleaved<T>& result = kMaxBackward ? extra : kBackward ? large : small;
  for (int64_t plane = first; plane < last; plane += Vec<T>::kLanes) {
    const int64_t count = std::min(Vec<T>::kLanes, last - plane);
    if (job.input != nullptr) large.load(job.input, plane, count);
    if (kBackward) small.load(job.grad, plane, count);
    if (kBackward && plane > first) result.clear();
    int64_t position = 0;
    job.windows.for_each([&](const PoolBox& box) HWY_ATTR {
      run_window<kComputes>(job, box, position++, large, small, extra);
    });
    result.store(job.out, plane, count);
    for (int64_t i = 0; job.indices != nullptr && i < count; ++i) {
      for (position = 0; position < positions; ++position) {
        Index<T> index = 0;
        std::memcpy(&index, extra.lane(position, i), sizeof index);
        job.indices[(plane + i) * positions + position] = index;
      }
    }
  }
}

template <Computes kComputes>
void run_integers(const Job<int64_t>& job, int64_t first, int64_t last) {
  int64_t position = first * job.pooling.out_plane_size();
  for (int64_t plane = first; plane < last; ++plane) {
    const int64_t* const values = job.input + plane * job.pooling.plane_size();
    job.windows.for_each([&](const PoolBox& box) {
      uint64_t sum = 0;
      int64_t where = job.windows.first_in(box);
      job.windows.for_each_in(box, [&](int64_t i) {
        sum += static_cast<uint64_t>(values[i]);
        if (values[i] > values[where]) where = i;
      });
      if (kComputes == Computes::Max) {
        job.out[position] = where < 0 ? INT64_MIN : values[where];
        if (job.indices != nullptr) job.indices[position] = where;
      } else {
        // Dividing the lowest value by -1 would trap.
        const int64_t divisor = job.pooling.divisor_for(box);
        job.out[position] =
            divisor == -1 ? static_cast<int64_t>(0 - sum) : static_cast<int64_t>(sum) / divisor;
      }
      ++position;
    });
  }
}

template <Computes kComputes, class T>
void run_as(T* out, int64_t* indices, const T* input, const T* grad, const Pooling& pooling) {
  const int64_t large = pooling.plane_size();
  const int64_t small = pooling.out_plane_size();
  constexpr bool kIsMax = kComputes == Computes::Max || kComputes == Computes::MaxBackward;
  if constexpr (kIsMax && std::is_floating_point_v<T>) {
    if (indices == nullptr && pooling.z.kernel == 0 && halves(pooling)) {
      return parallel_for(0, pooling.planes, grain_for(large), [&](int64_t first, int64_t last) {
        const T* const planes = input + first * large;
        if constexpr (kComputes == Computes::Max) {
          halve_planes(out + first * small, planes, pooling, last - first);
        } else {
          halve_planes_backward(out + first * large, grad + first * small, planes, pooling,
                                last - first);
        }
      });
    }
  }
  const Windows windows(pooling);
  const Job<T> job = {pooling, windows, out, indices, input, grad};
  constexpr int64_t kGroup = HWY_LANES(T);
  const int64_t grain = grain_for(4 * kGroup * (large + small));
  parallel_for(0, ceil_div(pooling.planes, kGroup), grain, [&](int64_t first, int64_t last) {
    const int64_t end = std::min(pooling.planes, last * kGroup);
    if constexpr (std::is_floating_point_v<T>) {
      run_planes<kComputes>(job, first * kGroup, end);
    } else {
      run_integers<kComputes>(job, first * kGroup, end);
    }
  });
}

template <Computes kComputes>
void run(void* out, int64_t* indices, const void* input, const void* grad, const Pooling& pooling) {
  const auto as = [&]<class T>(TypeTag<T> /*type*/) {
    run_as<kComputes>(static_cast<T*>(out), indices, static_cast<const T*>(input),
                      static_cast<const T*>(grad), pooling);
  };
  if constexpr (kComputes == Computes::Max || kComputes == Computes::Mean) {
    if (pooling.dtype == kInt64) return as(TypeTag<int64_t>{});
  }
  dispatch_float("pool", pooling.dtype, as);
}

void max(void* out, int64_t* indices, const void* input, const Pooling& pooling) {
  run<Computes::Max>(out, indices, input, nullptr, pooling);
}

void max_backward(void* out, const void* grad, const void* input, const Pooling& pooling) {
  run<Computes::MaxBackward>(out, nullptr, input, grad, pooling);
}

void mean(void* out, const void* input, const Pooling& pooling) {
  run<Computes::Mean>(out, nullptr, input, nullptr, pooling);
}

void mean_backward(void* out, const void* grad, const Pooling& pooling) {
  run<Computes::MeanBackward>(out, nullptr, nullptr, grad, pooling);
}

bool scatter(void* out, const void* grad, const int64_t* indices, const Pooling& pooling) {
  const int64_t large = pooling.plane_size();
  const int64_t small = pooling.out_plane_size();
  std::atomic<bool> in_range = true;
  dispatch_float("pool", pooling.dtype, [&]<class T>(TypeTag<T> /*type*/) {
    parallel_for(0, pooling.planes, grain_for(large + 8 * small), [&](int64_t first, int64_t last) {
      for (int64_t plane = first; plane < last; ++plane) {
        T* const sums = static_cast<T*>(out) + plane * large;
        std::fill_n(sums, large, T{0});
        for (int64_t i = plane * small; i < (plane + 1) * small; ++i) {
          if (indices[i] >= 0 && indices[i] < large) {
            sums[indices[i]] += static_cast<const T*>(grad)[i];
          } else if (indices[i] != -1) {
            in_range = false;
          }
        }
      }
    });
  });
  return in_range;
}

constexpr PoolKernels kKernels = {max, max_backward, scatter, mean, mean_backward};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const PoolKernels* pool_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
