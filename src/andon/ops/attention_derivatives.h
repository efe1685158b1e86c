// Derivative formulas of attention.toml.
#pragma once

#include <array>
#include <tuple>

#include "andon/ops/softmax_derivatives.h"

namespace andon {

struct AttentionArguments {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  double dropout_p;
  bool is_causal;
  std::optional<double> scale;
};

std::tuple<Tensor, Tensor, Tensor, Tensor> fused_attention_backward(
    const Tensor& grad, const AttentionArguments& arguments, const Tensor& out,
    const Tensor& statistics, const Tensor& dropout_key, std::array<bool, 4> wanted);

}  // namespace andon
