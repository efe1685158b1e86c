// The layers as functions of their input and state.
#pragma once

#include "andon/generated/activation.h"
#include "andon/generated/index.h"
#include "andon/generated/matmul.h"
#include "andon/generated/similarity.h"
#include "andon/nn/feature_options.h"
#include "andon/nn/layer_options.h"
#include "andon/nn/loss_options.h"

namespace andon::nn::functional {

// These are the ops themselves.
using andon::bilinear;
using andon::hardsigmoid;
using andon::hardswish;
using andon::linear;
using andon::mish;
using andon::one_hot;
using andon::pdist;
using andon::prelu;
using andon::silu;
using andon::softsign;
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
using HuberLossFuncOptions = HuberLossOptions;
using PoissonNLLLossFuncOptions = PoissonNLLLossOptions;
using GaussianNLLLossFuncOptions = GaussianNLLLossOptions;
using SoftMarginLossFuncOptions = SoftMarginLossOptions;
using MultilabelSoftMarginLossFuncOptions = MultiLabelSoftMarginLossOptions;
using MarginRankingLossFuncOptions = MarginRankingLossOptions;
using HingeEmbeddingLossFuncOptions = HingeEmbeddingLossOptions;
using CosineEmbeddingLossFuncOptions = CosineEmbeddingLossOptions;
using MultiMarginLossFuncOptions = MultiMarginLossOptions;
using MultilabelMarginLossFuncOptions = MultiLabelMarginLossOptions;
using TripletMarginLossFuncOptions = TripletMarginLossOptions;
using CTCLossFuncOptions = CTCLossOptions;
using KLDivFuncOptions = KLDivLossOptions;
using TripletMarginWithDistanceLossFuncOptions = TripletMarginWithDistanceLossOptions;
using LocalResponseNormFuncOptions = LocalResponseNormOptions;
using CosineSimilarityFuncOptions = CosineSimilarityOptions;
using PairwiseDistanceFuncOptions = PairwiseDistanceOptions;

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
ANDON_API Tensor huber_loss(const Tensor& input, const Tensor& target,
                            const HuberLossOptions& options = {});
ANDON_API Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                                  const PoissonNLLLossOptions& options = {});
ANDON_API Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                                   const GaussianNLLLossOptions& options = {});
ANDON_API Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                                  const SoftMarginLossOptions& options = {});
ANDON_API Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                             const MultiLabelSoftMarginLossOptions& options = {});
ANDON_API Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2,
                                     const Tensor& target,
                                     const MarginRankingLossOptions& options = {});
ANDON_API Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                                      const HingeEmbeddingLossOptions& options = {});
ANDON_API Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2,
                                       const Tensor& target,
                                       const CosineEmbeddingLossOptions& options = {});
ANDON_API Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                                   const MultiMarginLossOptions& options = {});
ANDON_API Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                                        const MultiLabelMarginLossOptions& options = {});
ANDON_API Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive,
                                     const Tensor& negative,
                                     const TripletMarginLossOptions& options = {});
ANDON_API Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets,
                          const Tensor& input_lengths, const Tensor& target_lengths,
                          const CTCLossOptions& options = {});
ANDON_API Tensor kl_div(const Tensor& input, const Tensor& target,
                        const KLDivLossOptions& options = {});
ANDON_API Tensor triplet_margin_with_distance_loss(
    const Tensor& anchor, const Tensor& positive, const Tensor& negative,
    const TripletMarginWithDistanceLossOptions& options = {});

ANDON_API Tensor cosine_similarity(const Tensor& x1, const Tensor& x2,
                                   const CosineSimilarityOptions& options = {});
ANDON_API Tensor pairwise_distance(const Tensor& x1, const Tensor& x2,
                                   const PairwiseDistanceOptions& options = {});

struct RReLUFuncOptions {
  ANDON_ARG(double, lower) = 1.0 / 8;
  ANDON_ARG(double, upper) = 1.0 / 3;
  ANDON_ARG(bool, training) = false;
  ANDON_ARG(bool, inplace) = false;
};
ANDON_API Tensor rrelu(const Tensor& input, const RReLUFuncOptions& options = {});

struct GumbelSoftmaxFuncOptions {
  ANDON_ARG(double, tau) = 1;
  ANDON_ARG(bool, hard) = false;
  ANDON_ARG(int64_t, dim) = -1;
};
ANDON_API Tensor gumbel_softmax(const Tensor& logits, const GumbelSoftmaxFuncOptions& options = {});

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
  using mode_t = PadMode;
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
using Dropout1dFuncOptions = DropoutFuncOptions;
using Dropout2dFuncOptions = DropoutFuncOptions;
using Dropout3dFuncOptions = DropoutFuncOptions;
ANDON_API Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});
/// These drop whole channels. The batch dim is optional, except for `dropout2d`.
ANDON_API Tensor dropout1d(const Tensor& input, const DropoutFuncOptions& options = {});
ANDON_API Tensor dropout2d(const Tensor& input, const DropoutFuncOptions& options = {});
ANDON_API Tensor dropout3d(const Tensor& input, const DropoutFuncOptions& options = {});

struct AlphaDropoutFuncOptions {
  ANDON_ARG(double, p) = 0.5;
  ANDON_ARG(bool, training) = false;
  ANDON_ARG(bool, inplace) = false;
};
using FeatureAlphaDropoutFuncOptions = AlphaDropoutFuncOptions;
ANDON_API Tensor alpha_dropout(const Tensor& input, const AlphaDropoutFuncOptions& options = {});
ANDON_API Tensor feature_alpha_dropout(const Tensor& input,
                                       const AlphaDropoutFuncOptions& options = {});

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

struct RMSNormFuncOptions {
  RMSNormFuncOptions(std::vector<int64_t> normalized_shape)
      : normalized_shape_(std::move(normalized_shape)) {}
  RMSNormFuncOptions(std::initializer_list<int64_t> normalized_shape)
      : normalized_shape_(normalized_shape) {}
  ANDON_ARG(std::vector<int64_t>, normalized_shape);
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(std::optional<double>, eps);
};
ANDON_API Tensor rms_norm(const Tensor& input, const RMSNormFuncOptions& options);

struct GroupNormFuncOptions {
  GroupNormFuncOptions(int64_t num_groups) : num_groups_(num_groups) {}
  ANDON_ARG(int64_t, num_groups);
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(double, eps) = 1e-5;
};
ANDON_API Tensor group_norm(const Tensor& input, const GroupNormFuncOptions& options);

struct InstanceNormFuncOptions {
  ANDON_ARG(Tensor, running_mean);
  ANDON_ARG(Tensor, running_var);
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(Tensor, bias);
  ANDON_ARG(bool, use_input_stats) = true;
  ANDON_ARG(double, momentum) = 0.1;
  ANDON_ARG(double, eps) = 1e-5;
};
ANDON_API Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options = {});

ANDON_API Tensor local_response_norm(const Tensor& input, const LocalResponseNormOptions& options);

struct NormalizeFuncOptions {
  ANDON_ARG(double, p) = 2;
  ANDON_ARG(int64_t, dim) = 1;
  ANDON_ARG(double, eps) = 1e-12;
  ANDON_ARG(std::optional<Tensor>, out);
};
/// Divides by the `p`-norm along `dim`, or by `eps` if that is larger.
ANDON_API Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options = {});

struct EmbeddingFuncOptions {
  ANDON_ARG(std::optional<int64_t>, padding_idx);
  /// First rescales, in place, the rows that are looked up.
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  /// Refused if true.
  ANDON_ARG(bool, sparse) = false;
};
ANDON_API Tensor embedding(const Tensor& input, const Tensor& weight,
                           const EmbeddingFuncOptions& options = {});

struct EmbeddingBagFuncOptions {
  /// Where each bag of a vector starts. A matrix has a bag per row, and takes none.
  ANDON_ARG(Tensor, offsets);
  /// First rescales, in place, the rows that are looked up.
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  ANDON_ARG(EmbeddingBagMode, mode) = kMean;
  /// Refused if true.
  ANDON_ARG(bool, sparse) = false;
  ANDON_ARG(Tensor, per_sample_weights);
  ANDON_ARG(bool, include_last_offset) = false;
  ANDON_ARG(std::optional<int64_t>, padding_idx);
};
ANDON_API Tensor embedding_bag(const Tensor& input, const Tensor& weight,
                               const EmbeddingBagFuncOptions& options = {});

}  // namespace andon::nn::functional
