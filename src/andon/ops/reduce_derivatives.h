// Derivative formulas of reduce.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor sum_backward(const Tensor& grad, IntArrayRef sizes, OptionalIntArrayRef dim, bool keepdim);
Tensor mean_backward(const Tensor& grad, IntArrayRef sizes, OptionalIntArrayRef dim, bool keepdim);
Tensor prod_backward(const Tensor& grad, const Tensor& self, std::optional<int64_t> dim,
                     bool keepdim);
Tensor var_backward(const Tensor& grad, const Tensor& self, OptionalIntArrayRef dim,
                    std::optional<Scalar> correction, bool keepdim);
Tensor std_backward(const Tensor& grad, const Tensor& self, const Tensor& result,
                    OptionalIntArrayRef dim, std::optional<Scalar> correction, bool keepdim);
Tensor vector_norm_backward(const Tensor& grad, const Tensor& self, const Tensor& result,
                            double order, OptionalIntArrayRef dim, bool keepdim);
Tensor logsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result,
                          IntArrayRef dim, bool keepdim);

/// Shares the gradient among the elements that equal the result.
Tensor extreme_backward(const Tensor& grad, const Tensor& self, const Tensor& result,
                        IntArrayRef dim, bool keepdim);
/// Likewise, with a NaN result equal to every NaN.
Tensor whole_extreme_backward(const Tensor& grad, const Tensor& self, const Tensor& result);
/// Sends the gradient to the elements that `indices` picked along `dim`.
Tensor selection_backward(const Tensor& grad, IntArrayRef sizes, int64_t dim, const Tensor& indices,
                          bool keepdim);

}  // namespace andon
