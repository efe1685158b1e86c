#include "andon/optim/algorithms.h"

#include "andon/core/platform/type_name.h"
#include "andon/core/thread_state.h"
#include "andon/generated/creation.h"
#include "andon/generated/optimizer.h"

namespace andon::optim {
namespace {

using serialize::Dict;

void check_not_negative(const char* optimizer,
                        std::initializer_list<std::pair<const char*, double>> settings) {
  for (const auto& [name, value] : settings) {
    ANDON_CHECK_VALUE(value >= 0, "{}: {} must be at least 0, got {}", optimizer, name, value);
  }
}

// Python allows a tensor of one element wherever a number goes.
double number(const Value& value) {
  return value.is_tensor() ? value.as_tensor().item().toDouble() : value.as_float();
}

// Older checkpoints lack the newer flags.
bool flag(const Dict& settings, const char* name) {
  const Value* value = settings.find(name);
  return value != nullptr && value->as_bool();
}

// Python's groups also say which of PyTorch's implementations to use.
Dict with_implementation_keys(Dict settings) {
  settings.set("foreach", std::nullopt);
  settings.set("differentiable", false);
  settings.set("fused", std::nullopt);
  return settings;
}

template <class Options>
const Options& options_of(const OptimizerParamGroup& group) {
  const OptimizerOptions& given = group.options();
  const auto* options = dynamic_cast<const Options*>(&given);
  ANDON_CHECK_TYPE(options != nullptr, "this optimizer's groups need {}, got {}",
                   platform::type_name(typeid(Options)), platform::type_name(typeid(given)));
  return *options;
}

// The parameters of one group that have a gradient.
class Batch {
 public:
  Batch(Optimizer& optimizer, std::vector<Tensor> params)
      : params(std::move(params)), optimizer_(optimizer) {}

  std::vector<Tensor> grads() const {
    std::vector<Tensor> grads;
    grads.reserve(params.size());
    for (const Tensor& param : params) grads.push_back(param.grad());
    return grads;
  }
  /// Each parameter's state of that name, which starts out filled with `initial`.
  std::vector<Tensor> state(const std::string& name, double initial = 0) const {
    std::vector<Tensor> tensors;
    tensors.reserve(params.size());
    for (const Tensor& param : params) {
      Optimizer::ParamState& state = optimizer_.state(param);
      if (!state.contains(name)) {
        state.insert(name, name == "step" ? zeros({}, kFloat32) : full_like(param, initial));
      }
      tensors.push_back(state[name]);
    }
    return tensors;
  }

  const std::vector<Tensor> params;

 private:
  Optimizer& optimizer_;
};

void update(Optimizer& optimizer, const Batch& batch, const SGDOptions& options) {
  const auto step = [&](const Batch& part, bool is_first) {
    const bool has_momentum = options.momentum() != 0;
    _sgd_step(part.params, part.grads(),
              has_momentum ? part.state("momentum_buffer") : std::vector<Tensor>(), options.lr(),
              options.momentum(), options.dampening(), options.weight_decay(), options.nesterov(),
              options.maximize(), is_first);
  };
  std::vector<Tensor> started;
  std::vector<Tensor> fresh;
  for (const Tensor& param : batch.params) {
    (optimizer.state(param).contains("momentum_buffer") ? started : fresh).push_back(param);
  }
  step({optimizer, std::move(started)}, false);
  step({optimizer, std::move(fresh)}, true);
}

template <bool kDecoupled>
void update(Optimizer& /*optimizer*/, const Batch& batch,
            const BasicAdamOptions<kDecoupled>& options) {
  const auto steps = batch.state("step");
  const auto means = batch.state("exp_avg");
  const auto squares = batch.state("exp_avg_sq");
  const auto peaks = options.amsgrad() ? batch.state("max_exp_avg_sq") : std::vector<Tensor>();
  const auto [beta1, beta2] = options.betas();
  _adam_step(batch.params, batch.grads(), means, squares, peaks, steps, options.lr(), beta1, beta2,
             options.eps(), options.weight_decay(), options.decoupled_weight_decay(),
             options.maximize());
}

void update(Optimizer& /*optimizer*/, const Batch& batch, const AdagradOptions& options) {
  const auto steps = batch.state("step");
  _adagrad_step(batch.params, batch.grads(),
                batch.state("sum", options.initial_accumulator_value()), steps, options.lr(),
                options.lr_decay(), options.eps(), options.weight_decay(), options.maximize());
}

}  // namespace

void SGDOptions::check() const {
  check_not_negative("SGD",
                     {{"lr", lr()}, {"momentum", momentum()}, {"weight_decay", weight_decay()}});
  ANDON_CHECK_VALUE(
      !nesterov() || (momentum() > 0 && dampening() == 0),
      "SGD: nesterov needs a momentum and no dampening, got momentum={} and dampening={}",
      momentum(), dampening());
}

Dict SGDOptions::to_dict() const {
  return with_implementation_keys({{"lr", lr()},
                                   {"momentum", momentum()},
                                   {"dampening", dampening()},
                                   {"weight_decay", weight_decay()},
                                   {"nesterov", nesterov()},
                                   {"maximize", maximize()}});
}

void SGDOptions::from_dict(const Dict& settings) {
  lr(number(settings.at("lr")));
  momentum(number(settings.at("momentum")));
  dampening(number(settings.at("dampening")));
  weight_decay(number(settings.at("weight_decay")));
  nesterov(flag(settings, "nesterov"));
  maximize(flag(settings, "maximize"));
}

template <bool kDecoupled>
void BasicAdamOptions<kDecoupled>::check() const {
  const char* name = kDecoupled ? "AdamW" : "Adam";
  check_not_negative(name, {{"lr", lr()}, {"eps", eps()}, {"weight_decay", weight_decay()}});
  const auto [beta1, beta2] = betas();
  ANDON_CHECK_VALUE(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
                    "{}: betas must be in [0, 1), got ({}, {})", name, beta1, beta2);
}

template <bool kDecoupled>
Dict BasicAdamOptions<kDecoupled>::to_dict() const {
  const auto [beta1, beta2] = betas();
  return with_implementation_keys({{"lr", lr()},
                                   {"betas", serialize::Tuple{{beta1, beta2}}},
                                   {"eps", eps()},
                                   {"weight_decay", weight_decay()},
                                   {"amsgrad", amsgrad()},
                                   {"maximize", maximize()},
                                   {"capturable", false},
                                   {"decoupled_weight_decay", decoupled_weight_decay()}});
}

template <bool kDecoupled>
void BasicAdamOptions<kDecoupled>::from_dict(const Dict& settings) {
  lr(number(settings.at("lr")));
  betas({number(settings.at("betas").at(0)), number(settings.at("betas").at(1))});
  eps(number(settings.at("eps")));
  weight_decay(number(settings.at("weight_decay")));
  amsgrad(flag(settings, "amsgrad"));
  maximize(flag(settings, "maximize"));
  decoupled_weight_decay(kDecoupled || flag(settings, "decoupled_weight_decay"));
}

template struct BasicAdamOptions<false>;
template struct BasicAdamOptions<true>;

void AdagradOptions::check() const {
  check_not_negative("Adagrad", {{"lr", lr()},
                                 {"lr_decay", lr_decay()},
                                 {"weight_decay", weight_decay()},
                                 {"initial_accumulator_value", initial_accumulator_value()},
                                 {"eps", eps()}});
}

Dict AdagradOptions::to_dict() const {
  return with_implementation_keys({{"lr", lr()},
                                   {"lr_decay", lr_decay()},
                                   {"eps", eps()},
                                   {"weight_decay", weight_decay()},
                                   {"initial_accumulator_value", initial_accumulator_value()},
                                   {"maximize", maximize()}});
}

void AdagradOptions::from_dict(const Dict& settings) {
  lr(number(settings.at("lr")));
  lr_decay(number(settings.at("lr_decay")));
  eps(number(settings.at("eps")));
  weight_decay(number(settings.at("weight_decay")));
  initial_accumulator_value(number(settings.at("initial_accumulator_value")));
  maximize(flag(settings, "maximize"));
}

template <class Options>
FusedOptimizer<Options>::FusedOptimizer(const std::vector<OptimizerParamGroup>& groups,
                                        Options defaults)
    : Optimizer(groups, std::make_unique<Options>(std::move(defaults))) {
  // Python's Adagrad has its state from the start, and PyTorch expects it in a checkpoint.
  if constexpr (std::is_same_v<Options, AdagradOptions>) {
    for (const auto& group : param_groups()) {
      const Batch all(*this, group.params());
      all.state("step");
      all.state("sum", options_of<Options>(group).initial_accumulator_value());
    }
  }
}

template <class Options>
FusedOptimizer<Options>::FusedOptimizer(std::vector<Tensor> params, Options defaults)
    : FusedOptimizer(std::vector{OptimizerParamGroup(std::move(params))}, std::move(defaults)) {}

template <class Options>
Tensor FusedOptimizer<Options>::step(LossClosure closure) {
  Tensor loss;
  if (closure) {
    const AutoGradMode with_grad(true);
    loss = closure();
  }
  for (const auto& group : param_groups()) {
    std::vector<Tensor> params;
    for (const Tensor& param : group.params()) {
      if (param.grad().defined()) params.push_back(param);
    }
    update(*this, Batch(*this, std::move(params)), options_of<Options>(group));
  }
  return loss;
}

template class FusedOptimizer<SGDOptions>;
template class FusedOptimizer<AdamOptions>;
template class FusedOptimizer<AdamWOptions>;
template class FusedOptimizer<AdagradOptions>;

}  // namespace andon::optim
