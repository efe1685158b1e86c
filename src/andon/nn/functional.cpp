#include "andon/nn/functional.h"

#include "andon/generated/conv.h"
#include "andon/generated/creation.h"
#include "andon/generated/dropout.h"
#include "andon/generated/loss.h"
#include "andon/generated/norm.h"
#include "andon/generated/pad.h"
#include "andon/generated/pool.h"
#include "andon/generated/ragged.h"
#include "andon/generated/softmax.h"
#include "andon/nn/formulas.h"
#include "andon/nn/vision_functional.h"
#include "andon/ops/similarity.h"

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

Tensor drop_channels(const Tensor& input, int64_t dims, const DropoutFuncOptions& options) {
  if (input.dim() == dims + 1) return dropout2d(input.unsqueeze(0), options).squeeze(0);
  ANDON_CHECK(input.dim() == dims + 2,
              "dropout{}d: the input must have {} or {} dims, got shape {}", dims, dims + 1,
              dims + 2, input.sizes());
  return dropout2d(input, options);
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

Tensor rrelu(const Tensor& input, const RReLUFuncOptions& options) {
  return options.inplace()
             ? rrelu_(input, options.lower(), options.upper(), options.training())
             : andon::rrelu(input, options.lower(), options.upper(), options.training());
}

Tensor gumbel_softmax(const Tensor& logits, const GumbelSoftmaxFuncOptions& options) {
  return andon::gumbel_softmax(logits, options.tau(), options.hard(), options.dim());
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
  return andon::adaptive_avg_pool1d(input, options.output_size().of(input));
}

Tensor adaptive_max_pool1d(const Tensor& input, const AdaptiveMaxPool1dOptions& options) {
  return std::get<0>(andon::adaptive_max_pool1d(input, options.output_size().of(input)));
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
  return andon::adaptive_avg_pool2d(input, options.output_size().of(input));
}

Tensor adaptive_max_pool2d(const Tensor& input, const AdaptiveMaxPool2dOptions& options) {
  return std::get<0>(andon::adaptive_max_pool2d(input, options.output_size().of(input)));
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

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  return andon::huber_loss(input, target, code(options.reduction()), options.delta());
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNLLLossOptions& options) {
  return andon::poisson_nll_loss(input, target, options.log_input(), options.full(), options.eps(),
                                 code(options.reduction()));
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         const GaussianNLLLossOptions& options) {
  return andon::gaussian_nll_loss(input, target, var, options.full(), options.eps(),
                                  code(options.reduction()));
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        const SoftMarginLossOptions& options) {
  return andon::soft_margin_loss(input, target, code(options.reduction()));
}

Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const MultiLabelSoftMarginLossOptions& options) {
  return andon::multilabel_soft_margin_loss(input, target, options.weight(),
                                            code(options.reduction()));
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingLossOptions& options) {
  return andon::margin_ranking_loss(input1, input2, target, options.margin(),
                                    code(options.reduction()));
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& options) {
  return andon::hinge_embedding_loss(input, target, options.margin(), code(options.reduction()));
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossOptions& options) {
  return andon::cosine_embedding_loss(input1, input2, target, options.margin(),
                                      code(options.reduction()));
}

Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                         const MultiMarginLossOptions& options) {
  return andon::multi_margin_loss(input, target, options.p(), options.margin(), options.weight(),
                                  code(options.reduction()));
}

Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              const MultiLabelMarginLossOptions& options) {
  return andon::multilabel_margin_loss(input, target, code(options.reduction()));
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options) {
  return andon::triplet_margin_loss(anchor, positive, negative, options.margin(), options.p(),
                                    options.eps(), options.swap(), code(options.reduction()));
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CTCLossOptions& options) {
  return andon::ctc_loss(log_probs, targets, input_lengths, target_lengths, options.blank(),
                         code(options.reduction()), options.zero_infinity());
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivLossOptions& options) {
  return options.reduction() == kBatchMean
             ? formulas::kl_div_per_sample(input, target, options.log_target())
             : andon::kl_div(input, target, code(options.reduction()), options.log_target());
}

Tensor triplet_margin_with_distance_loss(const Tensor& anchor, const Tensor& positive,
                                         const Tensor& negative,
                                         const TripletMarginWithDistanceLossOptions& options) {
  const auto distance = [&given = options.distance_function()](const Tensor& a, const Tensor& b) {
    return given ? (*given)(a, b) : andon::pairwise_distance(a, b);
  };
  return triplet_loss(anchor, positive, negative, distance, options.margin(), options.swap(),
                      code(options.reduction()));
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2,
                         const CosineSimilarityOptions& options) {
  return andon::cosine_similarity(x1, x2, options.dim(), options.eps());
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2,
                         const PairwiseDistanceOptions& options) {
  return andon::pairwise_distance(x1, x2, options.p(), options.eps(), options.keepdim());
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

Tensor conv3d(const Tensor& input, const Tensor& weight, const Conv3dFuncOptions& options) {
  return with_padding(options.padding(), [&](auto padding) {
    return andon::conv3d(input, weight, options.bias(), options.stride(), padding,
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

Tensor dropout1d(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_channels(input, 1, options);
}

Tensor dropout3d(const Tensor& input, const DropoutFuncOptions& options) {
  return drop_channels(input, 3, options);
}

Tensor alpha_dropout(const Tensor& input, const AlphaDropoutFuncOptions& options) {
  return options.inplace() ? alpha_dropout_(input, options.p(), options.training())
                           : andon::alpha_dropout(input, options.p(), options.training());
}

Tensor feature_alpha_dropout(const Tensor& input, const AlphaDropoutFuncOptions& options) {
  return options.inplace() ? feature_alpha_dropout_(input, options.p(), options.training())
                           : andon::feature_alpha_dropout(input, options.p(), options.training());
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

Tensor rms_norm(const Tensor& input, const RMSNormFuncOptions& options) {
  return andon::rms_norm(input, options.normalized_shape(), options.weight(), options.eps());
}

Tensor group_norm(const Tensor& input, const GroupNormFuncOptions& options) {
  return andon::group_norm(input, options.num_groups(), options.weight(), options.bias(),
                           options.eps());
}

Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options) {
  const bool is_single =
      input.dim() >= 2 && input.numel() > 0 && input.numel() == input.size(0) * input.size(1);
  ANDON_CHECK_VALUE(
      !(options.use_input_stats() && is_single),
      "instance_norm: Expected more than 1 spatial element when training, got shape {}",
      input.sizes());
  return andon::instance_norm(input, options.weight(), options.bias(), options.running_mean(),
                              options.running_var(), options.use_input_stats(), options.momentum(),
                              options.eps(), false);
}

Tensor local_response_norm(const Tensor& input, const LocalResponseNormOptions& options) {
  return andon::local_response_norm(input, options.size(), options.alpha(), options.beta(),
                                    options.k());
}

Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options) {
  return formulas::normalize(input, options.p(), options.dim(), options.eps(),
                             options.out().value_or(Tensor()));
}

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingFuncOptions& options) {
  ANDON_CHECK_IMPLEMENTED(!options.sparse(),
                          "embedding: andon has no sparse gradients; use sparse(false)");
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

Tensor embedding_bag(const Tensor& input, const Tensor& weight,
                     const EmbeddingBagFuncOptions& options) {
  const EmbeddingBagMode mode = options.mode();
  ANDON_CHECK_VALUE(mode == kSum || mode == kMean || mode == kMax,
                    "embedding_bag: mode must be kSum, kMean or kMax, got {}", code(mode));
  ANDON_CHECK_VALUE(weight.dim() == 2, "embedding_bag: the weight must be a matrix, got shape {}",
                    weight.sizes());
  Tensor offsets = options.offsets();
  Tensor scales = options.per_sample_weights();
  const bool has_rows = input.dim() == 2;
  ANDON_CHECK_VALUE(
      has_rows ? !offsets.defined() : input.dim() == 1 && offsets.defined() && offsets.dim() == 1,
      "embedding_bag: the input must be a matrix without offsets, or a vector with a "
      "vector of offsets, got shape {} and {}",
      input.sizes(),
      offsets.defined() ? format("offsets of shape {}", offsets.sizes()) : "no offsets");
  if (scales.defined()) {
    ANDON_CHECK_VALUE(scales.sizes() == input.sizes(),
                      "embedding_bag: per_sample_weights must have the input's shape {}, got {}",
                      input.sizes(), scales.sizes());
    scales = scales.flatten();
  }
  if (has_rows) offsets = arange(input.size(0), input.options().dtype(kInt64)).mul_(input.size(1));
  const auto pool = [&] {
    return std::get<0>(
        andon::embedding_bag(weight, input.flatten(), offsets, options.scale_grad_by_freq(),
                             mode == kSum    ? 0
                             : mode == kMean ? 1
                                             : 2,
                             options.sparse(), scales, options.include_last_offset() && !has_rows,
                             options.padding_idx()));
  };
  if (const auto& max_norm = options.max_norm()) {
    // A trial run, so that a bad argument leaves the weight as it was.
    pool();
    embedding_renorm_(weight.detach(), input, *max_norm, options.norm_type());
  }
  return pool();
}

}  // namespace andon::nn::functional
