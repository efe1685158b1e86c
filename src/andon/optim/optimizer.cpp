#include "andon/optim/optimizer.h"

#include <unordered_set>

#include "andon/core/platform/type_name.h"
#include "andon/generated/creation.h"
#include "andon/nn/utils.h"
#include "andon/optim/settings.h"

namespace andon::optim {
namespace {

using serialize::Dict;
using serialize::List;

Optimizer::ParamState read_state(const Dict& saved, const Tensor& param) {
  Optimizer::ParamState state;
  for (const auto& [key, value] : saved) {
    const std::string& name = key.as_string();
    // Older releases of PyTorch wrote None for an unused buffer, and the step as a number.
    if (value.is_none()) continue;
    if (is_one_number(name) && (!value.is_tensor() || value.as_tensor().numel() == 1)) {
      state.insert(name, value.is_tensor() ? value.as_tensor().cpu().clone()
                                           : scalar_tensor(value.as_float(), kFloat32));
    } else {
      state.insert(name, value.as_tensor().detach().to(param, false, /*copy=*/true));
    }
  }
  return state;
}

}  // namespace

OptimizerOptions::~OptimizerOptions() = default;

Dict OptimizerOptions::to_dict() const {
  ANDON_THROW(NotImplemented, "{} must define to_dict to be saved",
              platform::type_name(typeid(*this)));
}

void OptimizerOptions::from_dict(const Dict& /*settings*/) {
  ANDON_THROW(NotImplemented, "{} must define from_dict to be loaded",
              platform::type_name(typeid(*this)));
}

OptimizerOptions& OptimizerParamGroup::options() const {
  ANDON_CHECK(has_options(), "this parameter group has no options");
  return *options_;
}

Optimizer::Optimizer(const std::vector<OptimizerParamGroup>& groups,
                     std::unique_ptr<OptimizerOptions> defaults)
    : defaults_(std::move(defaults)) {
  ANDON_CHECK(defaults_ != nullptr, "an optimizer needs default options");
  defaults_->check();
  for (const OptimizerParamGroup& group : groups) add_param_group(group);
}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::zero_grad(bool set_to_none) {
  for (const auto& group : groups_) nn::utils::zero_grad(group.params(), set_to_none);
}

void Optimizer::add_param_group(const OptimizerParamGroup& group) {
  std::unordered_set<const TensorImpl*> taken;
  for (const auto& other : groups_) {
    for (const Tensor& param : other.params()) taken.insert(&param.impl());
  }
  for (const Tensor& param : group.params()) {
    ANDON_CHECK_VALUE(param.is_leaf(), "can't optimize a non-leaf Tensor");
    ANDON_CHECK_VALUE(!taken.contains(&param.impl()),
                      "some parameters appear in more than one parameter group");
  }
  const OptimizerOptions& options = group.has_options() ? group.options() : defaults();
  options.check();
  groups_.emplace_back(group.params(), options.clone());
}

Dict Optimizer::state_dict() const {
  Dict states;
  List groups;
  int64_t number = 0;
  for (const auto& group : groups_) {
    List numbers;
    for (const Tensor& param : group.params()) {
      const auto found = state_.find(&param.impl());
      if (found != state_.end() && !found->second.is_empty()) {
        Dict state;
        for (const auto& [name, tensor] : found->second) state.set(name, tensor);
        states.set(number, std::move(state));
      }
      numbers.emplace_back(number++);
    }
    Dict settings = group.options().to_dict();
    for (const auto& [key, value] : group.schedule()) settings.set(key, value);
    settings.set("params", std::move(numbers));
    groups.emplace_back(std::move(settings));
  }
  return {{"state", std::move(states)}, {"param_groups", std::move(groups)}};
}

void Optimizer::load_state_dict(const Value& state_dict) {
  const Dict& saved_states = state_dict.at("state").as_dict();
  const List& saved_groups = state_dict.at("param_groups").as_list();
  ANDON_CHECK_VALUE(saved_groups.size() == groups_.size(),
                    "load_state_dict: the optimizer has {} parameter groups, but {} were loaded",
                    groups_.size(), saved_groups.size());
  std::vector<std::unique_ptr<OptimizerOptions>> options;
  decltype(state_) states;
  for (size_t g = 0; g < groups_.size(); ++g) {
    const std::vector<Tensor>& params = groups_[g].params();
    const List& numbers = saved_groups[g].at("params").as_list();
    ANDON_CHECK_VALUE(numbers.size() == params.size(),
                      "load_state_dict: group {} has {} parameters, but {} were loaded", g,
                      params.size(), numbers.size());
    options.push_back(groups_[g].options().clone());
    options.back()->from_dict(saved_groups[g].as_dict());
    options.back()->check();
    for (size_t i = 0; i < params.size(); ++i) {
      if (const Value* saved = saved_states.find(numbers[i])) {
        states[&params[i].impl()] = read_state(saved->as_dict(), params[i]);
      }
    }
  }
  for (size_t g = 0; g < groups_.size(); ++g) {
    groups_[g].set_options(std::move(options[g]));
    for (const char* key : {"initial_lr", "max_lr", "min_lr", "max_momentum", "base_momentum"}) {
      if (const Value* value = saved_groups[g].as_dict().find(key))
        groups_[g].schedule().set(key, *value);
    }
  }
  state_ = std::move(states);
}

}  // namespace andon::optim
