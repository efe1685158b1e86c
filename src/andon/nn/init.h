// Fills a tensor with starting values, in place and outside the graph. With the same seed, each
// function draws what PyTorch's does. Each returns its tensor.
#pragma once

#include "andon/core/tensor.h"
#include "andon/nn/options.h"

namespace andon::nn::init {

using MaybeGenerator = const std::optional<Generator>&;

/// The scale that makes up for what `nonlinearity` does to the variance. `param` is the slope of
/// `kLeakyReLU`.
ANDON_API double calculate_gain(std::string_view nonlinearity, double param = 0.01);
/// How many inputs feed one output of a weight, and how many outputs one input feeds.
ANDON_API std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor);

ANDON_API Tensor constant_(const Tensor& tensor, Scalar value);
ANDON_API Tensor zeros_(const Tensor& tensor);
ANDON_API Tensor ones_(const Tensor& tensor);
/// The identity matrix.
ANDON_API Tensor eye_(const Tensor& matrix);
/// Convolution filters that pass their input channels through.
ANDON_API Tensor dirac_(const Tensor& tensor, int64_t groups = 1);

ANDON_API Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1,
                          MaybeGenerator generator = std::nullopt);
ANDON_API Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1,
                         MaybeGenerator generator = std::nullopt);
/// Normal values, redrawn until they lie in [low, high].
ANDON_API Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1,
                               double low = -2, double high = 2,
                               MaybeGenerator generator = std::nullopt);

/// Values of variance `gain² * 2 / (fan_in + fan_out)`.
ANDON_API Tensor xavier_uniform_(const Tensor& tensor, double gain = 1,
                                 MaybeGenerator generator = std::nullopt);
ANDON_API Tensor xavier_normal_(const Tensor& tensor, double gain = 1,
                                MaybeGenerator generator = std::nullopt);
/// Values of variance `calculate_gain(nonlinearity, a)² / fan`.
ANDON_API Tensor kaiming_uniform_(const Tensor& tensor, double a = 0,
                                  std::string_view mode = kFanIn,
                                  std::string_view nonlinearity = kLeakyReLU,
                                  MaybeGenerator generator = std::nullopt);
ANDON_API Tensor kaiming_normal_(const Tensor& tensor, double a = 0, std::string_view mode = kFanIn,
                                 std::string_view nonlinearity = kLeakyReLU,
                                 MaybeGenerator generator = std::nullopt);

/// A random matrix, the trailing dims flattened, with orthonormal rows or columns.
ANDON_API Tensor orthogonal_(const Tensor& tensor, double gain = 1,
                             MaybeGenerator generator = std::nullopt);
/// Normal values, with the fraction `sparsity` of each column set to 0.
ANDON_API Tensor sparse_(const Tensor& matrix, double sparsity, double std = 0.01,
                         MaybeGenerator generator = std::nullopt);

/// How linear and convolution layers start: both uniform within 1 / sqrt(fan_in) of 0. The bias may
/// be undefined.
ANDON_API void weight_and_bias_(const Tensor& weight, const Tensor& bias);

}  // namespace andon::nn::init
