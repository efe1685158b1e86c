// The layers as functions of their input and state.
#pragma once

#include "andon/generated/activation.h"
#include "andon/generated/index.h"
#include "andon/generated/matmul.h"
#include "andon/nn/layer_options.h"

namespace andon::nn::functional {

// These are the ops themselves.
using andon::hardsigmoid;
using andon::hardswish;
using andon::linear;
using andon::mish;
using andon::one_hot;
using andon::prelu;
using andon::silu;
using andon::tanhshrink;

inline Tensor logsigmoid(const Tensor& input) { return log_sigmoid(input); }

// These take the options of their layer.
using ReLUFuncOptions = ReLUOptions;
using ReLU6FuncOptions = ReLU6Options;
using SELUFuncOptions = SELUOptions;
using ELUFuncOptions = ELUOptions;
using CELUFuncOptions = CELUOptions;
using LeakyReLUFuncOptions = LeakyReLUOptions;
using HardtanhFuncOptions = HardtanhOptions;
using ThresholdFuncOptions = ThresholdOptions;
using GELUFuncOptions = GELUOptions;
using GLUFuncOptions = GLUOptions;
using SoftplusFuncOptions = SoftplusOptions;
using HardshrinkFuncOptions = HardshrinkOptions;
using SoftshrinkFuncOptions = SoftshrinkOptions;
using SoftmaxFuncOptions = SoftmaxOptions;
using LogSoftmaxFuncOptions = LogSoftmaxOptions;
using SoftminFuncOptions = SoftminOptions;
using MaxPool1dFuncOptions = MaxPool1dOptions;
using AvgPool1dFuncOptions = AvgPool1dOptions;
using AdaptiveAvgPool1dFuncOptions = AdaptiveAvgPool1dOptions;
using AdaptiveMaxPool1dFuncOptions = AdaptiveMaxPool1dOptions;
using MaxPool2dFuncOptions = MaxPool2dOptions;
using AvgPool2dFuncOptions = AvgPool2dOptions;
using AdaptiveAvgPool2dFuncOptions = AdaptiveAvgPool2dOptions;
using AdaptiveMaxPool2dFuncOptions = AdaptiveMaxPool2dOptions;
using MSELossFuncOptions = MSELossOptions;
using L1LossFuncOptions = L1LossOptions;
using SmoothL1LossFuncOptions = SmoothL1LossOptions;
using NLLLossFuncOptions = NLLLossOptions;
using CrossEntropyFuncOptions = CrossEntropyLossOptions;
using BinaryCrossEntropyFuncOptions = BCELossOptions;
using BinaryCrossEntropyWithLogitsFuncOptions = BCEWithLogitsLossOptions;

ANDON_API Tensor relu(const Tensor& input, const ReLUOptions& options = {});
ANDON_API Tensor relu6(const Tensor& input, const ReLU6Options& options = {});
ANDON_API Tensor selu(const Tensor& input, const SELUOptions& options = {});
ANDON_API Tensor elu(const Tensor& input, const ELUOptions& options = {});
ANDON_API Tensor celu(const Tensor& input, const CELUOptions& options = {});
ANDON_API Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options = {});
ANDON_API Tensor hardtanh(const Tensor& input, const HardtanhOptions& options = {});
ANDON_API Tensor threshold(const Tensor& input, const ThresholdOptions& options);
ANDON_API Tensor gelu(const Tensor& input, const GELUOptions& options = {});
ANDON_API Tensor glu(const Tensor& input, const GLUOptions& options = {});
ANDON_API Tensor softplus(const Tensor& input, const SoftplusOptions& options = {});
ANDON_API Tensor hardshrink(const Tensor& input, const HardshrinkOptions& options = {});
ANDON_API Tensor softshrink(const Tensor& input, const SoftshrinkOptions& options = {});
ANDON_API Tensor softmax(const Tensor& input, const SoftmaxOptions& options);
ANDON_API Tensor log_softmax(const Tensor& input, const LogSoftmaxOptions& options);
ANDON_API Tensor softmin(const Tensor& input, const SoftminOptions& options);

ANDON_API Tensor max_pool1d(const Tensor& input, const MaxPool1dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input,
                                                             const MaxPool1dOptions& options);
ANDON_API Tensor avg_pool1d(const Tensor& input, const AvgPool1dOptions& options);
ANDON_API Tensor adaptive_avg_pool1d(const Tensor& input, const AdaptiveAvgPool1dOptions& options);
ANDON_API Tensor adaptive_max_pool1d(const Tensor& input, const AdaptiveMaxPool1dOptions& options);
ANDON_API Tensor max_pool2d(const Tensor& input, const MaxPool2dOptions& options);
ANDON_API std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input,
                                                             const MaxPool2dOptions& options);
ANDON_API Tensor avg_pool2d(const Tensor& input, const AvgPool2dOptions& options);
ANDON_API Tensor adaptive_avg_pool2d(const Tensor& input, const AdaptiveAvgPool2dOptions& options);
ANDON_API Tensor adaptive_max_pool2d(const Tensor& input, const AdaptiveMaxPool2dOptions& options);

ANDON_API Tensor mse_loss(const Tensor& input, const Tensor& target,
                          const MSELossOptions& options = {});
ANDON_API Tensor l1_loss(const Tensor& input, const Tensor& target,
                         const L1LossOptions& options = {});
ANDON_API Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                                const SmoothL1LossOptions& options = {});
ANDON_API Tensor nll_loss(const Tensor& input, const Tensor& target,
                          const NLLLossOptions& options = {});
ANDON_API Tensor cross_entropy(const Tensor& input, const Tensor& target,
                               const CrossEntropyLossOptions& options = {});
ANDON_API Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                                      const BCELossOptions& options = {});
ANDON_API Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                                  const BCEWithLogitsLossOptions& options = {});

template <size_t D>
struct ConvFuncOptions {
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(ExpandingArray<D>, stride) = 1;
  ANDON_ARG(ConvPadding<D>, padding) = 0;
  ANDON_ARG(ExpandingArray<D>, dilation) = 1;
  ANDON_ARG(int64_t, groups) = 1;
};
using Conv1dFuncOptions = ConvFuncOptions<1>;
using Conv2dFuncOptions = ConvFuncOptions<2>;
ANDON_API Tensor conv1d(const Tensor& input, const Tensor& weight,
                        const Conv1dFuncOptions& options = {});
ANDON_API Tensor conv2d(const Tensor& input, const Tensor& weight,
                        const Conv2dFuncOptions& options = {});

struct PadFuncOptions {
  /// The amounts before and after each of the last dims, the last dim first.
  PadFuncOptions(std::vector<int64_t> pad) : pad_(std::move(pad)) {}
  PadFuncOptions(std::initializer_list<int64_t> pad) : pad_(pad) {}
  ANDON_ARG(std::vector<int64_t>, pad);
  ANDON_ARG(PadMode, mode) = kConstant;
  ANDON_ARG(double, value) = 0;
};
ANDON_API Tensor pad(const Tensor& input, const PadFuncOptions& options);

struct DropoutFuncOptions {
  ANDON_ARG(double, p) = 0.5;
  ANDON_ARG(bool, training) = true;
  ANDON_ARG(bool, inplace) = false;
};
using Dropout2dFuncOptions = DropoutFuncOptions;
ANDON_API Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});
/// Drops whole channels.
ANDON_API Tensor dropout2d(const Tensor& input, const DropoutFuncOptions& options = {});

struct BatchNormFuncOptions {
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(bool, training) = false;
  ANDON_ARG(double, momentum) = 0.1;
  ANDON_ARG(double, eps) = 1e-5;
};
ANDON_API Tensor batch_norm(const Tensor& input, const Tensor& running_mean,
                            const Tensor& running_var, const BatchNormFuncOptions& options = {});

struct LayerNormFuncOptions {
  LayerNormFuncOptions(std::vector<int64_t> normalized_shape)
      : normalized_shape_(std::move(normalized_shape)) {}
  LayerNormFuncOptions(std::initializer_list<int64_t> normalized_shape)
      : normalized_shape_(normalized_shape) {}
  ANDON_ARG(std::vector<int64_t>, normalized_shape);
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(double, eps) = 1e-5;
};
ANDON_API Tensor layer_norm(const Tensor& input, const LayerNormFuncOptions& options);

struct NormalizeFuncOptions {
  ANDON_ARG(double, p) = 2;
  ANDON_ARG(int64_t, dim) = 1;
  ANDON_ARG(double, eps) = 1e-12;
};
/// Divides by the `p`-norm along `dim`, or by `eps` if that is larger.
ANDON_API Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options = {});

struct EmbeddingFuncOptions {
  ANDON_ARG(std::optional<int64_t>, padding_idx);
  /// First rescales, in place, the rows that are looked up.
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
};
ANDON_API Tensor embedding(const Tensor& input, const Tensor& weight,
                           const EmbeddingFuncOptions& options = {});

}  // namespace andon::nn::functional
