// Derivative formulas of conv.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// The transposed convolution whose result has the shape `input_size`.
Tensor convolution_input_grad(const Tensor& grad_output, IntArrayRef input_size,
                              const Tensor& weight, IntArrayRef stride, IntArrayRef padding,
                              IntArrayRef dilation, int64_t groups);

}  // namespace andon
