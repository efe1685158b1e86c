// A weight that every step of a recurrent layer multiplies with, packed once for all of them.
#pragma once

#include <algorithm>
#include <optional>

#include "andon/core/allocator.h"
#include "andon/core/parallel.h"
#include "andon/kernels/cpu/tiles.h"

namespace andon::cpu {

struct Interval {
  int64_t first;
  int64_t last;

  int64_t size() const { return last - first; }
};

/// The right factor of a product, whose columns are `gates` blocks of `units` each. A slice is the
/// same interval of units in every block, so that whoever computes it can go on to those units'
/// gates without waiting. Sums have the order of any other product's.
template <class T>
class StepWeights {
 public:
  /// `is_used_little` says that so few rows will meet the matrix that a copy would not pay.
  StepWeights(Matrix<T> matrix, int64_t depth, int64_t gates, int64_t units, int64_t slices,
              bool is_used_little)
      : matrix_(matrix),
        depth_(depth),
        units_(units),
        // Without slices the blocks run together, and only the last ends in a partial vector.
        blocks_(slices > 1 ? gates : 1),
        block_width_(gates * units / blocks_),
        slice_width_(round_up(ceil_div(block_width_, slices), tiles_.lanes)),
        panel_(std::min(tiles_.panel_width, slice_width_)) {
    fill_offsets(a_rows_, kBandRows, depth);
    fill_offsets(a_steps_, kChain, 1);
    fill_offsets(c_rows_, kBandRows, gates * units);
    if (!is_used_little || (matrix.row_stride != 1 && block_width_ % tiles_.lanes != 0)) {
      pack(slices);
    }
  }

  /// Empty for a slice that is left over.
  Interval units_of(int64_t slice) const { return part(slice, units_); }

  /// Sets one slice of `c` to `a @ matrix`, plus `c` if `accumulate`, else plus `bias` unless that
  /// is null. `a` and `c` are contiguous.
  void multiply(int64_t slice, T* c, const T* a, int64_t rows, bool accumulate,
                const T* bias = nullptr) const {
    const Interval columns = part(slice, block_width_);
    const int64_t c_stride = blocks_ * block_width_;
    for (int64_t row = 0; row < rows && columns.size() > 0; row += kBandRows) {
      for (int64_t index = 0; index < blocks_; ++index) {
        const int64_t column = index * block_width_ + columns.first;
        Block<T> block;
        block.rows = std::min(kBandRows, rows - row);
        block.columns = columns.size();
        block.a = a + row * depth_;
        block.c = c + row * c_stride + column;
        block.accumulate = accumulate;
        block.bias = bias != nullptr ? bias + column : nullptr;
        if (!packed_ && matrix_.row_stride == 1) {
          tiles_.multiply_few_rows(block.c, c_stride, {block.a, depth_, 1}, matrix_.from(0, column),
                                   block.rows, block.columns, depth_, accumulate, block.bias);
        } else {
          multiply_panels(block, slice * blocks_ + index, column);
        }
      }
    }
  }

 private:
  // A whole number of tiles. Each band reads all the weights, so it is tall.
  static constexpr int64_t kBandRows = 132;

  Interval part(int64_t slice, int64_t size) const {
    return {std::min(size, slice * slice_width_), std::min(size, (slice + 1) * slice_width_)};
  }

  // The panels lie in the order in which a step reads them. A piece is one block of one slice.
  T* panel_at(int64_t piece, int64_t k, int64_t column) const {
    return packed_->data() + (piece * depth_ + k) * round_up(slice_width_, panel_) +
           column * std::min(kChain, depth_ - k);
  }

  void pack(int64_t slices) {
    const int64_t panels = ceil_div(slice_width_, panel_);
    packed_.emplace(slices * blocks_ * panels * panel_ * depth_);
    const auto pack_panels = [&](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t piece = task / panels;
        const int64_t j = task % panels * panel_;
        const Interval columns = part(piece / blocks_, block_width_);
        const int64_t column = piece % blocks_ * block_width_ + columns.first + j;
        for (int64_t k = 0; k < depth_ && j < columns.size(); k += kChain) {
          tiles_.pack(panel_at(piece, k, j), panel_, matrix_.from(k, column),
                      std::min(kChain, depth_ - k), std::min(panel_, columns.size() - j));
        }
      }
    };
    parallel_for(0, slices * blocks_ * panels, grain_for(panel_ * depth_), pack_panels);
  }

  // A panel at a time, so that it comes from memory once and from the cache for the other rows.
  void multiply_panels(const Block<T>& whole, int64_t piece, int64_t column) const {
    Block<T> block = whole;
    block.a_rows = a_rows_;
    block.a_steps = a_steps_;
    block.c_rows = c_rows_;
    block.b_row_stride = packed_ ? panel_ : matrix_.row_stride;
    for (int64_t k = 0; k < depth_; k += kChain) {
      block.a = whole.a + k;
      block.depth = std::min(kChain, depth_ - k);
      block.accumulate = whole.accumulate || k > 0;
      for (int64_t j = 0; j < whole.columns; j += panel_) {
        block.columns = std::min(panel_, whole.columns - j);
        block.b = packed_ ? panel_at(piece, k, j) : matrix_.from(k, column + j).data;
        block.c = whole.c + j;
        block.bias = whole.bias != nullptr ? whole.bias + j : nullptr;
        tiles_.multiply(block);
      }
    }
  }

  const TileKernels<T>& tiles_ = tile_kernels(TypeTag<T>{});
  Matrix<T> matrix_;
  int64_t depth_;
  int64_t units_;
  int64_t blocks_;
  int64_t block_width_;
  int64_t slice_width_;
  int64_t panel_;
  std::optional<Scratch<T>> packed_;
  int64_t a_rows_[kBandRows];
  int64_t a_steps_[kChain];
  int64_t c_rows_[kBandRows];
};

}  // namespace andon::cpu
