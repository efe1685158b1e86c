// What all optimizers share: parameter groups, state, saving and loading.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "andon/nn/options.h"
#include "andon/nn/ordered_dict.h"
#include "andon/serialize/value.h"

namespace andon::optim {

/// The settings of one group. Cast it to the optimizer's own class to reach more than the rate.
class ANDON_API OptimizerOptions {
 public:
  OptimizerOptions() = default;
  OptimizerOptions(const OptimizerOptions&) = default;
  OptimizerOptions& operator=(const OptimizerOptions&) = default;
  virtual ~OptimizerOptions();

  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  virtual double get_lr() const = 0;
  virtual void set_lr(double lr) = 0;
  /// Throws if a setting is out of range.
  virtual void check() const {}
  /// The settings under their names in Python's `param_groups`. Saving and loading need both.
  virtual serialize::Dict to_dict() const;
  virtual void from_dict(const serialize::Dict& settings);
};

/// Supplies `clone`, and the rate from the field `lr` of `Derived`.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  double get_lr() const override { return static_cast<const Derived&>(*this).lr(); }
  void set_lr(double lr) override { static_cast<Derived&>(*this).lr(lr); }
};

/// Parameters that share their settings. Without any, the group takes the optimizer's defaults.
class ANDON_API OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> params,
                      std::unique_ptr<OptimizerOptions> options = nullptr)
      : params_(std::move(params)), options_(std::move(options)) {}
  OptimizerParamGroup(const OptimizerParamGroup& other)
      : params_(other.params_),
        options_(other.has_options() ? other.options_->clone() : nullptr),
        schedule_(other.schedule_) {}
  OptimizerParamGroup(OptimizerParamGroup&&) noexcept = default;
  OptimizerParamGroup& operator=(OptimizerParamGroup&&) noexcept = default;
  ~OptimizerParamGroup() = default;

  std::vector<Tensor>& params() { return params_; }
  const std::vector<Tensor>& params() const { return params_; }
  bool has_options() const { return options_ != nullptr; }
  OptimizerOptions& options() const;
  void set_options(std::unique_ptr<OptimizerOptions> options) { options_ = std::move(options); }
  /// What schedulers note in a group, such as "initial_lr". It is saved with the settings.
  serialize::Dict& schedule() { return schedule_; }
  const serialize::Dict& schedule() const { return schedule_; }

 private:
  std::vector<Tensor> params_;
  std::unique_ptr<OptimizerOptions> options_;
  serialize::Dict schedule_;
};

class ANDON_API Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;
  /// One parameter's state under Python's names, such as "exp_avg".
  using ParamState = OrderedDict<std::string, Tensor>;

  Optimizer(const std::vector<OptimizerParamGroup>& groups,
            std::unique_ptr<OptimizerOptions> defaults);
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates every parameter that has a gradient. Returns what `closure` does, if given.
  virtual Tensor step(LossClosure closure = nullptr) = 0;
  /// Drops every gradient, or fills it with zeros.
  void zero_grad(bool set_to_none = true);

  void add_param_group(const OptimizerParamGroup& group);
  std::vector<OptimizerParamGroup>& param_groups() { return groups_; }
  const std::vector<OptimizerParamGroup>& param_groups() const { return groups_; }
  OptimizerOptions& defaults() const { return *defaults_; }
  /// Empty until the first step of `param`.
  ParamState& state(const Tensor& param) { return state_[&param.impl()]; }

  /// The layout of Python's `state_dict`. The tensors are shared, not copied.
  virtual serialize::Dict state_dict() const;
  /// Restores state and settings, or throws and changes nothing. Parameters match by position.
  virtual void load_state_dict(const Value& state_dict);

 private:
  std::vector<OptimizerParamGroup> groups_;
  std::unique_ptr<OptimizerOptions> defaults_;
  std::unordered_map<const TensorImpl*, ParamState> state_;
};

}  // namespace andon::optim
