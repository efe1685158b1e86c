#include <algorithm>

#include "andon/generated/creation.h"
#include "andon/generated/join.h"
#include "andon/generated/slice_impl.h"
#include "andon/ops/slice_derivatives.h"

namespace andon {
namespace {

int64_t existing_dim(const char* op, const Tensor& self, int64_t dim,
                     ErrorKind kind = ErrorKind::Runtime) {
  if (self.dim() == 0)
    detail::fail(kind, "{}: the tensor must have at least one dim, got a 0-dim tensor", op);
  return wrap_dim(op, dim, self.dim());
}

// An empty tensor's strides are not bounded by any storage, so its offset stays where it is.
int64_t offset_at(const Tensor& self, int64_t dim, int64_t position) {
  return self.storage_offset() + (self.numel() > 0 ? position * self.strides()[dim] : 0);
}

// `dim` is wrapped, and the range lies inside it.
Tensor range_of(const Tensor& self, int64_t dim, int64_t start, int64_t length, int64_t step = 1) {
  Shape sizes(self.sizes());
  Shape strides(self.strides());
  sizes[dim] = length;
  // A step that large reaches one element at most, and then the stride does not matter.
  if (multiply_overflows(strides[dim], step, strides[dim]) || strides[dim] > INT64_MAX / 2)
    strides[dim] = 1;
  return make_alias(self, sizes, strides, offset_at(self, dim, start));
}

// Zeros of shape `sizes`, with `grad` in the part that `pick` views.
Tensor embedded(const Tensor& grad, IntArrayRef sizes, FunctionRef<Tensor(const Tensor&)> pick) {
  Tensor whole = grad.new_zeros(sizes);
  pick(whole).copy_(grad);
  return whole;
}

}  // namespace

Tensor select_impl(const Tensor& self, int64_t dim, int64_t index) {
  dim = existing_dim("select", self, dim, ErrorKind::Index);
  const int64_t size = self.sizes()[dim];
  ANDON_CHECK_INDEX(index >= -size && index < size,
                    "select: index {} is out of bounds for dim {} with size {}", index, dim, size);
  const int64_t offset = offset_at(self, dim, index < 0 ? index + size : index);
  if (dim == 0) return make_alias(self, self.sizes().slice(1), self.strides().slice(1), offset);
  Shape sizes(self.sizes());
  Shape strides(self.strides());
  sizes.erase(sizes.begin() + dim);
  strides.erase(strides.begin() + dim);
  return make_alias(self, sizes, strides, offset);
}

Tensor select_backward_impl(const Tensor& grad_output, IntArrayRef input_sizes, int64_t dim,
                            int64_t index) {
  return embedded(grad_output, input_sizes,
                  [&](const Tensor& whole) { return whole.select(dim, index); });
}

Tensor slice_impl(const Tensor& self, int64_t dim, std::optional<int64_t> start,
                  std::optional<int64_t> end, int64_t step) {
  dim = existing_dim("slice", self, dim, ErrorKind::Index);
  ANDON_CHECK(step > 0, "slice: step must be positive, got {}", step);
  const int64_t size = self.sizes()[dim];
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const int64_t first = bound(start.value_or(0));
  const int64_t span = bound(end.value_or(size)) - first;
  return range_of(self, dim, first, span > 0 ? (span - 1) / step + 1 : 0, step);
}

Tensor slice_backward_impl(const Tensor& grad_output, IntArrayRef input_sizes, int64_t dim,
                           int64_t start, int64_t end, int64_t step) {
  return embedded(grad_output, input_sizes,
                  [&](const Tensor& whole) { return whole.slice(dim, start, end, step); });
}

Tensor narrow_impl(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  dim = existing_dim("narrow", self, dim);
  const int64_t size = self.sizes()[dim];
  ANDON_CHECK(length >= 0, "narrow: length must not be negative, got {}", length);
  ANDON_CHECK_INDEX(start >= -size && start <= size, "narrow: start must be in [{}, {}], got {}",
                    -size, size, start);
  if (start < 0) start += size;
  ANDON_CHECK(length <= size - start,
              "narrow: start + length must fit in dim {}, got {} + {} for shape {}", dim, start,
              length, self.sizes());
  return self.slice(dim, start, start + length);
}

Shape piece_sizes(int64_t total, int64_t split_size) {
  if (total == 0) return {0};
  Shape sizes(static_cast<size_t>(total / split_size), split_size);
  if (total % split_size != 0) sizes.push_back(total % split_size);
  return sizes;
}

std::vector<Tensor> split_impl(const Tensor& self, int64_t split_size, int64_t dim) {
  const int64_t total = self.sizes()[existing_dim("split", self, dim)];
  ANDON_CHECK(split_size > 0 || (split_size == 0 && total == 0),
              "split: split_size must be positive, got {} for a dim of size {}", split_size, total);
  return split_with_sizes_impl(self, piece_sizes(total, split_size), dim);
}

std::vector<Tensor> split_impl(const Tensor& self, IntArrayRef split_size, int64_t dim) {
  return self.split_with_sizes(split_size, dim);
}

std::vector<Tensor> split_with_sizes_impl(const Tensor& self, IntArrayRef split_sizes,
                                          int64_t dim) {
  dim = existing_dim("split", self, dim);
  const int64_t total = self.sizes()[dim];
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t size : split_sizes) {
    if (size < 0 || size > total - start) break;
    pieces.push_back(range_of(self, dim, start, size));
    start += size;
  }
  ANDON_CHECK(
      pieces.size() == split_sizes.size() && start == total,
      "split: the sizes must not be negative and must add up to {}, the size of dim {}, got {}",
      total, dim, split_sizes);
  return pieces;
}

std::vector<Tensor> chunk_impl(const Tensor& self, int64_t chunks, int64_t dim) {
  const int64_t total = self.sizes()[existing_dim("chunk", self, dim)];
  ANDON_CHECK(chunks > 0, "chunk: chunks must be positive, got {}", chunks);
  if (total == 0) return self.split_with_sizes(Shape(static_cast<size_t>(chunks), 0), dim);
  return self.split((total - 1) / chunks + 1, dim);
}

std::vector<Tensor> tensor_split_impl(const Tensor& self, int64_t sections, int64_t dim) {
  const int64_t total = self.sizes()[existing_dim("tensor_split", self, dim)];
  ANDON_CHECK(sections > 0, "tensor_split: sections must be positive, got {}", sections);
  Shape edges(static_cast<size_t>(sections - 1));
  for (int64_t i = 1; i < sections; ++i)
    edges[i - 1] = total / sections * i + std::min(i, total % sections);
  return tensor_split_impl(self, edges, dim);
}

std::vector<Tensor> tensor_split_impl(const Tensor& self, IntArrayRef indices, int64_t dim) {
  existing_dim("tensor_split", self, dim);
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t end : indices)
    pieces.push_back(self.slice(dim, std::exchange(start, end), end));
  pieces.push_back(self.slice(dim, start));
  return pieces;
}

std::vector<Tensor> tensor_split_impl(const Tensor& self, const Tensor& where, int64_t dim) {
  ANDON_CHECK(where.dtype() == kInt64 && where.dim() <= 1 && where.is_cpu(),
              "tensor_split: a tensor of sections or indices must be int64 on the CPU with at most "
              "1 dim, got {} on {} with shape {}",
              where.dtype(), where.device(), where.sizes());
  if (where.dim() == 0) return tensor_split_impl(self, where.item<int64_t>(), dim);
  const Tensor indices = where.contiguous();
  return tensor_split_impl(
      self, IntArrayRef(indices.data_ptr<int64_t>(), static_cast<size_t>(indices.numel())), dim);
}

std::vector<Tensor> unbind_impl(const Tensor& self, int64_t dim) {
  std::vector<Tensor> pieces(self.sizes()[existing_dim("unbind", self, dim, ErrorKind::Index)]);
  for (size_t i = 0; i < pieces.size(); ++i)
    pieces[i] = select_impl(self, dim, static_cast<int64_t>(i));
  return pieces;
}

Tensor diagonal_impl(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t rows = wrap_dim("diagonal", dim1, self.dim());
  const int64_t columns = wrap_dim("diagonal", dim2, self.dim());
  ANDON_CHECK(rows != columns, "diagonal: the two dims must differ, got {} and {} for shape {}",
              dim1, dim2, self.sizes());
  offset = std::clamp(offset, -self.sizes()[rows], self.sizes()[columns]);
  const int64_t length = std::min(self.sizes()[rows] + std::min<int64_t>(offset, 0),
                                  self.sizes()[columns] - std::max<int64_t>(offset, 0));
  Shape sizes;
  Shape strides;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d == rows || d == columns) continue;
    sizes.push_back(self.sizes()[d]);
    strides.push_back(self.strides()[d]);
  }
  sizes.push_back(length);
  strides.push_back(self.strides()[rows] + self.strides()[columns]);
  if (length == 0) offset = 0;
  return make_alias(
      self, sizes, strides,
      offset >= 0 ? offset_at(self, columns, offset) : offset_at(self, rows, -offset));
}

Tensor diagonal_backward_impl(const Tensor& grad_output, IntArrayRef input_sizes, int64_t offset,
                              int64_t dim1, int64_t dim2) {
  return embedded(grad_output, input_sizes,
                  [&](const Tensor& whole) { return whole.diagonal(offset, dim1, dim2); });
}

Tensor unfold_impl(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  const int64_t dim = wrap_dim("unfold", dimension, self.dim());
  const int64_t total = self.dim() > 0 ? self.sizes()[dim] : 1;
  ANDON_CHECK(size >= 0 && size <= total, "unfold: size must be in [0, {}], got {}", total, size);
  ANDON_CHECK(step > 0, "unfold: step must be positive, got {}", step);
  const Tensor starts =
      self.dim() > 0 ? range_of(self, dim, 0, (total - size) / step + 1, step) : self;
  Shape sizes(starts.sizes());
  Shape strides(starts.strides());
  sizes.push_back(size);
  strides.push_back(self.dim() > 0 ? self.strides()[dim] : 1);
  checked_numel("unfold", sizes);
  return make_alias(self, sizes, strides, self.storage_offset());
}

Tensor unfold_backward_impl(const Tensor& grad_in, IntArrayRef input_sizes, int64_t dim,
                            int64_t size, int64_t step) {
  Tensor whole = grad_in.new_zeros(input_sizes);
  const Tensor windows = whole.unfold(dim, size, step);
  ANDON_CHECK(grad_in.sizes() == windows.sizes(),
              "unfold_backward: the gradient must have shape {}, got {}", windows.sizes(),
              grad_in.sizes());
  // Within a band of `step` positions, no two windows overlap.
  for (int64_t start = 0, width = 0; start < size; start += width) {
    width = std::min(step, size - start);
    windows.narrow(-1, start, width).add_(grad_in.narrow(-1, start, width));
  }
  return whole;
}

Tensor split_backward(TensorList grads, const autograd::TensorFacts& self, IntArrayRef sizes,
                      int64_t dim) {
  std::vector<Tensor> pieces = grads.vec();
  Shape shape(self.sizes());
  for (size_t i = 0; i < pieces.size(); ++i) {
    shape[wrap_dim("split", dim, self.dim())] = sizes[i];
    if (!pieces[i].defined()) pieces[i] = zeros({}, self.options()).expand(shape);
  }
  return cat(pieces, dim);
}

Tensor unbind_backward(TensorList grads, const autograd::TensorFacts& self, int64_t dim) {
  std::vector<Tensor> pieces = grads.vec();
  const Tensor zero = zeros({}, self.options()).expand(self.sizes()).select(dim, 0);
  for (Tensor& piece : pieces) {
    if (!piece.defined()) piece = zero;
  }
  return stack(pieces, dim);
}

}  // namespace andon
