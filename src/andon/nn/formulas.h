// The few formulas of the layers that are not ops. Python's layers call them too.
#pragma once

#include <vector>

#include "andon/core/tensor.h"

namespace andon::nn::formulas {

/// Divides by the `p`-norm over `dims`, or by `eps` if that is larger. `out` may be undefined.
ANDON_API Tensor normalize(const Tensor& input, double p, IntArrayRef dims, double eps,
                           const Tensor& out);

/// Scales unreduced losses and reduces them. The mean divides by the sum of the weights.
ANDON_API Tensor weigh_losses(const Tensor& losses, const Tensor& weight, int64_t reduction);

/// The amounts, in the order of `pad`, with which a convolution of stride 1 keeps its input's size.
ANDON_API std::vector<int64_t> same_padding(IntArrayRef kernel_size, IntArrayRef dilation);

/// The output padding with which a transposed convolution gives `output_size`.
ANDON_API std::vector<int64_t> output_padding_for(IntArrayRef input_size, IntArrayRef output_size,
                                                  IntArrayRef kernel_size, IntArrayRef stride,
                                                  IntArrayRef padding, IntArrayRef dilation);

}  // namespace andon::nn::formulas
