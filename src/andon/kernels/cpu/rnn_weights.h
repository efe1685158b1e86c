// Products with the weights of a recurrent layer, and the sums that make their gradients.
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

struct Slicing {
  int64_t slices;
  /// At most `kFewRows` rows will meet the weights, so that a packed copy would not pay.
  bool is_brief;
};

/// The right factor of many products, packed once for all of them. Its columns are `gates` blocks
/// of `units` each. A slice is the same interval of units in every block, so that whoever computes
/// it can go on to those units' gates without waiting. Sums have the order of any other product's.
template <class T>
class StepWeights {
 public:
  StepWeights(Slicing slicing, Matrix<T> matrix, int64_t depth, int64_t gates, int64_t units)
      : matrix_(matrix),
        depth_(depth),
        units_(units),
        // Without slices the blocks run together, and only the last ends in a partial vector.
        blocks_(slicing.slices > 1 ? gates : 1),
        block_width_(gates * units / blocks_),
        slice_width_(round_up(ceil_div(block_width_, slicing.slices), tiles_.lanes)),
        panel_(std::min(tiles_.panel_width, slice_width_)) {
    fill_offsets(a_steps_, kChain, 1);
    fill_offsets(c_rows_, kBandRows, gates * units);
    if (!slicing.is_brief || (matrix.row_stride != 1 && block_width_ % tiles_.lanes != 0)) {
      pack(slicing.slices);
    }
  }

  /// Empty for a slice that is left over.
  Interval units_of(int64_t slice) const { return part(slice, units_); }

  /// Sets one slice of `c` to `a @ matrix`, plus `c` if `accumulate`, else plus `bias` unless that
  /// is null. `c` is contiguous, and so is each row of `a`.
  void multiply(int64_t slice, T* c, Matrix<T> a, int64_t rows, bool accumulate,
                const T* bias = nullptr) const {
    const Interval columns = part(slice, block_width_);
    const int64_t c_stride = blocks_ * block_width_;
    int64_t a_rows[kBandRows];
    fill_offsets(a_rows, std::min(rows, kBandRows), a.row_stride);
    for (int64_t row = 0; row < rows && columns.size() > 0; row += kBandRows) {
      for (int64_t index = 0; index < blocks_; ++index) {
        const int64_t column = index * block_width_ + columns.first;
        Block<T> block;
        block.rows = std::min(kBandRows, rows - row);
        block.columns = columns.size();
        block.a = a.from(row, 0).data;
        block.a_rows = a_rows;
        block.c = c + row * c_stride + column;
        block.accumulate = accumulate;
        block.bias = bias != nullptr ? bias + column : nullptr;
        if (!packed_ && matrix_.row_stride == 1) {
          tiles_.multiply_few_rows(block.c, c_stride, a.from(row, 0), matrix_.from(0, column),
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
  int64_t a_steps_[kChain];
  int64_t c_rows_[kBandRows];
};

/// The gradient of a linear map's weight and bias, either of which may be null, as a sum over
/// stretches of rows. It reads the gradient of the map's result where it lies, though transposed,
/// which is quick while that is still in the cache.
template <class T>
class WeightSums {
 public:
  WeightSums(void* weight, void* bias, int64_t inputs)
      : weight_(static_cast<T*>(weight)), bias_(static_cast<T*>(bias)), inputs_(inputs) {}

  /// Adds to the weight's rows `outputs` and to those elements of the bias, or sets them if this
  /// `is_first`. Each row of `grad` can be read a vector beyond its end.
  void add(Interval outputs, Matrix<T> grad, Matrix<T> input, int64_t rows, bool is_first) const {
    for (int64_t k = 0; k < rows && outputs.size() > 0; k += kChain) {
      Block<T> chain;
      chain.depth = std::min(kChain, rows - k);
      chain.accumulate = !is_first || k > 0;
      if (weight_ != nullptr) add_to_weight(chain, outputs, grad.from(k, 0), input.from(k, 0));
      if (bias_ != nullptr) add_to_bias(chain, outputs, grad.from(k, 0));
    }
  }

 private:
  static constexpr int64_t kBandRows = 48;

  void add_to_weight(Block<T> block, Interval outputs, Matrix<T> grad, Matrix<T> input) const {
    const TileKernels<T>& tiles = tile_kernels(TypeTag<T>{});
    const int64_t panel = std::min(tiles.panel_width, round_up(inputs_, tiles.lanes));
    const int64_t width = round_up(ceil_div(inputs_, ceil_div(inputs_, tiles.block_width)), panel);
    const Scratch<T> packed(block.depth * width);
    int64_t a_rows[kBandRows];
    int64_t a_steps[kChain];
    int64_t c_rows[kBandRows];
    fill_offsets(a_rows, kBandRows, 1);
    fill_offsets(a_steps, block.depth, grad.row_stride);
    fill_offsets(c_rows, kBandRows, inputs_);
    block.a_rows = a_rows;
    block.a_steps = a_steps;
    block.c_rows = c_rows;
    block.b = packed.data();
    block.b_row_stride = panel;
    block.b_panel_stride = block.depth * panel;
    for (int64_t column = 0; column < inputs_; column += width) {
      block.columns = std::min(width, inputs_ - column);
      // A few whole rows at a time, as the prefetcher needs.
      for (int64_t k = 0; k < block.depth; k += 4) {
        for (int64_t j = 0; j < block.columns; j += panel) {
          tiles.pack(packed.data() + j * block.depth + k * panel, panel, input.from(k, column + j),
                     std::min<int64_t>(4, block.depth - k), std::min(panel, block.columns - j));
        }
      }
      for (int64_t row = outputs.first; row < outputs.last; row += kBandRows) {
        block.rows = std::min(kBandRows, outputs.last - row);
        block.a = grad.data + row;
        block.c = weight_ + row * inputs_ + column;
        tiles.multiply(block);
      }
    }
  }

  // As the product with a row of ones.
  void add_to_bias(Block<T> block, Interval outputs, Matrix<T> grad) const {
    static constexpr T kOne = 1;
    static constexpr int64_t kZeros[kChain] = {};
    const TileKernels<T>& tiles = tile_kernels(TypeTag<T>{});
    block.rows = 1;
    block.columns = outputs.size();
    block.a = &kOne;
    block.a_rows = block.a_steps = block.c_rows = kZeros;
    block.b = grad.data + outputs.first;
    block.b_row_stride = grad.row_stride;
    block.b_panel_stride = tiles.panel_width;
    block.c = bias_ + outputs.first;
    tiles.multiply(block);
  }

  T* weight_;
  T* bias_;
  int64_t inputs_;
};

}  // namespace andon::cpu
