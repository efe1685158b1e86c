// Checking and reading settings, for the sources of this folder.
#pragma once

#include "andon/core/platform/type_name.h"
#include "andon/optim/optimizer.h"

namespace andon::optim {

inline void check_not_negative(const char* optimizer,
                               std::initializer_list<std::pair<const char*, double>> settings) {
  for (const auto& [name, value] : settings) {
    ANDON_CHECK_VALUE(value >= 0, "{}: {} must be at least 0, got {}", optimizer, name, value);
  }
}

// Python allows a tensor of one element wherever a number goes.
inline double number(const Value& value) {
  return value.is_tensor() ? value.as_tensor().item().toDouble() : value.as_float();
}

// Older checkpoints lack the newer flags.
inline bool flag(const serialize::Dict& settings, const char* name) {
  const Value* value = settings.find(name);
  return value != nullptr && value->as_bool();
}

template <class Options>
const Options& options_of(const OptimizerParamGroup& group) {
  const OptimizerOptions& given = group.options();
  const auto* options = dynamic_cast<const Options*>(&given);
  ANDON_CHECK_TYPE(options != nullptr, "this optimizer's groups need {}, got {}",
                   platform::type_name(typeid(Options)), platform::type_name(typeid(given)));
  return *options;
}

// State that is one number per parameter. It stays on the CPU, and loading keeps its dtype, since
// a cast would change the bits of every later step.
inline bool is_one_number(std::string_view name) {
  return name == "step" || name == "mu_product" || name == "eta" || name == "mu";
}

}  // namespace andon::optim
