// Derivative formulas of loss.toml.
#pragma once

#include <array>

#include "andon/core/tensor.h"

namespace andon {

Tensor class_loss_backward(const Tensor& grad, const Tensor& self, const Tensor& target,
                           const Tensor& weight, int64_t reduction, int64_t ignore_index,
                           double label_smoothing, bool from_logits);

// These three losses are symmetric, so exchanging `self` and `target` gives the other gradient.
Tensor mse_backward(const Tensor& grad, const Tensor& self, const Tensor& target,
                    int64_t reduction);
Tensor smooth_l1_backward(const Tensor& grad, const Tensor& self, const Tensor& target,
                          int64_t reduction, double beta);
Tensor huber_backward(const Tensor& grad, const Tensor& self, const Tensor& target,
                      int64_t reduction, double delta);

std::tuple<Tensor, Tensor> binary_cross_entropy_backward(const Tensor& grad, const Tensor& self,
                                                         const Tensor& target, const Tensor& weight,
                                                         int64_t reduction,
                                                         std::array<bool, 2> wanted);
std::tuple<Tensor, Tensor> binary_logits_backward(const Tensor& grad, const Tensor& self,
                                                  const Tensor& target, const Tensor& weight,
                                                  const Tensor& pos_weight, int64_t reduction,
                                                  std::array<bool, 2> wanted);

}  // namespace andon
