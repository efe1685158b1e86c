#include "andon/kernels/cpu/conv/winograd_transforms.h"

#include "andon/kernels/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;
constexpr int64_t kLanes = V::kLanes;

// A product of polynomials is evaluated at a few points and interpolated. In one dimension, the
// result is `result(filter(g) * source(d))`, point by point.

// Points 0, 1, -1 and infinity.
struct F2 {
  static constexpr int kTile = 2;

  static HWY_INLINE void source(V (&out)[4], const V (&d)[4]) {
    out[0] = d[0] - d[2];
    out[1] = d[1] + d[2];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
  }
  static HWY_INLINE void filter(V (&out)[4], const V (&g)[3]) {
    const V even = g[0] + g[2];
    out[0] = g[0];
    out[1] = (even + g[1]) * 0.5F;
    out[2] = (even - g[1]) * 0.5F;
    out[3] = g[2];
  }
  static HWY_INLINE void result(V (&out)[2], const V (&m)[4]) {
    out[0] = m[0] + (m[1] + m[2]);
    out[1] = m[3] + (m[1] - m[2]);
  }
  static HWY_INLINE void result_grad(V (&out)[4], const V (&y)[2]) {
    out[0] = y[0];
    out[1] = y[0] + y[1];
    out[2] = y[0] - y[1];
    out[3] = y[1];
  }
  static HWY_INLINE void filter_grad(V (&out)[3], const V (&u)[4]) {
    const V even = (u[1] + u[2]) * 0.5F;
    out[0] = u[0] + even;
    out[1] = (u[1] - u[2]) * 0.5F;
    out[2] = u[3] + even;
  }
};

// Points 0, ±a, ±b and infinity. With a near 1 / b the powers stay near 1, which loses less
// precision than the usual 1 and 2; and these have exact powers.
struct F4 {
  static constexpr int kTile = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;
  // The reciprocals of the denominators of Lagrange's formula, at 0, ±a and ±b.
  static constexpr float kScale0 = 1 / (kA2 * kB2);
  static constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

  static HWY_INLINE void at_both_signs(V* out, float point, V even, V odd) {
    out[0] = fma(V(point), odd, even);
    out[1] = fma(V(-point), odd, even);
  }
  static HWY_INLINE void source(V (&out)[6], const V (&d)[6]) {
    out[0] = fma(V(kA2 * kB2), d[0], fma(V(-kA2 - kB2), d[2], d[4]));
    at_both_signs(out + 1, kA, fma(V(-kB2), d[2], d[4]), fma(V(-kB2), d[1], d[3]));
    at_both_signs(out + 3, kB, fma(V(-kA2), d[2], d[4]), fma(V(-kA2), d[1], d[3]));
    out[5] = fma(V(kA2 * kB2), d[1], fma(V(-kA2 - kB2), d[3], d[5]));
  }
  static HWY_INLINE void filter(V (&out)[6], const V (&g)[3]) {
    out[0] = g[0] * kScale0;
    at_both_signs(out + 1, kA, fma(V(kA2), g[2], g[0]) * kScaleA, g[1] * kScaleA);
    at_both_signs(out + 3, kB, fma(V(kB2), g[2], g[0]) * kScaleB, g[1] * kScaleB);
    out[5] = g[2];
  }
  static HWY_INLINE void result(V (&out)[4], const V (&m)[6]) {
    const V even_a = m[1] + m[2];
    const V even_b = m[3] + m[4];
    const V odd_a = m[1] - m[2];
    const V odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = fma(V(kA), odd_a, odd_b * kB);
    out[2] = fma(V(kA2), even_a, even_b * kB2);
    out[3] = fma(V(kA * kA2), odd_a, fma(V(kB * kB2), odd_b, m[5]));
  }
  static HWY_INLINE void result_grad(V (&out)[6], const V (&y)[4]) {
    out[0] = y[0];
    at_both_signs(out + 1, kA, fma(V(kA2), y[2], y[0]), fma(V(kA2), y[3], y[1]));
    at_both_signs(out + 3, kB, fma(V(kB2), y[2], y[0]), fma(V(kB2), y[3], y[1]));
    out[5] = y[3];
  }
  static HWY_INLINE void filter_grad(V (&out)[3], const V (&u)[6]) {
    const V even_a = (u[1] + u[2]) * kScaleA;
    const V even_b = (u[3] + u[4]) * kScaleB;
    out[0] = fma(V(kScale0), u[0], even_a + even_b);
    out[1] = fma(V(kA * kScaleA), u[1] - u[2], (u[3] - u[4]) * (kB * kScaleB));
    out[2] = fma(V(kA2), even_a, fma(V(kB2), even_b, u[5]));
  }
};

// Applies `kLine` along the rows of the square at `in`, then along the columns, and calls
// `store(row, column, value)`.
template <int kOut, int kIn, void (*kLine)(V (&)[kOut], const V (&)[kIn]), class Store>
HWY_INLINE void transform_square(const float* in, int64_t row_stride, int64_t column_stride,
                                 Store& store) {
  V half[kIn][kOut];
  V line[kIn];
  HWY_UNROLL(6)
  for (int i = 0; i < kIn; ++i, in += row_stride) {
    HWY_UNROLL(6)
    for (int j = 0; j < kIn; ++j) line[j] = V::load(in + j * column_stride);
    kLine(half[i], line);
  }
  HWY_UNROLL(6)
  for (int j = 0; j < kOut; ++j) {
    HWY_UNROLL(6)
    for (int i = 0; i < kIn; ++i) line[i] = half[i][j];
    V column[kOut];
    kLine(column, line);
    HWY_UNROLL(6)
    for (int i = 0; i < kOut; ++i) store(i, j, column[i]);
  }
}

// Points are numbered in the order in which `transform_square` produces them: column by column.
struct StorePoints {
  float* next;
  int64_t stride;

  HWY_INLINE void operator()(int /*row*/, int /*column*/, V value) {
    value.store(next);
    next += stride;
  }
};

// Reading the points in their order transposes the square, so this exchanges the two indices.
struct StoreChecked {
  float* out;
  int64_t row_stride;
  int64_t column_stride;
  int64_t rows;
  int64_t columns;
  V bias;
  // Zero as long as every value is finite.
  V poison = V(0);

  HWY_INLINE void operator()(int column, int row, V value) {
    poison = poison + (value - value);
    if (row < rows && column < columns) {
      (value + bias).store(out + row * row_stride + column * column_stride);
    }
  }
};

template <class F, int kIn, void (*kLine)(V (&)[F::kTile + 2], const V (&)[kIn])>
void transform_tiles(Spectrum out, const float* pixels, PixelGrid grid) {
  const int64_t row_stride = grid.width * grid.channels;
  for (int64_t y = 0; y + kIn <= grid.height; y += F::kTile) {
    for (int64_t x = 0; x + kIn <= grid.width; x += F::kTile, out.data += out.row_stride) {
      const float* const tile = pixels + y * row_stride + x * grid.channels;
      for (int64_t c = 0; c < grid.channels; c += kLanes) {
        StorePoints store{out.data + c, out.point_stride};
        transform_square<F::kTile + 2, kIn, kLine>(tile + c, row_stride, grid.channels, store);
      }
    }
  }
}

template <class F>
void filters(Spectrum out, const float* taps, int64_t row_stride, int64_t count, int64_t channels,
             bool flip) {
  const int64_t step = flip ? -row_stride : row_stride;
  for (int64_t i = 0; i < count; ++i, out.data += out.row_stride) {
    const float* const first = taps + (9 * i + (flip ? 8 : 0)) * row_stride;
    for (int64_t c = 0; c < channels; c += kLanes) {
      StorePoints store{out.data + c, out.point_stride};
      transform_square<F::kTile + 2, 3, F::filter>(first + c, 3 * step, step, store);
    }
  }
}

template <class F>
bool result(float* pixels, PixelGrid grid, Spectrum products, const float* bias) {
  constexpr int kSide = F::kTile + 2;
  const int64_t row_stride = grid.width * grid.channels;
  V poison(0);
  for (int64_t y = 0; y < grid.height; y += F::kTile) {
    for (int64_t x = 0; x < grid.width; x += F::kTile, products.data += products.row_stride) {
      float* const tile = pixels + y * row_stride + x * grid.channels;
      for (int64_t c = 0; c < grid.channels; c += kLanes) {
        StoreChecked store{tile + c,        row_stride,     grid.channels,
                           grid.height - y, grid.width - x, V::load(bias + c)};
        transform_square<F::kTile, kSide, F::result>(
            products.data + c, kSide * products.point_stride, products.point_stride, store);
        poison = poison + store.poison;
      }
    }
  }
  return !any(isnan(poison));
}

template <class F>
bool filter_grads(float* taps, int64_t row_stride, Spectrum sums, int64_t count, int64_t channels) {
  constexpr int kSide = F::kTile + 2;
  V poison(0);
  for (int64_t i = 0; i < count; ++i, sums.data += sums.row_stride, taps += 9 * row_stride) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      StoreChecked store{taps + c, 3 * row_stride, row_stride, 3, 3, V(0)};
      transform_square<3, kSide, F::filter_grad>(sums.data + c, kSide * sums.point_stride,
                                                 sums.point_stride, store);
      poison = poison + store.poison;
    }
  }
  return !any(isnan(poison));
}

template <class F>
constexpr WinogradTransforms kTransforms = {
    .tile = F::kTile,
    .source = transform_tiles<F, F::kTile + 2, F::source>,
    .filters = filters<F>,
    .result = result<F>,
    .result_grad = transform_tiles<F, F::kTile, F::result_grad>,
    .filter_grads = filter_grads<F>,
};

constexpr WinogradTransforms kByTile[] = {kTransforms<F2>, kTransforms<F4>};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const WinogradTransforms& winograd_transforms(int64_t tile) {
  return ANDON_CPU_SELECT(kByTile)[tile == 4 ? 1 : 0];
}

}  // namespace andon::cpu
#endif
