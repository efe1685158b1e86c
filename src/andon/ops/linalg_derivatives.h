// Derivative formulas of linalg.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor thin_svd_backward(TensorList grads, const Tensor& left, const Tensor& values,
                         const Tensor& right);
/// The gradient of `x1`.
Tensor cdist_backward(const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& result,
                      double p, std::optional<int64_t> compute_mode);

}  // namespace andon
