// The settings of the layers, and of the functions in nn::functional.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "andon/core/tensor.h"
#include "andon/nn/options.h"

namespace andon::nn {

struct LinearOptions {
  LinearOptions(int64_t in_features, int64_t out_features)
      : in_features_(in_features), out_features_(out_features) {}
  ANDON_ARG(int64_t, in_features);
  ANDON_ARG(int64_t, out_features);
  ANDON_ARG(bool, bias) = true;
};

struct FlattenOptions {
  ANDON_ARG(int64_t, start_dim) = 1;
  ANDON_ARG(int64_t, end_dim) = -1;
};

struct UnflattenOptions {
  UnflattenOptions(int64_t dim, std::vector<int64_t> sizes) : dim_(dim), sizes_(std::move(sizes)) {}
  ANDON_ARG(int64_t, dim);
  ANDON_ARG(std::vector<int64_t>, sizes);
};

/// Sizes, `kValid` or `kSame`.
template <size_t D>
struct ConvPadding : std::variant<ExpandingArray<D>, AutoPadding> {
  using Variant = std::variant<ExpandingArray<D>, AutoPadding>;
  ConvPadding(AutoPadding rule) : Variant(rule) {}
  ConvPadding(ExpandingArray<D> sizes) : Variant(sizes) {}
  ConvPadding(int64_t all) : Variant(ExpandingArray<D>(all)) {}
  ConvPadding(std::initializer_list<int64_t> sizes) : Variant(ExpandingArray<D>(sizes)) {}
  ConvPadding(const std::vector<int64_t>& sizes) : Variant(ExpandingArray<D>(sizes)) {}
};

template <size_t D>
struct ConvOptions {
  using padding_t = ConvPadding<D>;
  using padding_mode_t = PadMode;
  ConvOptions(int64_t in_channels, int64_t out_channels, ExpandingArray<D> kernel_size)
      : in_channels_(in_channels), out_channels_(out_channels), kernel_size_(kernel_size) {}
  ANDON_ARG(int64_t, in_channels);
  ANDON_ARG(int64_t, out_channels);
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride) = 1;
  ANDON_ARG(ConvPadding<D>, padding) = 0;
  ANDON_ARG(ExpandingArray<D>, dilation) = 1;
  ANDON_ARG(int64_t, groups) = 1;
  ANDON_ARG(bool, bias) = true;
  ANDON_ARG(PadMode, padding_mode) = kZeros;
};
using Conv1dOptions = ConvOptions<1>;
using Conv2dOptions = ConvOptions<2>;
using Conv3dOptions = ConvOptions<3>;

template <size_t D>
struct ConvTransposeOptions {
  using padding_mode_t = PadMode;
  ConvTransposeOptions(int64_t in_channels, int64_t out_channels, ExpandingArray<D> kernel_size)
      : in_channels_(in_channels), out_channels_(out_channels), kernel_size_(kernel_size) {}
  ANDON_ARG(int64_t, in_channels);
  ANDON_ARG(int64_t, out_channels);
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride) = 1;
  ANDON_ARG(ExpandingArray<D>, padding) = 0;
  ANDON_ARG(ExpandingArray<D>, output_padding) = 0;
  ANDON_ARG(ExpandingArray<D>, dilation) = 1;
  ANDON_ARG(int64_t, groups) = 1;
  ANDON_ARG(bool, bias) = true;
  /// Any other is refused.
  ANDON_ARG(PadMode, padding_mode) = kZeros;
};
using ConvTranspose1dOptions = ConvTransposeOptions<1>;
using ConvTranspose2dOptions = ConvTransposeOptions<2>;
using ConvTranspose3dOptions = ConvTransposeOptions<3>;

template <size_t D>
struct MaxPoolOptions {
  MaxPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride);
  ANDON_ARG(ExpandingArray<D>, padding) = 0;
  ANDON_ARG(ExpandingArray<D>, dilation) = 1;
  ANDON_ARG(bool, ceil_mode) = false;
};
using MaxPool1dOptions = MaxPoolOptions<1>;
using MaxPool2dOptions = MaxPoolOptions<2>;
using MaxPool3dOptions = MaxPoolOptions<3>;

template <size_t D>
struct AvgPoolOptions {
  AvgPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  ANDON_ARG(ExpandingArray<D>, kernel_size);
  ANDON_ARG(ExpandingArray<D>, stride);
  ANDON_ARG(ExpandingArray<D>, padding) = 0;
  ANDON_ARG(bool, ceil_mode) = false;
  ANDON_ARG(bool, count_include_pad) = true;
  /// For two or three dims.
  ANDON_ARG(std::optional<int64_t>, divisor_override);
};
using AvgPool1dOptions = AvgPoolOptions<1>;
using AvgPool2dOptions = AvgPoolOptions<2>;
using AvgPool3dOptions = AvgPoolOptions<3>;

/// A size for each of the last `D` dims, where `std::nullopt` stands for the input's.
template <size_t D>
class AdaptiveSizes {
 public:
  AdaptiveSizes(int64_t all) { sizes_.fill(all); }
  AdaptiveSizes(std::initializer_list<std::optional<int64_t>> sizes) { assign(sizes); }
  AdaptiveSizes(const std::vector<int64_t>& sizes) { assign(sizes); }
  AdaptiveSizes(IntArrayRef sizes) { assign(sizes); }

  const std::array<std::optional<int64_t>, D>& operator*() const { return sizes_; }
  const std::array<std::optional<int64_t>, D>* operator->() const { return &sizes_; }
  std::vector<int64_t> of(const Tensor& input) const {
    std::vector<int64_t> found;
    for (int64_t dim = -int64_t{D}; const auto& size : sizes_) {
      found.push_back(size ? *size : input.size(dim));
      ++dim;
    }
    return found;
  }

 private:
  template <class Sizes>
  void assign(const Sizes& sizes) {
    ANDON_CHECK(sizes.size() == D, "expected {} sizes, got {}", D, sizes.size());
    for (size_t i = 0; i < D; ++i) sizes_[i] = sizes.begin()[i];
  }

  std::array<std::optional<int64_t>, D> sizes_;
};

template <size_t D>
struct AdaptivePoolOptions {
  AdaptivePoolOptions(AdaptiveSizes<D> output_size) : output_size_(output_size) {}
  ANDON_ARG(AdaptiveSizes<D>, output_size);
};
using AdaptiveAvgPool1dOptions = AdaptivePoolOptions<1>;
using AdaptiveAvgPool2dOptions = AdaptivePoolOptions<2>;
using AdaptiveAvgPool3dOptions = AdaptivePoolOptions<3>;
using AdaptiveMaxPool1dOptions = AdaptivePoolOptions<1>;
using AdaptiveMaxPool2dOptions = AdaptivePoolOptions<2>;
using AdaptiveMaxPool3dOptions = AdaptivePoolOptions<3>;

struct BatchNormOptions {
  BatchNormOptions(int64_t num_features) : num_features_(num_features) {}
  ANDON_ARG(int64_t, num_features);
  ANDON_ARG(double, eps) = 1e-5;
  /// Without one, the running statistics are the plain mean over all batches.
  ANDON_ARG(std::optional<double>, momentum) = 0.1;
  ANDON_ARG(bool, affine) = true;
  ANDON_ARG(bool, track_running_stats) = true;
  ANDON_ARG(bool, bias) = true;
};
using BatchNorm1dOptions = BatchNormOptions;
using BatchNorm2dOptions = BatchNormOptions;
using BatchNorm3dOptions = BatchNormOptions;

struct LayerNormOptions {
  LayerNormOptions(std::vector<int64_t> normalized_shape)
      : normalized_shape_(std::move(normalized_shape)) {}
  LayerNormOptions(std::initializer_list<int64_t> normalized_shape)
      : normalized_shape_(normalized_shape) {}
  ANDON_ARG(std::vector<int64_t>, normalized_shape);
  ANDON_ARG(double, eps) = 1e-5;
  ANDON_ARG(bool, elementwise_affine) = true;
  ANDON_ARG(bool, bias) = true;
};

struct DropoutOptions {
  DropoutOptions(double p = 0.5) : p_(p) {}
  ANDON_ARG(double, p);
  ANDON_ARG(bool, inplace) = false;
};
using Dropout2dOptions = DropoutOptions;

struct EmbeddingOptions {
  EmbeddingOptions(int64_t num_embeddings, int64_t embedding_dim)
      : num_embeddings_(num_embeddings), embedding_dim_(embedding_dim) {}
  ANDON_ARG(int64_t, num_embeddings);
  ANDON_ARG(int64_t, embedding_dim);
  ANDON_ARG(std::optional<int64_t>, padding_idx);
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  /// Refused if true.
  ANDON_ARG(bool, sparse) = false;
  /// A table to start from, instead of a random one.
  ANDON_ARG(Tensor, _weight);
};

struct EmbeddingFromPretrainedOptions {
  ANDON_ARG(bool, freeze) = true;
  ANDON_ARG(std::optional<int64_t>, padding_idx);
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  ANDON_ARG(bool, sparse) = false;
};

struct InPlaceOptions {
  InPlaceOptions(bool inplace = false) : inplace_(inplace) {}
  ANDON_ARG(bool, inplace);
};
using ReLUOptions = InPlaceOptions;
using ReLU6Options = InPlaceOptions;
using SELUOptions = InPlaceOptions;

struct ELUOptions {
  ANDON_ARG(double, alpha) = 1;
  ANDON_ARG(bool, inplace) = false;
};
using CELUOptions = ELUOptions;

struct LeakyReLUOptions {
  ANDON_ARG(double, negative_slope) = 1e-2;
  ANDON_ARG(bool, inplace) = false;
};

struct HardtanhOptions {
  ANDON_ARG(double, min_val) = -1;
  ANDON_ARG(double, max_val) = 1;
  ANDON_ARG(bool, inplace) = false;
};

struct ThresholdOptions {
  ThresholdOptions(double threshold, double value) : threshold_(threshold), value_(value) {}
  ANDON_ARG(double, threshold);
  ANDON_ARG(double, value);
  ANDON_ARG(bool, inplace) = false;
};

struct GELUOptions {
  /// "none" or "tanh".
  ANDON_ARG(std::string, approximate) = "none";
};

struct GLUOptions {
  GLUOptions(int64_t dim = -1) : dim_(dim) {}
  ANDON_ARG(int64_t, dim);
};

struct SoftplusOptions {
  ANDON_ARG(double, beta) = 1;
  ANDON_ARG(double, threshold) = 20;
};

struct HardshrinkOptions {
  HardshrinkOptions(double lambda = 0.5) : lambda_(lambda) {}
  ANDON_ARG(double, lambda);
};
using SoftshrinkOptions = HardshrinkOptions;

struct SoftmaxOptions {
  SoftmaxOptions(int64_t dim) : dim_(dim) {}
  ANDON_ARG(int64_t, dim);
  ANDON_ARG(std::optional<ScalarType>, dtype);
};
using LogSoftmaxOptions = SoftmaxOptions;
using SoftminOptions = SoftmaxOptions;

struct PReLUOptions {
  ANDON_ARG(int64_t, num_parameters) = 1;
  ANDON_ARG(double, init) = 0.25;
};

struct MSELossOptions {
  MSELossOptions(ReductionMode reduction = kMean) : reduction_(reduction) {}
  ANDON_ARG(ReductionMode, reduction);
};
using L1LossOptions = MSELossOptions;

struct SmoothL1LossOptions {
  SmoothL1LossOptions(ReductionMode reduction = kMean) : reduction_(reduction) {}
  ANDON_ARG(ReductionMode, reduction);
  ANDON_ARG(double, beta) = 1;
};

struct BCELossOptions {
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct BCEWithLogitsLossOptions {
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(ReductionMode, reduction) = kMean;
  ANDON_ARG(Tensor, pos_weight);
};

struct NLLLossOptions {
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(int64_t, ignore_index) = -100;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct CrossEntropyLossOptions {
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(int64_t, ignore_index) = -100;
  ANDON_ARG(ReductionMode, reduction) = kMean;
  ANDON_ARG(double, label_smoothing) = 0;
};

}  // namespace andon::nn
