// Derivative formulas of matmul.toml.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon {

/// `a @ b` for matrices or batches of them, column-major if `model` is. A gradient that has its
/// parameter's layout becomes `.grad` without a copy.
Tensor product_laid_out_as(const autograd::TensorFacts& model, const Tensor& a, const Tensor& b);

Tensor scaled_by(Scalar factor, const Tensor& tensor);

Tensor linear_input_grad(const Tensor& grad, const Tensor& weight);
Tensor linear_weight_grad(const Tensor& grad, const Tensor& input,
                          const autograd::TensorFacts& weight);

}  // namespace andon
