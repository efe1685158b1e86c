#include "andon/nn/any_module.h"

namespace andon::nn {

AnyValue AnyModule::invoke(std::vector<AnyValue>& args) const {
  Module& module = *ptr();
  const bool is_one_tensor = args.size() == 1 && args.front().try_get<Tensor>() != nullptr;
  if (forward_any_ != nullptr && !(is_one_tensor && forward_tensor_ != nullptr)) {
    return forward_any_(module, args);
  }
  ANDON_CHECK_TYPE(args.size() == 1, "{}::forward takes 1 argument, got {}", module.name(),
                   args.size());
  return AnyValue(
      HookRunner::call_with_tensor(module, forward_tensor_, std::move(args.front().get<Tensor>())));
}

}  // namespace andon::nn
