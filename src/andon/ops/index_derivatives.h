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
/// How many values each element of `self` is the mean of, as int64 that broadcasts to it.
Tensor scatter_counts(const Tensor& self, int64_t dim, const Tensor& index, bool include_self);
/// The gradients of `self` and `src`.
std::tuple<Tensor, Tensor> scatter_reduce_backward(const Tensor& grad, const Tensor& self,
                                                   int64_t dim, const Tensor& index,
                                                   const Tensor& src, std::string_view reduce,
                                                   bool include_self);
/// Likewise, for `scatter` with 'add' or 'multiply'.
std::tuple<Tensor, Tensor> scatter_combine_backward(const Tensor& grad, const Tensor& self,
                                                    int64_t dim, const Tensor& index,
                                                    const Tensor& src, std::string_view reduce);
Tensor masked_select_backward(const Tensor& grad, IntArrayRef sizes, const Tensor& mask);

}  // namespace andon
