// The settings of the layers that normalise, pool, compare or perturb features.
#pragma once

#include "andon/nn/layer_options.h"

namespace andon::nn {

struct GroupNormOptions {
  GroupNormOptions(int64_t num_groups, int64_t num_channels)
      : num_groups_(num_groups), num_channels_(num_channels) {}
  ANDON_ARG(int64_t, num_groups);
  ANDON_ARG(int64_t, num_channels);
  ANDON_ARG(double, eps) = 1e-5;
  ANDON_ARG(bool, affine) = true;
  ANDON_ARG(bool, bias) = true;
};

struct InstanceNormOptions {
  InstanceNormOptions(int64_t num_features) : num_features_(num_features) {}
  ANDON_ARG(int64_t, num_features);
  ANDON_ARG(double, eps) = 1e-5;
  ANDON_ARG(double, momentum) = 0.1;
  ANDON_ARG(bool, affine) = false;
  ANDON_ARG(bool, track_running_stats) = false;
  ANDON_ARG(bool, bias) = true;
};
using InstanceNorm1dOptions = InstanceNormOptions;
using InstanceNorm2dOptions = InstanceNormOptions;
using InstanceNorm3dOptions = InstanceNormOptions;

struct RMSNormOptions {
  RMSNormOptions(std::vector<int64_t> normalized_shape)
      : normalized_shape_(std::move(normalized_shape)) {}
  RMSNormOptions(std::initializer_list<int64_t> normalized_shape)
      : normalized_shape_(normalized_shape) {}
  ANDON_ARG(std::vector<int64_t>, normalized_shape);
  /// Without one, the precision of the dtype that the norm is computed in.
  ANDON_ARG(std::optional<double>, eps);
  ANDON_ARG(bool, elementwise_affine) = true;
};

struct LocalResponseNormOptions {
  LocalResponseNormOptions(int64_t size) : size_(size) {}
  ANDON_ARG(int64_t, size);
  ANDON_ARG(double, alpha) = 1e-4;
  ANDON_ARG(double, beta) = 0.75;
  ANDON_ARG(double, k) = 1;
};

/// `kSum`, `kMean` or `kMax`.
using EmbeddingBagMode = ReductionMode;

struct EmbeddingBagOptions {
  EmbeddingBagOptions(int64_t num_embeddings, int64_t embedding_dim)
      : num_embeddings_(num_embeddings), embedding_dim_(embedding_dim) {}
  ANDON_ARG(int64_t, num_embeddings);
  ANDON_ARG(int64_t, embedding_dim);
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  ANDON_ARG(EmbeddingBagMode, mode) = kMean;
  /// Refused if true.
  ANDON_ARG(bool, sparse) = false;
  /// A table to start from, instead of a random one.
  ANDON_ARG(Tensor, _weight);
  ANDON_ARG(bool, include_last_offset) = false;
  ANDON_ARG(std::optional<int64_t>, padding_idx);
};

struct EmbeddingBagFromPretrainedOptions {
  ANDON_ARG(bool, freeze) = true;
  ANDON_ARG(std::optional<double>, max_norm);
  ANDON_ARG(double, norm_type) = 2;
  ANDON_ARG(bool, scale_grad_by_freq) = false;
  ANDON_ARG(EmbeddingBagMode, mode) = kMean;
  ANDON_ARG(bool, sparse) = false;
  ANDON_ARG(bool, include_last_offset) = false;
  ANDON_ARG(std::optional<int64_t>, padding_idx);
};

struct BilinearOptions {
  BilinearOptions(int64_t in1_features, int64_t in2_features, int64_t out_features)
      : in1_features_(in1_features), in2_features_(in2_features), out_features_(out_features) {}
  ANDON_ARG(int64_t, in1_features);
  ANDON_ARG(int64_t, in2_features);
  ANDON_ARG(int64_t, out_features);
  ANDON_ARG(bool, bias) = true;
};

struct CosineSimilarityOptions {
  ANDON_ARG(int64_t, dim) = 1;
  ANDON_ARG(double, eps) = 1e-8;
};

struct PairwiseDistanceOptions {
  ANDON_ARG(double, p) = 2;
  ANDON_ARG(double, eps) = 1e-6;
  ANDON_ARG(bool, keepdim) = false;
};

struct RReLUOptions {
  ANDON_ARG(double, lower) = 1.0 / 8;
  ANDON_ARG(double, upper) = 1.0 / 3;
  ANDON_ARG(bool, inplace) = false;
};

using Dropout1dOptions = DropoutOptions;
using Dropout3dOptions = DropoutOptions;
using AlphaDropoutOptions = DropoutOptions;
using FeatureAlphaDropoutOptions = DropoutOptions;

struct SpectralNormOptions {
  ANDON_ARG(int64_t, n_power_iterations) = 1;
  ANDON_ARG(double, eps) = 1e-12;
  /// The dim of the weight that counts the outputs: by default 0, or 1 in a transposed convolution.
  ANDON_ARG(std::optional<int64_t>, dim);
};

}  // namespace andon::nn
