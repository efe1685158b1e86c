// The few formulas of the layers that are not ops. Python's layers call them too.
#pragma once

#include <vector>

#include "andon/core/tensor.h"

namespace andon::nn::formulas {

/// Divides by the `p`-norm over `dims`, or by `eps` if that is larger. `out` may be undefined.
ANDON_API Tensor normalize(const Tensor& input, double p, IntArrayRef dims, double eps,
                           const Tensor& out);

/// Scales unreduced losses and reduces them. The mean divides by the sum of the weights, or else by
/// their count.
ANDON_API Tensor weigh_losses(const Tensor& losses, const Tensor& weight, int64_t reduction,
                              bool by_total_weight);

/// The op `kl_div`, summed and divided by the size of the batch.
ANDON_API Tensor kl_div_per_sample(const Tensor& input, const Tensor& target, bool log_target);

/// Both uniform within 1 / sqrt(in1_features) of 0. The bias may be undefined.
ANDON_API void init_bilinear(const Tensor& weight, const Tensor& bias);

// Spectral norm sees a weight as a matrix with a row for each position along `dim`. `u` and `v`
// estimate its first left and right singular vectors.

/// Random unit vectors `u` and `v`.
ANDON_API std::tuple<Tensor, Tensor> draw_singular_vectors(const Tensor& weight, int64_t dim,
                                                           double eps);
/// Steps of the power method, in place.
ANDON_API void refine_singular_vectors(const Tensor& weight, int64_t dim, const Tensor& u,
                                       const Tensor& v, int64_t steps, double eps, bool u_first);
/// Divides the weight by the estimate of its largest singular value.
ANDON_API Tensor spectral_normalize(const Tensor& weight, int64_t dim, const Tensor& u,
                                    const Tensor& v);

/// The amounts, in the order of `pad`, with which a convolution of stride 1 keeps its input's size.
ANDON_API std::vector<int64_t> same_padding(IntArrayRef kernel_size, IntArrayRef dilation);

/// The output padding with which a transposed convolution gives `output_size`.
ANDON_API std::vector<int64_t> output_padding_for(IntArrayRef input_size, IntArrayRef output_size,
                                                  IntArrayRef kernel_size, IntArrayRef stride,
                                                  IntArrayRef padding, IntArrayRef dilation);

}  // namespace andon::nn::formulas
