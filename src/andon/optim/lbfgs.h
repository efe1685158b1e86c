// Limited-memory BFGS. Python's optimizer calls `lbfgs_step` too.
#pragma once

#include <optional>
#include <string>

#include "andon/optim/optimizer.h"

namespace andon::optim {

struct ANDON_API LBFGSOptions : OptimizerCloneableOptions<LBFGSOptions> {
  LBFGSOptions(double lr = 1) : lr_(lr) {}

  void check() const override;
  serialize::Dict to_dict() const override;
  void from_dict(const serialize::Dict& settings) override;
  /// `max_eval`, or else a quarter more than `max_iter`.
  int64_t evaluation_limit() const;

  ANDON_ARG(double, lr);
  ANDON_ARG(int64_t, max_iter) = 20;
  ANDON_ARG(std::optional<int64_t>, max_eval);
  ANDON_ARG(double, tolerance_grad) = 1e-7;
  ANDON_ARG(double, tolerance_change) = 1e-9;
  ANDON_ARG(int64_t, history_size) = 100;
  /// "strong_wolfe", or nothing for steps of length `lr`.
  ANDON_ARG(std::optional<std::string>, line_search_fn);
  ANDON_ARG(bool, maximize) = false;
};

/// What one step hands to the next. The vectors span all parameters, and are never written to.
struct ANDON_API LBFGSState {
  /// A past move, and how the gradient changed over it.
  struct Correction {
    Tensor move;
    Tensor change;
    double inverse_curvature;
  };

  /// Under PyTorch's names. Throws unless the state fits `params`.
  static LBFGSState from_dict(const serialize::Dict& saved, TensorList params);
  serialize::Dict to_dict() const;

  int64_t evaluations = 0;
  int64_t iterations = 0;
  std::vector<Correction> history;
  /// The inverse Hessian that the history corrects is this times the identity.
  double scale = 1;
  /// The last iteration went `length * direction`, from where it had `gradient` and `loss`.
  Tensor direction;
  double length = 0;
  Tensor gradient;
  double loss = 0;
};

/// Iterates until a limit or a tolerance is reached. `closure` recomputes the gradients and returns
/// the loss. If it throws, a later step can carry on from `params` and `state`.
ANDON_API void lbfgs_step(TensorList params, const LBFGSOptions& options, LBFGSState& state,
                          const std::function<double()>& closure);

/// A quasi-Newton method for smooth losses without noise. It takes one group of parameters.
class ANDON_API LBFGS : public Optimizer {
 public:
  explicit LBFGS(const std::vector<OptimizerParamGroup>& groups, LBFGSOptions defaults = {});
  explicit LBFGS(std::vector<Tensor> params, LBFGSOptions defaults = {});

  /// Calls `closure` several times, and returns its first result.
  Tensor step(LossClosure closure) override;
  serialize::Dict state_dict() const override;
  void load_state_dict(const Value& state_dict) override;

 private:
  const OptimizerParamGroup& only_group() const;

  LBFGSState progress_;
};

}  // namespace andon::optim
