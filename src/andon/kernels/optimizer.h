// The update rules of the optimizers, each in one pass over memory.
#pragma once

#include <cstdint>

#include "andon/core/dtype.h"

namespace andon {

/// A parameter, its gradient and its state: `count` adjacent elements each, float32 or float64.
struct UpdateOperands {
  ScalarType dtype;
  int64_t count;
  void* param;
  const void* grad;
  /// In the order that the rule lists them; null where there is none.
  void* state[3];
};

/// How the gradient is adjusted before a rule uses it.
struct GradientTerms {
  bool negate;
  double weight_decay;
};

/// State: the momentum buffer, if there is momentum.
struct SgdRule {
  GradientTerms gradient;
  double lr;
  double momentum;
  double dampening;
  bool nesterov;
  bool is_first_step;
};

/// State: the first moment, the second, and for AMSGrad the largest second moment so far.
struct AdamRule {
  GradientTerms gradient;
  /// Multiplies the parameter first: decoupled weight decay.
  double shrink;
  double beta1;
  double beta2;
  double eps;
  /// The learning rate, with the bias correction of the first moment.
  double step_size;
  /// Corrects the bias of the root of the second moment.
  double root_scale;
};

/// State: the sum of squared gradients.
struct AdagradRule {
  GradientTerms gradient;
  double step_size;
  double eps;
};

struct OptimizerKernels {
  void (*sgd)(const UpdateOperands& operands, const SgdRule& rule);
  void (*adam)(const UpdateOperands& operands, const AdamRule& rule);
  void (*adagrad)(const UpdateOperands& operands, const AdagradRule& rule);
};

}  // namespace andon
