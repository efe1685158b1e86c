// The transforms of Winograd's minimal filtering F(m × m, 3 × 3), with channels along the vectors.
#pragma once

#include <cstdint>

namespace andon::cpu {

/// Pixels whose `channels` values, a whole number of vectors, lie side by side.
struct PixelGrid {
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// Transformed values: a matrix for each of the (m + 2)² points, with a row for each tile or
/// filter.
struct Spectrum {
  float* data;
  int64_t point_stride;
  int64_t row_stride;

  Spectrum from_row(int64_t row) const {
    return {data + row * row_stride, point_stride, row_stride};
  }
};

struct WinogradTransforms {
  /// The m above.
  int64_t tile;

  /// Overlapping tiles of the source, `m` apart, which must cover the grid exactly.
  void (*source)(Spectrum out, const float* pixels, PixelGrid grid);
  /// `count` kernels of 9 rows of `channels` values, `row_stride` apart; turned half round if
  /// `flip`.
  void (*filters)(Spectrum out, const float* taps, int64_t row_stride, int64_t count,
                  int64_t channels, bool flip);
  /// Writes what the grid has room for of each tile, plus `bias`. False unless all is finite.
  bool (*result)(float* pixels, PixelGrid grid, Spectrum products, const float* bias);

  /// The adjoint of `result`, for tiles that cover the grid exactly.
  void (*result_grad)(Spectrum out, const float* pixels, PixelGrid grid);
  /// The adjoint of `filters`. False unless all is finite.
  bool (*filter_grads)(float* taps, int64_t row_stride, Spectrum sums, int64_t count,
                       int64_t channels);

  int64_t points() const { return (tile + 2) * (tile + 2); }
};

/// `tile` is 2 or 4.
const WinogradTransforms& winograd_transforms(int64_t tile);

}  // namespace andon::cpu
