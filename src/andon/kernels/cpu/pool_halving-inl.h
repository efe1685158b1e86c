// 2 × 2 max pooling at stride 2, with the vectors along the rows. Included once per target.
#if defined(ANDON_KERNELS_CPU_POOL_HALVING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_POOL_HALVING_INL_H
#undef ANDON_KERNELS_CPU_POOL_HALVING_INL_H
#else
#define ANDON_KERNELS_CPU_POOL_HALVING_INL_H
#endif

#include <hwy/cache_control.h>

#include <algorithm>

#include "andon/kernels/cpu/vec-inl.h"
#include "andon/kernels/pool.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

/// Where `next` replaces `best` as the maximum.
template <class T>
HWY_INLINE Mask<T> beats(Vec<T> next, Vec<T> best) {
  return (next > best) | isnan(next);
}

/// Short masked accesses to two rows in turn hide from the processor that the walk is sequential.
template <class T>
HWY_INLINE void prefetch_ahead(const T* position) {
  constexpr int64_t kDistance = 4096 / sizeof(T);
  hwy::Prefetch(position + kDistance);
}

inline bool halves(const Pooling& pooling) {
  const auto halves_axis = [](const PoolAxis& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.padding == 0 && axis.dilation == 1 &&
           axis.out_size == axis.size / 2;
  };
  return halves_axis(pooling.y) && halves_axis(pooling.x);
}

template <class T>
void halve_planes(T* out, const T* input, const Pooling& pooling, int64_t planes) {
  using V = Vec<T>;
  constexpr int64_t kLanes = V::kLanes;
  const typename V::Tag tag;
  const int64_t width = pooling.x.size;
  const int64_t out_width = pooling.x.out_size;
  const int64_t out_height = pooling.y.out_size;
  for (int64_t plane = 0; plane < planes; ++plane) {
    const T* row = input + plane * pooling.plane_size();
    for (int64_t y = 0; y < out_height; ++y, row += 2 * width, out += out_width) {
      for (int64_t x = 0; x < out_width; x += kLanes) {
        const int64_t count = std::min(kLanes, out_width - x);
        V pairs[2];
        HWY_UNROLL(2)
        for (int i = 0; i < 2; ++i) {
          const T* const from = row + i * width + 2 * x;
          prefetch_ahead(from);
          prefetch_ahead(from + kLanes);
          const V low = V::load(from, std::min(kLanes, 2 * count));
          const V high = 2 * count > kLanes ? V::load(from + kLanes, 2 * count - kLanes) : low;
          const V left = hn::ConcatEven(tag, high.raw, low.raw);
          const V right = hn::ConcatOdd(tag, high.raw, low.raw);
          pairs[i] = select(beats(right, left), right, left);
        }
        const V best = select(beats(pairs[1], pairs[0]), pairs[1], pairs[0]);
        count == kLanes ? best.store(out + x) : best.store(out + x, count);
      }
    }
  }
}

/// Works at the input's resolution: both lanes of a pair find their window's maximum.
template <class T>
void halve_planes_backward(T* out, const T* grad, const T* input, const Pooling& pooling,
                           int64_t planes) {
  using V = Vec<T>;
  constexpr int64_t kLanes = V::kLanes;
  const typename V::Tag tag;
  const auto lanes = hn::Iota(hn::RebindToSigned<typename V::Tag>(), 0);
  const auto twice = hn::IndicesFromVec(tag, hn::ShiftRight<1>(lanes));
  const Mask<T> is_left = V(hn::OddEven(V(1).raw, V(0).raw)) == V(0);
  const int64_t width = pooling.x.size;
  const int64_t covered = 2 * pooling.x.out_size;
  const int64_t out_height = pooling.y.out_size;
  for (int64_t plane = 0; plane < planes; ++plane) {
    int64_t row = plane * pooling.plane_size();
    for (int64_t y = 0; y < out_height; ++y, row += 2 * width, grad += covered / 2) {
      for (int64_t x = 0; x < covered; x += kLanes) {
        const int64_t count = std::min(kLanes, covered - x);
        prefetch_ahead(grad + x / 2);
        const V spread = hn::TableLookupLanes(V::load(grad + x / 2, count / 2).raw, twice);
        V best[2];
        V share[2];
        HWY_UNROLL(2)
        for (int i = 0; i < 2; ++i) {
          prefetch_ahead(input + row + i * width + x);
          prefetch_ahead(out + row + i * width + x);
          const V values = V::load(input + row + i * width + x, count);
          const V left = hn::DupEven(values.raw);
          const V right = hn::DupOdd(values.raw);
          const Mask<T> right_wins = beats(right, left);
          best[i] = select(right_wins, right, left);
          share[i] = select(right_wins ^ is_left, spread, V(0));
        }
        const Mask<T> lower_wins = beats(best[1], best[0]);
        const V upper = select(lower_wins, V(0), share[0]);
        const V lower = select(lower_wins, share[1], V(0));
        T* const to = out + row + x;
        count == kLanes ? upper.store(to) : upper.store(to, count);
        count == kLanes ? lower.store(to + width) : lower.store(to + width, count);
      }
      if (covered < width) out[row + covered] = out[row + width + covered] = 0;
    }
    std::fill(out + row, out + (plane + 1) * pooling.plane_size(), T{0});
  }
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
