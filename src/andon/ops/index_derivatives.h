// Derivative formulas of index.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor index_put_values_backward(const Tensor& grad, TensorList indices, int64_t values_dim);
Tensor index_source_backward(const Tensor& grad, int64_t dim, const Tensor& index,
                             IntArrayRef source_sizes, Scalar alpha);
Tensor index_fill_value_backward(const Tensor& grad, int64_t dim, const Tensor& index);
Tensor scatter_source_backward(const Tensor& grad, int64_t dim, const Tensor& index,
                               IntArrayRef source_sizes);
Tensor masked_select_backward(const Tensor& grad, IntArrayRef sizes, const Tensor& mask);

}  // namespace andon
