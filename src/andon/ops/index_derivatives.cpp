#include "andon/ops/index_derivatives.h"

#include "andon/generated/index.h"
#include "andon/generated/join.h"

namespace andon {

Tensor index_put_values_backward(const Tensor& grad, TensorList indices, int64_t values_dim) {
  Tensor selected = index(grad, indices);
  while (selected.dim() < values_dim) selected = selected.unsqueeze(0);
  return selected;
}

Tensor index_source_backward(const Tensor& grad, int64_t dim, const Tensor& index,
                             IntArrayRef source_sizes, Scalar alpha) {
  const Tensor slices =
      (grad.dim() == 0 ? grad.unsqueeze(0) : grad).index_select(dim, index).reshape(source_sizes);
  return alpha.toDouble() == 1 ? slices : slices.mul(alpha);
}

Tensor index_fill_value_backward(const Tensor& grad, int64_t dim, const Tensor& index) {
  // By a mask, because a position that is listed twice is still filled once.
  const Tensor kept = grad.new_ones(grad.sizes(), kBool).index_fill_(dim, index, false);
  return grad.masked_fill(kept, 0).sum();
}

Tensor scatter_source_backward(const Tensor& grad, int64_t dim, const Tensor& index,
                               IntArrayRef source_sizes) {
  if (index.numel() == 0) return grad.new_zeros(source_sizes);
  Tensor used = grad.gather(dim, index);
  if (used.sizes() == source_sizes || source_sizes.empty()) return used;
  if (used.dim() == 0) used = used.unsqueeze(0);
  Shape padding;
  for (int64_t d = used.dim() - 1; d >= 0; --d) padding.append({0, source_sizes[d] - used.size(d)});
  return constant_pad_nd(used, padding, 0);
}

Tensor masked_select_backward(const Tensor& grad, IntArrayRef sizes, const Tensor& mask) {
  const Shape whole = broadcast_shapes("masked_select", sizes, mask.sizes());
  return grad.new_zeros(whole).index_put_(TensorList(mask.expand(whole)), grad);
}

}  // namespace andon
