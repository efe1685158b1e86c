// Saving, loading and hashing anything that has a state dict: modules and optimizers.
#pragma once

#include "andon/nn/holder.h"
#include "andon/serialize/checkpoint.h"
#include "andon/serialize/fingerprint.h"

namespace andon {
namespace detail {

/// A module or optimizer, given directly or through a holder or pointer.
template <class T>
concept Stateful = requires(T& object) {
  object.state_dict();
}
|| requires(T& handle) { handle->state_dict(); };

template <Stateful T>
auto& stateful(T& object) {
  if constexpr (requires { object.state_dict(); }) {
    return object;
  } else {
    return *object;
  }
}

}  // namespace detail

/// Writes the state dict to a path or stream, as Python's `save(object.state_dict(), path)` does.
template <detail::Stateful T, class Target>
void save(const T& object, Target&& target) {
  save(Value(detail::stateful(object).state_dict()), std::forward<Target>(target));
}

/// Reads a state dict into `object`, whose tensors stay on their devices. `device` is where the
/// file's tensors are put on the way.
template <detail::Stateful T, class Source>
void load(T& object, Source&& source, std::optional<Device> device = kCPU) {
  detail::stateful(object).load_state_dict(load(std::forward<Source>(source), device));
}

template <detail::Stateful T>
std::string fingerprint(const T& object) {
  return fingerprint(Value(detail::stateful(object).state_dict()));
}

}  // namespace andon
