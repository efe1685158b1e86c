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

/// State: both moments. Adam's step, plus one along the gradient itself.
struct NadamRule {
  AdamRule adam;
  double gradient_step_size;
};

/// State: both moments. The first steps of RAdam, which do not divide by the second moment.
struct UnscaledAdamRule {
  AdamRule adam;
};

/// State: the first moment, and the decaying peak of the gradient's magnitude.
struct AdamaxRule {
  GradientTerms gradient;
  double beta1;
  double beta2;
  double eps;
  double step_size;
};

/// State: the sum of squared gradients.
struct AdagradRule {
  GradientTerms gradient;
  double step_size;
  double eps;
};

/// State: the mean square; the momentum buffer, if there is momentum; the mean, if centered.
struct RmspropRule {
  GradientTerms gradient;
  double lr;
  double alpha;
  double eps;
  double momentum;
};

/// State: the mean squares of the gradients and of the updates.
struct AdadeltaRule {
  GradientTerms gradient;
  double lr;
  double rho;
  double eps;
};

/// State: the average of the parameter.
struct AsgdRule {
  GradientTerms gradient;
  double shrink;
  double step_size;
  /// The share of the new parameter in the average.
  double weight;
};

/// State: the previous gradient, and each element's step size.
struct RpropRule {
  GradientTerms gradient;
  double shrink;
  double growth;
  double min_step_size;
  double max_step_size;
};

struct OptimizerKernels {
  void (*sgd)(const UpdateOperands& operands, const SgdRule& rule);
  void (*adam)(const UpdateOperands& operands, const AdamRule& rule);
  void (*adagrad)(const UpdateOperands& operands, const AdagradRule& rule);
  void (*nadam)(const UpdateOperands& operands, const NadamRule& rule);
  void (*unscaled_adam)(const UpdateOperands& operands, const UnscaledAdamRule& rule);
  void (*adamax)(const UpdateOperands& operands, const AdamaxRule& rule);
  void (*rmsprop)(const UpdateOperands& operands, const RmspropRule& rule);
  void (*adadelta)(const UpdateOperands& operands, const AdadeltaRule& rule);
  void (*asgd)(const UpdateOperands& operands, const AsgdRule& rule);
  void (*rprop)(const UpdateOperands& operands, const RpropRule& rule);
};

}  // namespace andon
