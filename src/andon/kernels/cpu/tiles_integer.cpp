// The routines of tiles.h for integers, whose sums are exact in any order.
#include <algorithm>

#include "andon/kernels/cpu/tiles.h"

namespace andon::cpu {
namespace {

using T = uint64_t;
constexpr int64_t kPanel = 64;

template <bool kLanewise>
void multiply(const Block<T>& block) {
  for (int64_t column = 0; column < block.columns; column += kPanel) {
    const int64_t width = std::min(kPanel, block.columns - column);
    for (int64_t i = 0; i < block.rows; ++i) {
      T* const out = block.c + block.c_rows[i] + column;
      T sums[kPanel] = {};
      if (block.accumulate) {
        std::copy_n(out, width, sums);
      } else if (block.bias != nullptr) {
        std::copy_n(block.bias + column, width, sums);
      }
      for (int64_t k = 0; k < block.depth; ++k) {
        const T* const a = block.a + block.a_rows[i] + block.a_steps[k];
        const T* const b =
            block.b + column / kPanel * block.b_panel_stride + k * block.b_row_stride;
        for (int64_t j = 0; j < width; ++j) sums[j] += a[kLanewise ? column + j : 0] * b[j];
      }
      std::copy_n(sums, width, out);
    }
  }
}

void copy(T* out, int64_t out_stride, Matrix<T> source, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) out[i * out_stride + j] = *source.from(i, j).data;
  }
}

}  // namespace

const TileKernels<T>& tile_kernels(TypeTag<T> /*type*/) {
  static constexpr TileKernels<T> kKernels = {
      .lanes = 1,
      .panel_width = kPanel,
      .block_width = kPanel,
      .multiply = multiply<false>,
      .multiply_lanewise = multiply<true>,
      .multiply_along_rows = nullptr,
      .multiply_few_rows = nullptr,
      .stream_few_rows = nullptr,
      .dot = nullptr,
      .copy = copy,
      .pack = copy,
      .prefetch = [](const T* /*data*/, int64_t /*count*/) {},
  };
  return kKernels;
}

}  // namespace andon::cpu
