// SGD, Adam, AdamW and Adagrad. Their steps are the ops that Python's optimizers call.
#pragma once

#include <tuple>

#include "andon/optim/optimizer.h"

namespace andon::optim {

struct ANDON_API SGDOptions : OptimizerCloneableOptions<SGDOptions> {
  SGDOptions(double lr = 1e-3) : lr_(lr) {}

  void check() const override;
  serialize::Dict to_dict() const override;
  void from_dict(const serialize::Dict& settings) override;

  ANDON_ARG(double, lr);
  ANDON_ARG(double, momentum) = 0;
  ANDON_ARG(double, dampening) = 0;
  ANDON_ARG(double, weight_decay) = 0;
  ANDON_ARG(bool, nesterov) = false;
  ANDON_ARG(bool, maximize) = false;
};

/// With `kDecoupled`, weight decay shrinks the parameters instead of entering the gradient.
template <bool kDecoupled>
struct ANDON_API BasicAdamOptions : OptimizerCloneableOptions<BasicAdamOptions<kDecoupled>> {
  using Betas = std::tuple<double, double>;

  BasicAdamOptions(double lr = 1e-3) : lr_(lr) {}

  void check() const override;
  serialize::Dict to_dict() const override;
  void from_dict(const serialize::Dict& settings) override;

  ANDON_ARG(double, lr);
  ANDON_ARG(Betas, betas) = {0.9, 0.999};
  ANDON_ARG(double, eps) = 1e-8;
  ANDON_ARG(double, weight_decay) = kDecoupled ? 1e-2 : 0;
  ANDON_ARG(bool, amsgrad) = false;
  ANDON_ARG(bool, maximize) = false;
  ANDON_ARG(bool, decoupled_weight_decay) = kDecoupled;
};
extern template struct BasicAdamOptions<false>;
extern template struct BasicAdamOptions<true>;
using AdamOptions = BasicAdamOptions<false>;
using AdamWOptions = BasicAdamOptions<true>;

struct ANDON_API AdagradOptions : OptimizerCloneableOptions<AdagradOptions> {
  AdagradOptions(double lr = 1e-2) : lr_(lr) {}

  void check() const override;
  serialize::Dict to_dict() const override;
  void from_dict(const serialize::Dict& settings) override;

  ANDON_ARG(double, lr);
  ANDON_ARG(double, lr_decay) = 0;
  ANDON_ARG(double, weight_decay) = 0;
  ANDON_ARG(double, initial_accumulator_value) = 0;
  ANDON_ARG(double, eps) = 1e-10;
  ANDON_ARG(bool, maximize) = false;
};

/// The optimizer that `Options` describes.
template <class Options>
class ANDON_API FusedOptimizer : public Optimizer {
 public:
  explicit FusedOptimizer(const std::vector<OptimizerParamGroup>& groups, Options defaults = {});
  explicit FusedOptimizer(std::vector<Tensor> params, Options defaults = {});

  Tensor step(LossClosure closure = nullptr) override;
};
extern template class FusedOptimizer<SGDOptions>;
extern template class FusedOptimizer<AdamOptions>;
extern template class FusedOptimizer<AdamWOptions>;
extern template class FusedOptimizer<AdagradOptions>;

/// Gradient descent, with optional classical or Nesterov momentum.
using SGD = FusedOptimizer<SGDOptions>;
/// Steps along the mean of recent gradients, divided by their root mean square.
using Adam = FusedOptimizer<AdamOptions>;
/// `Adam` with decoupled weight decay.
using AdamW = FusedOptimizer<AdamWOptions>;
/// Divides each gradient by the root of the sum of its squares so far.
using Adagrad = FusedOptimizer<AdagradOptions>;

}  // namespace andon::optim
