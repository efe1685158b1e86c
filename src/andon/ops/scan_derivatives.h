// Derivative formulas of scan.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor cumprod_backward(const Tensor& grad, const Tensor& self, const Tensor& result, int64_t dim);
Tensor logcumsumexp_backward(const Tensor& grad, const Tensor& self, const Tensor& result,
                             int64_t dim);
std::tuple<Tensor, Tensor> linear_scan_backward(const Tensor& grad, const Tensor& factors,
                                                const Tensor& result, int64_t dim, bool reverse,
                                                bool wants_factors);

}  // namespace andon
