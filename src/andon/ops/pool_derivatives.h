// Derivative formulas of pool.toml.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon {

/// A stand-in with the shape, dtype and device of `input` and one element of memory, for backward
/// ops that ask nothing else of it. The input itself can then be freed after the forward pass.
Tensor shape_only(const autograd::TensorFacts& input);

/// The elements that `indices` names in the flattened last `dims` dims of `values`.
Tensor gather_in_planes(const Tensor& values, const Tensor& indices, int64_t dims = 2);

}  // namespace andon
