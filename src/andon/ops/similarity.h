// What the ops of similarity.toml share with the losses.
#pragma once

#include "andon/core/function_ref.h"
#include "andon/core/tensor.h"

namespace andon {

/// At least `floor`. Unlike `clamp_min` it passes every gradient, so that a value below can
/// recover.
Tensor raised_to(const Tensor& values, double floor);

using Distance = FunctionRef<Tensor(const Tensor&, const Tensor&)>;

/// `triplet_margin_loss` under any distance.
ANDON_API Tensor triplet_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                              Distance distance, double margin, bool swap, int64_t reduction);

}  // namespace andon
