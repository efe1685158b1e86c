// Derivative formulas of softmax.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor softmax_backward(const Tensor& grad, const Tensor& result, int64_t dim);
Tensor log_softmax_backward(const Tensor& grad, const Tensor& result, int64_t dim);

}  // namespace andon
