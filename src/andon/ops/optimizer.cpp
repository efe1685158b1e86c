#include "andon/kernels/optimizer.h"

#include <array>
#include <cmath>

#include "andon/autograd/variable.h"
#include "andon/generated/optimizer_impl.h"
#include "andon/kernels/copy.h"
#include "andon/ops/support.h"

namespace andon {
namespace {

// The arguments of one step. Constructing it checks them all, so that a refused step writes
// nothing.
class Step {
 public:
  struct State {
    const char* name;
    TensorList tensors;
    bool is_used = true;
  };

  Step(const char* op, TensorList params, TensorList grads, ArrayRef<State> states)
      : op_(op), params_(params), grads_(grads) {
    check_length("grads", grads, params.size());
    for (const State& state : states) {
      check_length(state.name, state.tensors, state.is_used ? params.size() : 0);
      if (state.is_used) states_[state_count_++] = state;
    }
    for (size_t i = 0; i < params.size(); ++i) check_tensors(i);
  }

  void check_counters(TensorList steps) const {
    check_length("steps", steps, params_.size());
    for (const Tensor& step : steps) {
      ANDON_CHECK(step.numel() == 1 && step.is_cpu(),
                  "{}: a step count must be one element on the CPU, got shape {} on {}", op_,
                  step.sizes(), step.device());
      const double count = step.item().toDouble();
      ANDON_CHECK_VALUE(count >= 0 && count < 0x1p62,
                        "{}: a step count must be finite and at least 0, got {}", op_, count);
    }
  }

  template <class Rule>
  void update(size_t i, void (*kernel)(const UpdateOperands&, const Rule&),
              const Rule& rule) const {
    const Tensor& param = params_[i];
    if (param.numel() == 0) return;
    // Half types and unusual layouts are updated in dense copies.
    const ScalarType dtype = compute_dtype(param.dtype());
    const bool is_direct = dtype == param.dtype() && param.is_non_overlapping_and_dense();
    const Tensor model = is_direct ? param : allocate_like(param, dtype);
    if (!is_direct) copy(model, param);
    const auto conform = [&](const Tensor& tensor, bool must_copy) {
      const bool fits =
          (tensor.is_contiguous() && model.is_contiguous()) || tensor.strides() == model.strides();
      if (fits && tensor.dtype() == dtype && !must_copy) return tensor;
      Tensor twin = allocate_strided(op_, model.sizes(), model.strides(), dtype, model.device());
      copy(twin, tensor);
      return twin;
    };

    UpdateOperands operands{dtype, param.numel(), model.data_ptr(), nullptr, {}};
    bool grad_is_written = may_share_memory(grads_[i], param);
    std::array<Tensor, 3> states;
    for (size_t s = 0; s < state_count_; ++s) {
      grad_is_written = grad_is_written || may_share_memory(grads_[i], states_[s].tensors[i]);
      states[s] = conform(states_[s].tensors[i], false);
      operands.state[s] = states[s].data_ptr();
    }
    const Tensor grad = conform(grads_[i], grad_is_written);
    operands.grad = grad.data_ptr();

    kernel(operands, rule);
    if (!is_direct) copy(param, model);
    for (size_t s = 0; s < state_count_; ++s) {
      if (!states[s].is_same(states_[s].tensors[i])) copy(states_[s].tensors[i], states[s]);
    }
  }

 private:
  static void copy(const Tensor& out, const Tensor& source) {
    backend(out).copy->copy(strided(out), strided(source));
  }

  void check_length(const char* name, TensorList tensors, size_t expected) const {
    ANDON_CHECK(tensors.size() == expected, "{}: {} must hold {} tensors, got {}", op_, name,
                expected, tensors.size());
  }

  void check_matches(const char* name, const Tensor& tensor, size_t i) const {
    const Tensor& param = params_[i];
    ANDON_CHECK(
        tensor.sizes() == param.sizes() && tensor.dtype() == param.dtype() &&
            tensor.device().type() == param.device().type(),
        "{}: {}[{}] must match its parameter, {} of shape {} on {}, got {} of shape {} on {}", op_,
        name, i, param.dtype(), param.sizes(), param.device(), tensor.dtype(), tensor.sizes(),
        tensor.device());
  }

  void check_written(const Tensor& tensor) const {
    autograd::check_writable(op_, tensor, false);
    check_no_self_overlap(op_, tensor);
  }

  void check_tensors(size_t i) const {
    check_floating(op_, params_[i]);
    check_written(params_[i]);
    check_matches("grads", grads_[i], i);
    for (size_t s = 0; s < state_count_; ++s) {
      const Tensor& state = states_[s].tensors[i];
      check_matches(states_[s].name, state, i);
      check_written(state);
      check_no_overlap(op_, state, params_[i]);
      for (size_t other = 0; other < s; ++other) {
        check_no_overlap(op_, state, states_[other].tensors[i]);
      }
    }
  }

  const char* op_;
  TensorList params_;
  TensorList grads_;
  std::array<State, 3> states_{};
  size_t state_count_ = 0;
};

// Adds one to a step count and returns the new value.
int64_t advance(const Tensor& step) {
  const int64_t count = step.item().toLong() + 1;
  Scalar(count).store(step.data_ptr(), step.dtype());
  return count;
}

// By squaring, because libm's `pow` differs between systems.
double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    base *= base;
  }
  return result;
}

}  // namespace

void sgd_step_impl(TensorList params, TensorList grads, TensorList momentum_buffers, double lr,
                   double momentum, double dampening, double weight_decay, bool nesterov,
                   bool maximize, bool is_first_step) {
  const Step step("SGD", params, grads,
                  {Step::State{"momentum_buffers", momentum_buffers, momentum != 0}});
  const SgdRule rule{{maximize, weight_decay}, lr, momentum, dampening, nesterov, is_first_step};
  for (size_t i = 0; i < params.size(); ++i) {
    step.update(i, backend(params[i]).optimizer->sgd, rule);
  }
}

void adam_step_impl(TensorList params, TensorList grads, TensorList exp_avgs,
                    TensorList exp_avg_sqs, TensorList max_exp_avg_sqs, TensorList steps, double lr,
                    double beta1, double beta2, double eps, double weight_decay,
                    bool decoupled_weight_decay, bool maximize) {
  ANDON_CHECK_VALUE(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
                    "Adam: betas must be in [0, 1), got {} and {}", beta1, beta2);
  const Step step("Adam", params, grads,
                  {{"exp_avgs", exp_avgs},
                   {"exp_avg_sqs", exp_avg_sqs},
                   {"max_exp_avg_sqs", max_exp_avg_sqs, !max_exp_avg_sqs.empty()}});
  step.check_counters(steps);
  for (size_t i = 0; i < params.size(); ++i) {
    const int64_t count = advance(steps[i]);
    const AdamRule rule{.gradient = {maximize, decoupled_weight_decay ? 0 : weight_decay},
                        .shrink = decoupled_weight_decay ? 1 - lr * weight_decay : 1,
                        .beta1 = beta1,
                        .beta2 = beta2,
                        .eps = eps,
                        .step_size = lr / (1 - power(beta1, count)),
                        .root_scale = 1 / std::sqrt(1 - power(beta2, count))};
    step.update(i, backend(params[i]).optimizer->adam, rule);
  }
}

void adagrad_step_impl(TensorList params, TensorList grads, TensorList sums, TensorList steps,
                       double lr, double lr_decay, double eps, double weight_decay, bool maximize) {
  const Step step("Adagrad", params, grads, {Step::State{"sums", sums}});
  step.check_counters(steps);
  for (size_t i = 0; i < params.size(); ++i) {
    const auto earlier_steps = static_cast<double>(advance(steps[i]) - 1);
    const AdagradRule rule{{maximize, weight_decay}, lr / (1 + earlier_steps * lr_decay), eps};
    step.update(i, backend(params[i]).optimizer->adagrad, rule);
  }
}

}  // namespace andon
