#include "andon/nn/functional.h"

#include "andon/generated/conv.h"
#include "andon/generated/dropout.h"
#include "andon/generated/loss.h"
#include "andon/generated/norm.h"
#include "andon/generated/pad.h"
#include "andon/generated/pool.h"
#include "andon/generated/softmax.h"
#include "andon/nn/formulas.h"

namespace andon::nn::functional {
namespace {

int64_t code(ReductionMode reduction) { return static_cast<int64_t>(reduction); }

// Calls `conv` with the padding as the ops take it: sizes or a name.
template <size_t D, class Conv>
Tensor with_padding(const ConvPadding<D>& padding, const Conv& conv) {
  if (const auto* sizes = std::get_if<ExpandingArray<D>>(&padding))
    return conv(IntArrayRef(*sizes));
  return conv(std::string_view(std::get<AutoPadding>(padding) == kSame ? "same" : "valid"));
}

}  // namespace

Tensor relu(const Tensor& input, const ReLUOptions& options) {
  return options.inplace() ? andon::relu_(input) : andon::relu(input);
}

Tensor relu6(const Tensor& input, const ReLU6Options& options) {
  return options.inplace() ? andon::relu6_(input) : andon::relu6(input);
}

Tensor selu(const Tensor& input, const SELUOptions& options) {
  return options.inplace() ? andon::selu_(input) : andon::selu(input);
}

Tensor elu(const Tensor& input, const ELUOptions& options) {
  return options.inplace() ? andon::elu_(input, options.alpha())
                           : andon::elu(input, options.alpha());
}

Tensor celu(const Tensor& input, const CELUOptions& options) {
  return options.inplace() ? andon::celu_(input, options.alpha())
                           : andon::celu(input, options.alpha());
}

Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options) {
  return options.inplace() ? andon::leaky_relu_(input, options.negative_slope())
                           : andon::leaky_relu(input, options.negative_slope());
}

Tensor hardtanh(const Tensor& input, const HardtanhOptions& options) {
  return options.inplace() ? andon::hardtanh_(input, options.min_val(), options.max_val())
                           : andon::hardtanh(input, options.min_val(), options.max_val());
}

Tensor threshold(const Tensor& input, const ThresholdOptions& options) {
  return options.inplace() ? andon::threshold_(input, options.threshold(), options.value())
                           : andon::threshold(input, options.threshold(), options.value());
}

Tensor gelu(const Tensor& input, const GELUOptions& options) {
  return andon::gelu(input, options.approximate());
}

Tensor glu(const Tensor& input, const GLUOptions& options) {
  return andon::glu(input, options.dim());
}

Tensor softplus(const Tensor& input, const SoftplusOptions& options) {
  return andon::softplus(input, options.beta(), options.threshold());
}

Tensor hardshrink(const Tensor& input, const HardshrinkOptions& options) {
  return andon::hardshrink(input, options.lambda());
}

Tensor softshrink(const Tensor& input, const SoftshrinkOptions& options) {
  return andon::softshrink(input, options.lambda());
}

Tensor softmax(const Tensor& input, const SoftmaxOptions& options) {
  return andon::softmax(input, options.dim(), options.dtype());
}

Tensor log_softmax(const Tensor& input, const LogSoftmaxOptions& options) {
  return andon::log_softmax(input, options.dim(), options.dtype());
}

Tensor softmin(const Tensor& input, const SoftminOptions& options) {
  return andon::softmax(input.neg(), options.dim(), options.dtype());
}

Tensor max_pool1d(const Tensor& input, const MaxPool1dOptions& options) {
  return andon::max_pool1d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.dilation(), options.ceil_mode());
}

std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input,
                                                   const MaxPool1dOptions& options) {
  return andon::max_pool1d_with_indices(input, options.kernel_size(), options.stride(),
                                        options.padding(), options.dilation(), options.ceil_mode());
}

Tensor avg_pool1d(const Tensor& input, const AvgPool1dOptions& options) {
  ANDON_CHECK(!options.divisor_override(), "avg_pool1d: divisor_override needs two dims");
  return andon::avg_pool1d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.ceil_mode(), options.count_include_pad());
}

Tensor adaptive_avg_pool1d(const Tensor& input, const AdaptiveAvgPool1dOptions& options) {
  return andon::adaptive_avg_pool1d(input, options.output_size());
}

Tensor adaptive_max_pool1d(const Tensor& input, const AdaptiveMaxPool1dOptions& options) {
  return std::get<0>(andon::adaptive_max_pool1d(input, options.output_size()));
}

Tensor max_pool2d(const Tensor& input, const MaxPool2dOptions& options) {
  return andon::max_pool2d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.dilation(), options.ceil_mode());
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input,
                                                   const MaxPool2dOptions& options) {
  return andon::max_pool2d_with_indices(input, options.kernel_size(), options.stride(),
                                        options.padding(), options.dilation(), options.ceil_mode());
}

Tensor avg_pool2d(const Tensor& input, const AvgPool2dOptions& options) {
  return andon::avg_pool2d(input, options.kernel_size(), options.stride(), options.padding(),
                           options.ceil_mode(), options.count_include_pad(),
                           options.divisor_override());
}

Tensor adaptive_avg_pool2d(const Tensor& input, const AdaptiveAvgPool2dOptions& options) {
  return andon::adaptive_avg_pool2d(input, options.output_size());
}

Tensor adaptive_max_pool2d(const Tensor& input, const AdaptiveMaxPool2dOptions& options) {
  return std::get<0>(andon::adaptive_max_pool2d(input, options.output_size()));
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossOptions& options) {
  return andon::mse_loss(input, target, code(options.reduction()));
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options) {
  return andon::l1_loss(input, target, code(options.reduction()));
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options) {
  return andon::smooth_l1_loss(input, target, code(options.reduction()), options.beta());
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossOptions& options) {
  return nll_loss_nd(input, target, options.weight(), code(options.reduction()),
                     options.ignore_index());
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyLossOptions& options) {
  return cross_entropy_loss(input, target, options.weight(), code(options.reduction()),
                            options.ignore_index(), options.label_smoothing());
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BCELossOptions& options) {
  return andon::binary_cross_entropy(input, target, options.weight(), code(options.reduction()));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BCEWithLogitsLossOptions& options) {
  return andon::binary_cross_entropy_with_logits(input, target, options.weight(),
                                                 options.pos_weight(), code(options.reduction()));
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const Conv1dFuncOptions& options) {
  return with_padding(options.padding(), [&](auto padding) {
    return andon::conv1d(input, weight, options.bias(), options.stride(), padding,
                         options.dilation(), options.groups());
  });
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dFuncOptions& options) {
  return with_padding(options.padding(), [&](auto padding) {
    return andon::conv2d(input, weight, options.bias(), options.stride(), padding,
                         options.dilation(), options.groups());
  });
}

Tensor pad(const Tensor& input, const PadFuncOptions& options) {
  constexpr std::array kModes = {"constant", "reflect", "replicate", "circular"};
  return andon::pad(input, options.pad(), kModes[static_cast<size_t>(options.mode())],
                    options.value());
}

Tensor dropout(const Tensor& input, const DropoutFuncOptions& options) {
  return options.inplace() ? dropout_(input, options.p(), options.training())
                           : andon::dropout(input, options.p(), options.training());
}

Tensor dropout2d(const Tensor& input, const DropoutFuncOptions& options) {
  return options.inplace() ? feature_dropout_(input, options.p(), options.training())
                           : feature_dropout(input, options.p(), options.training());
}

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& options) {
  const bool is_single = input.dim() >= 2 && input.numel() > 0 && input.numel() == input.size(1);
  ANDON_CHECK_VALUE(
      !(options.training() && is_single),
      "batch_norm: Expected more than 1 value per channel when training, got shape {}",
      input.sizes());
  return andon::batch_norm(input, options.weight(), options.bias(), running_mean, running_var,
                           options.training(), options.momentum(), options.eps(), false);
}

Tensor layer_norm(const Tensor& input, const LayerNormFuncOptions& options) {
  return andon::layer_norm(input, options.normalized_shape(), options.weight(), options.bias(),
                           options.eps());
}

Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options) {
  return formulas::normalize(input, options.p(), options.dim(), options.eps(), {});
}

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingFuncOptions& options) {
  int64_t padding = -1;
  if (const auto& index = options.padding_idx()) {
    const int64_t rows = weight.size(0);
    ANDON_CHECK(*index >= -rows && *index < rows,
                "embedding: padding_idx must be in [{}, {}], got {}", -rows, rows - 1, *index);
    padding = *index < 0 ? *index + rows : *index;
  }
  if (const auto& max_norm = options.max_norm()) {
    embedding_renorm_(weight.detach(), input, *max_norm, options.norm_type());
  }
  return andon::embedding(weight, input, padding, options.scale_grad_by_freq());
}

}  // namespace andon::nn::functional
