#include "andon/nn/modules/layers.h"

#include <ostream>

#include "andon/generated/conv.h"
#include "andon/generated/creation.h"
#include "andon/generated/norm.h"
#include "andon/nn/formulas.h"
#include "andon/nn/functional.h"
#include "andon/nn/init.h"
#include "andon/nn/modules/optional_state.h"
#include "andon/nn/vision_functional.h"

namespace andon::nn {
namespace {

template <class Options>
Tensor empty_filters(const Options& options, int64_t rows, int64_t columns) {
  const int64_t groups = options.groups();
  ANDON_CHECK_VALUE(
      groups > 0 && rows % groups == 0 && columns % groups == 0,
      "convolution: groups must be positive and divide both channel counts, got {} for {} and {}",
      groups, options.in_channels(), options.out_channels());
  Shape sizes{rows, columns / groups};
  for (const int64_t size : *options.kernel_size()) sizes.push_back(size);
  return empty(sizes);
}

template <class Options>
std::string describe_filters(const Options& options) {
  return format("({}, {}, kernel_size={}, stride={})", options.in_channels(),
                options.out_channels(), IntArrayRef(options.kernel_size()),
                IntArrayRef(options.stride()));
}

// The amounts that `pad` must add in place of the convolution's own zeros.
template <size_t D>
std::vector<int64_t> explicit_padding(const ConvOptions<D>& options) {
  std::vector<int64_t> pads(2 * D);
  if (const auto* sizes = std::get_if<ExpandingArray<D>>(&options.padding())) {
    for (size_t i = 0; i < pads.size(); ++i) pads[i] = (**sizes)[D - 1 - i / 2];
  } else if (std::get<AutoPadding>(options.padding()) == kSame) {
    ANDON_CHECK_VALUE(*options.stride() == *ExpandingArray<D>(1),
                      "convolution: padding kSame needs a stride of 1, got {}",
                      IntArrayRef(options.stride()));
    pads = formulas::same_padding(options.kernel_size(), options.dilation());
  }
  return pads;
}

}  // namespace

LinearImpl::LinearImpl(int64_t in_features, int64_t out_features)
    : LinearImpl(LinearOptions(in_features, out_features)) {}

LinearImpl::LinearImpl(const LinearOptions& options) : options(options) { LinearImpl::reset(); }

void LinearImpl::reset() {
  weight = register_parameter("weight", empty({options.out_features(), options.in_features()}));
  bias = register_parameter("bias", empty_if(options.bias(), {options.out_features()}));
  reset_parameters();
}

void LinearImpl::reset_parameters() { init::weight_and_bias_(weight, bias); }

Tensor LinearImpl::forward(const Tensor& input) { return linear(input, weight, bias); }

void LinearImpl::pretty_print(std::ostream& stream) const {
  stream << format("Linear(in_features={}, out_features={}, bias={})", options.in_features(),
                   options.out_features(), options.bias());
}

template <size_t D>
ConvImpl<D>::ConvImpl(int64_t in_channels, int64_t out_channels, ExpandingArray<D> kernel_size)
    : ConvImpl(ConvOptions<D>(in_channels, out_channels, kernel_size)) {}

template <size_t D>
ConvImpl<D>::ConvImpl(const ConvOptions<D>& options)
    : Cloneable<ConvImpl>(format("andon::nn::Conv{}dImpl", D)), options(options) {
  ConvImpl::reset();
}

template <size_t D>
void ConvImpl<D>::reset() {
  weight = this->register_parameter(
      "weight", empty_filters(options, options.out_channels(), options.in_channels()));
  bias = this->register_parameter("bias", empty_if(options.bias(), {options.out_channels()}));
  reset_parameters();
}

template <size_t D>
void ConvImpl<D>::reset_parameters() {
  init::weight_and_bias_(weight, bias);
}

template <size_t D>
Tensor ConvImpl<D>::forward(const Tensor& input) {
  functional::ConvFuncOptions<D> call;
  call.bias(bias).stride(options.stride()).dilation(options.dilation()).groups(options.groups());
  Tensor padded = input;
  if (options.padding_mode() == kZeros) {
    call.padding(options.padding());
  } else {
    padded = functional::pad(
        input, functional::PadFuncOptions(explicit_padding(options)).mode(options.padding_mode()));
  }
  if constexpr (D == 1) {
    return functional::conv1d(padded, weight, call);
  } else if constexpr (D == 2) {
    return functional::conv2d(padded, weight, call);
  } else {
    return functional::conv3d(padded, weight, call);
  }
}

template <size_t D>
void ConvImpl<D>::pretty_print(std::ostream& stream) const {
  stream << format("Conv{}d", D) << describe_filters(options);
}

template struct ConvImpl<1>;
template struct ConvImpl<2>;
template struct ConvImpl<3>;

template <size_t D>
ConvTransposeImpl<D>::ConvTransposeImpl(int64_t in_channels, int64_t out_channels,
                                        ExpandingArray<D> kernel_size)
    : ConvTransposeImpl(ConvTransposeOptions<D>(in_channels, out_channels, kernel_size)) {}

template <size_t D>
ConvTransposeImpl<D>::ConvTransposeImpl(const ConvTransposeOptions<D>& options)
    : Cloneable<ConvTransposeImpl>(format("andon::nn::ConvTranspose{}dImpl", D)), options(options) {
  ConvTransposeImpl::reset();
}

template <size_t D>
void ConvTransposeImpl<D>::reset() {
  ANDON_CHECK_VALUE(options.padding_mode() == kZeros,
                    "ConvTranspose{}d: padding_mode must be kZeros", D);
  weight = this->register_parameter(
      "weight", empty_filters(options, options.in_channels(), options.out_channels()));
  bias = this->register_parameter("bias", empty_if(options.bias(), {options.out_channels()}));
  reset_parameters();
}

template <size_t D>
void ConvTransposeImpl<D>::reset_parameters() {
  init::weight_and_bias_(weight, bias);
}

template <size_t D>
Tensor ConvTransposeImpl<D>::forward(const Tensor& input, OptionalIntArrayRef output_size) {
  ExpandingArray<D> extra = options.output_padding();
  if (output_size) {
    extra = formulas::output_padding_for(input.sizes(), *output_size, options.kernel_size(),
                                         options.stride(), options.padding(), options.dilation());
  }
  const auto conv = std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[D - 1];
  return conv(input, weight, bias, options.stride(), options.padding(), extra, options.groups(),
              options.dilation());
}

template <size_t D>
void ConvTransposeImpl<D>::pretty_print(std::ostream& stream) const {
  stream << format("ConvTranspose{}d", D) << describe_filters(options);
}

template struct ConvTransposeImpl<1>;
template struct ConvTransposeImpl<2>;
template struct ConvTransposeImpl<3>;

template <size_t D>
BatchNormImpl<D>::BatchNormImpl(const BatchNormOptions& options)
    : Cloneable<BatchNormImpl>(format("andon::nn::BatchNorm{}dImpl", D)), options(options) {
  BatchNormImpl::reset();
}

template <size_t D>
void BatchNormImpl<D>::reset() {
  register_norm_state(*this);
}

template <size_t D>
void BatchNormImpl<D>::reset_running_stats() {
  fill_if_defined(running_mean, 0);
  fill_if_defined(running_var, 1);
  fill_if_defined(num_batches_tracked, 0);
}

template <size_t D>
void BatchNormImpl<D>::reset_parameters() {
  reset_running_stats();
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

template <size_t D>
Tensor BatchNormImpl<D>::forward(const Tensor& input) {
  ANDON_CHECK_VALUE(input.dim() == D + 2 || (D == 1 && input.dim() == 2),
                    "BatchNorm{}d: expected {}{}D input, got shape {}", D, D == 1 ? "2D or " : "",
                    D + 2, input.sizes());
  const bool updates = this->is_training() && num_batches_tracked.defined();
  double momentum = options.momentum().value_or(0);
  if (updates && !options.momentum()) momentum = 1 / (num_batches_tracked.item<double>() + 1);
  Tensor output = functional::batch_norm(input, running_mean, running_var,
                                         functional::BatchNormFuncOptions()
                                             .weight(weight)
                                             .bias(bias)
                                             .training(updates || !running_mean.defined())
                                             .momentum(momentum)
                                             .eps(options.eps()));
  if (updates) num_batches_tracked.add_(1);
  return output;
}

template <size_t D>
void BatchNormImpl<D>::pretty_print(std::ostream& stream) const {
  stream << format("BatchNorm{}d({}, eps={}, affine={}, track_running_stats={})", D,
                   options.num_features(), options.eps(), options.affine(),
                   options.track_running_stats());
}

template struct BatchNormImpl<1>;
template struct BatchNormImpl<2>;
template struct BatchNormImpl<3>;

LayerNormImpl::LayerNormImpl(LayerNormOptions options) : options(std::move(options)) {
  LayerNormImpl::reset();
}

void LayerNormImpl::reset() {
  const bool is_affine = options.elementwise_affine();
  weight = register_parameter("weight", empty_if(is_affine, options.normalized_shape()));
  bias =
      register_parameter("bias", empty_if(is_affine && options.bias(), options.normalized_shape()));
  reset_parameters();
}

void LayerNormImpl::reset_parameters() {
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

Tensor LayerNormImpl::forward(const Tensor& input) {
  return layer_norm(input, options.normalized_shape(), weight, bias, options.eps());
}

void LayerNormImpl::pretty_print(std::ostream& stream) const {
  stream << format("LayerNorm({}, eps={}, elementwise_affine={})",
                   IntArrayRef(options.normalized_shape()), options.eps(),
                   options.elementwise_affine());
}

EmbeddingImpl::EmbeddingImpl(int64_t num_embeddings, int64_t embedding_dim)
    : EmbeddingImpl(EmbeddingOptions(num_embeddings, embedding_dim)) {}

EmbeddingImpl::EmbeddingImpl(EmbeddingOptions options) : options(std::move(options)) {
  EmbeddingImpl::reset();
}

void EmbeddingImpl::reset() { register_table("Embedding", *this); }

Embedding Embedding::from_pretrained(const Tensor& embeddings,
                                     const EmbeddingFromPretrainedOptions& options) {
  ANDON_CHECK(embeddings.dim() == 2, "from_pretrained: the table must have 2 dims, got shape {}",
              embeddings.sizes());
  Embedding table(EmbeddingOptions(embeddings.size(0), embeddings.size(1))
                      ._weight(embeddings)
                      .padding_idx(options.padding_idx())
                      .max_norm(options.max_norm())
                      .norm_type(options.norm_type())
                      .scale_grad_by_freq(options.scale_grad_by_freq())
                      .sparse(options.sparse()));
  table->weight.set_requires_grad(!options.freeze());
  return table;
}

void EmbeddingImpl::reset_parameters() {
  init::normal_(weight);
  if (const auto& row = options.padding_idx()) weight.detach().select(0, *row).zero_();
}

Tensor EmbeddingImpl::forward(const Tensor& indices) {
  return functional::embedding(indices, weight,
                               functional::EmbeddingFuncOptions()
                                   .padding_idx(options.padding_idx())
                                   .max_norm(options.max_norm())
                                   .norm_type(options.norm_type())
                                   .scale_grad_by_freq(options.scale_grad_by_freq()));
}

void EmbeddingImpl::pretty_print(std::ostream& stream) const {
  stream << format("Embedding({}, {})", options.num_embeddings(), options.embedding_dim());
}

PReLUImpl::PReLUImpl(const PReLUOptions& options) : options(options) { PReLUImpl::reset(); }

void PReLUImpl::reset() {
  weight = register_parameter("weight", empty({options.num_parameters()}));
  reset_parameters();
}

void PReLUImpl::reset_parameters() { init::constant_(weight, options.init()); }

Tensor PReLUImpl::forward(const Tensor& input) { return prelu(input, weight); }

}  // namespace andon::nn
