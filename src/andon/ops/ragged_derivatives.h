// Derivative formulas of ragged.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

Tensor bag_weight_backward(const Tensor& grad, const Tensor& indices, const Tensor& owners,
                           const Tensor& sizes, const Tensor& winners, int64_t rows,
                           bool scale_grad_by_freq, int64_t mode, const Tensor& per_sample_weights);
Tensor row_scales_backward(const Tensor& grad, const Tensor& table, const Tensor& sources,
                           const Tensor& targets);

Tensor ctc_backward(const Tensor& grad, const Tensor& log_probs, const Tensor& targets,
                    IntArrayRef input_lengths, IntArrayRef target_lengths, const Tensor& losses,
                    const Tensor& log_alpha, int64_t blank, bool zero_infinity);

}  // namespace andon
