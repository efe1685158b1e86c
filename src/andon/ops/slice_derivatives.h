// Derivative formulas of slice.toml.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon {

/// The sizes into which `split` cuts a dim.
Shape piece_sizes(int64_t total, int64_t split_size);

Tensor split_backward(TensorList grads, const autograd::TensorFacts& self, IntArrayRef sizes,
                      int64_t dim);
Tensor unbind_backward(TensorList grads, const autograd::TensorFacts& self, int64_t dim);

}  // namespace andon
