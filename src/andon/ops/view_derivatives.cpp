#include "andon/ops/view_derivatives.h"

#include <algorithm>

#include "andon/generated/creation.h"
#include "andon/ops/support.h"

namespace andon {
namespace {

bool may_overlap(IntArrayRef sizes, IntArrayRef strides) {
  return may_overlap_itself({nullptr, kFloat32, sizes, strides});
}

// Adds each element of `values` to the place in the 1-D `memory` that the layout gives it.
void add_by_address(const Tensor& memory, const Tensor& values, IntArrayRef strides,
                    int64_t offset) {
  const Tensor addresses = arange(memory.numel(), memory.options().dtype(kInt64));
  memory.index_add_(0, addresses.as_strided(values.sizes(), strides, offset).reshape(-1),
                    values.reshape(-1));
}

}  // namespace

Tensor as_strided_backward(const Tensor& grad, const autograd::TensorFacts& input,
                           IntArrayRef sizes, IntArrayRef strides,
                           std::optional<int64_t> storage_offset) {
  if (grad.numel() == 0 || input.numel() == 0) return grad.new_zeros(input.sizes());
  // The gradient of every address that either layout reaches.
  const int64_t view_start = storage_offset.value_or(input.storage_offset());
  const int64_t start = std::min(view_start, input.storage_offset());
  const int64_t view_offset = view_start - start;
  const int64_t input_offset = input.storage_offset() - start;
  Tensor memory = grad.new_zeros(
      std::max(view_offset + checked_extent("as_strided", sizes, strides),
               input_offset + checked_extent("as_strided", input.sizes(), input.strides())));
  if (may_overlap(sizes, strides)) {
    add_by_address(memory, grad, strides, view_offset);
  } else {
    memory.as_strided(sizes, strides, view_offset).copy_(grad);
  }
  if (may_overlap(input.sizes(), input.strides())) {
    // Input elements at one address share its gradient evenly.
    const Tensor sharers = grad.new_zeros(memory.sizes());
    add_by_address(sharers, grad.new_ones(input.sizes()), input.strides(), input_offset);
    memory = memory.div(sharers.clamp_min(1));
  }
  return memory.as_strided(input.sizes(), input.strides(), input_offset);
}

Shape inverse_permutation(IntArrayRef dims) {
  const auto count = static_cast<int64_t>(dims.size());
  Shape inverse(dims.size());
  for (int64_t d = 0; d < count; ++d) inverse[wrap_dim("permute", dims[d], count)] = d;
  return inverse;
}

}  // namespace andon
