// Derivative formulas of view.toml.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon {

/// The gradient of `input`, given that of another layout over its storage. Either may overlap
/// itself.
Tensor as_strided_backward(const Tensor& grad, const autograd::TensorFacts& input,
                           IntArrayRef sizes, IntArrayRef strides,
                           std::optional<int64_t> storage_offset);

Shape inverse_permutation(IntArrayRef dims);

}  // namespace andon
