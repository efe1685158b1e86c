// Convolution over three dims, as convolutions over two. The slices of the input that one slice of
// the result reads are stacked as channels, for a bounded number of slices at a time.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// Three values each: depth, height and width.
struct VolumeSteps {
  IntArrayRef stride;
  IntArrayRef padding;
  IntArrayRef dilation;
  int64_t groups;
};

// The arguments are checked and not empty. `weight` and `bias` have the dtype of `out`.

void convolve_volume(const Tensor& out, const Tensor& input, const Tensor& weight,
                     const Tensor& bias, const VolumeSteps& steps);
void convolve_volume_transposed(const Tensor& out, const Tensor& input, const Tensor& weight,
                                const Tensor& bias, const VolumeSteps& steps,
                                IntArrayRef output_padding);
void volume_weight_grad(const Tensor& out, const Tensor& grad_output, const Tensor& input,
                        const VolumeSteps& steps);

}  // namespace andon
