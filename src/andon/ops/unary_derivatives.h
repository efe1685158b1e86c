// Derivative formulas of unary.toml.
#pragma once

#include <numbers>

#include "andon/core/tensor.h"

namespace andon {

/// The slope of `erf` at 0.
constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

Tensor logit_derivative(const Tensor& grad, const Tensor& self, std::optional<double> eps);

}  // namespace andon
