// The `reduction` argument that every loss takes.
#pragma once

#include "andon/core/tensor.h"
#include "andon/kernels/softmax.h"

namespace andon {

inline LossReduction loss_reduction(const char* op, int64_t reduction) {
  ANDON_CHECK_VALUE(reduction >= 0 && reduction <= 2,
                    "{}: reduction must be 0 (none), 1 (mean) or 2 (sum), got {}", op, reduction);
  return static_cast<LossReduction>(reduction);
}

inline Tensor reduce_loss(const char* op, const Tensor& losses, int64_t reduction) {
  const LossReduction kind = loss_reduction(op, reduction);
  return kind == LossReduction::None   ? losses
         : kind == LossReduction::Mean ? losses.mean()
                                       : losses.sum();
}

}  // namespace andon
