// Derivative formulas of activation.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

// Second derivatives.
Tensor gelu_curvature(const Tensor& x, std::string_view approximate);
Tensor silu_curvature(const Tensor& x);
Tensor mish_curvature(const Tensor& x);

Tensor elu_double_backward(const Tensor& grad, Scalar alpha, Scalar scale, Scalar input_scale,
                           bool is_result, const Tensor& self_or_result);
Tensor glu_derivative(const Tensor& grad, const Tensor& self, int64_t dim);

}  // namespace andon
