// Loss functions as modules.
#pragma once

#include "andon/nn/modules/stateless.h"

namespace andon::nn {

/// Keeps the weights in `Options` as buffers, so that they move and are saved with the module.
template <class Derived, class Options>
class LossModule : public OptionsModule<Derived, Options> {
 public:
  explicit LossModule(Options given = {}) : OptionsModule<Derived, Options>(std::move(given)) {
    LossModule::reset();
  }

  void reset() override {
    Options& own = this->options;
    if constexpr (requires { own.weight(); }) adopt("weight", own.weight());
    if constexpr (requires { own.pos_weight(); }) adopt("pos_weight", own.pos_weight());
  }

 private:
  void adopt(const char* name, Tensor& weight) {
    if (weight.defined()) weight = this->register_buffer(name, weight.data());
  }
};

#define ANDON_LOSS_MODULE(Name, function)                               \
  struct ANDON_API Name##Impl : LossModule<Name##Impl, Name##Options> { \
    using LossModule::LossModule;                                       \
    Tensor forward(const Tensor& input, const Tensor& target) {         \
      return functional::function(input, target, options);              \
    }                                                                   \
  };                                                                    \
  ANDON_MODULE(Name)

ANDON_LOSS_MODULE(MSELoss, mse_loss);
ANDON_LOSS_MODULE(L1Loss, l1_loss);
ANDON_LOSS_MODULE(SmoothL1Loss, smooth_l1_loss);
ANDON_LOSS_MODULE(NLLLoss, nll_loss);
ANDON_LOSS_MODULE(CrossEntropyLoss, cross_entropy);
ANDON_LOSS_MODULE(BCELoss, binary_cross_entropy);
ANDON_LOSS_MODULE(BCEWithLogitsLoss, binary_cross_entropy_with_logits);

#undef ANDON_LOSS_MODULE

}  // namespace andon::nn
