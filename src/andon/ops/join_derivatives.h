// Derivative formulas of join.toml.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon {

std::vector<Tensor> cat_backward(const Tensor& grad,
                                 const std::vector<autograd::TensorFacts>& inputs, int64_t dim);
Tensor repeat_backward(const Tensor& grad, IntArrayRef sizes, IntArrayRef repeats);
Shape negated(IntArrayRef values);

}  // namespace andon
