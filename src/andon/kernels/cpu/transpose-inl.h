// Transposes in registers. Included once per target.
#if defined(ANDON_KERNELS_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_TRANSPOSE_INL_H
#undef ANDON_KERNELS_CPU_TRANSPOSE_INL_H
#else
#define ANDON_KERNELS_CPU_TRANSPOSE_INL_H
#endif

#include <algorithm>

#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

/// Transposes the square that `rows` holds. Each round of unzipping moves one bit of the lane
/// index into the row index.
template <class T>
HWY_INLINE void transpose_square(Vec<T> (&rows)[Vec<T>::kLanes]) {
  constexpr int kLanes = Vec<T>::kLanes;
  const typename Vec<T>::Tag tag;
  HWY_UNROLL(4)
  for (int round = 1; round < kLanes; round *= 2) {
    Vec<T> next[kLanes];
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(tag, rows[2 * i + 1].raw, rows[2 * i].raw);
      next[i + kLanes / 2] = hn::ConcatOdd(tag, rows[2 * i + 1].raw, rows[2 * i].raw);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

/// At most one square. Out of line, or the caller's loops would keep all its addresses on the
/// stack.
template <class T, bool kWhole>
ANDON_NOINLINE void transpose_piece(T* to, int64_t out_stride, const T* from, int64_t source_stride,
                                    int64_t height, int64_t width) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  Vec<T> square[kLanes];
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i, from += source_stride) {
    square[i] = kWhole ? Vec<T>::load(from) : i < height ? Vec<T>::load(from, width) : Vec<T>(0);
  }
  transpose_square(square);
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i, to += out_stride) {
    if (kWhole) {
      square[i].store(to);
    } else if (i < width) {
      square[i].store(to, height);
    }
  }
}

/// `out[c * out_stride + r] = source[r * source_stride + c]`.
template <class T>
void transpose_block(T* out, int64_t out_stride, const T* source, int64_t source_stride,
                     int64_t rows, int64_t columns) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  for (int64_t c = 0; c < columns; c += kLanes) {
    for (int64_t r = 0; r < rows; r += kLanes) {
      const T* from = source + r * source_stride + c;
      T* to = out + c * out_stride + r;
      const int64_t height = std::min(kLanes, rows - r);
      const int64_t width = std::min(kLanes, columns - c);
      if (height == kLanes && width == kLanes) {
        transpose_piece<T, true>(to, out_stride, from, source_stride, height, width);
      } else {
        transpose_piece<T, false>(to, out_stride, from, source_stride, height, width);
      }
    }
  }
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
