// The settings of the less common losses. layer_options.h has the rest.
#pragma once

#include <functional>

#include "andon/nn/layer_options.h"

namespace andon::nn {

using SoftMarginLossOptions = MSELossOptions;
using MultiLabelMarginLossOptions = MSELossOptions;
using MultiLabelSoftMarginLossOptions = BCELossOptions;

struct HuberLossOptions {
  HuberLossOptions(ReductionMode reduction = kMean) : reduction_(reduction) {}
  ANDON_ARG(ReductionMode, reduction);
  ANDON_ARG(double, delta) = 1;
};

struct KLDivLossOptions {
  KLDivLossOptions(ReductionMode reduction = kMean) : reduction_(reduction) {}
  /// `kBatchMean` gives the mean divergence of the samples, and `kMean` that of the elements.
  ANDON_ARG(ReductionMode, reduction);
  ANDON_ARG(bool, log_target) = false;
};

struct PoissonNLLLossOptions {
  ANDON_ARG(bool, log_input) = true;
  ANDON_ARG(bool, full) = false;
  ANDON_ARG(double, eps) = 1e-8;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct GaussianNLLLossOptions {
  ANDON_ARG(bool, full) = false;
  ANDON_ARG(double, eps) = 1e-6;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct MarginRankingLossOptions {
  ANDON_ARG(double, margin) = 0;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};
using CosineEmbeddingLossOptions = MarginRankingLossOptions;

struct HingeEmbeddingLossOptions {
  ANDON_ARG(double, margin) = 1;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct MultiMarginLossOptions {
  /// 1 or 2.
  ANDON_ARG(int64_t, p) = 1;
  ANDON_ARG(double, margin) = 1;
  ANDON_ARG(Tensor, weight);
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct TripletMarginLossOptions {
  ANDON_ARG(double, margin) = 1;
  ANDON_ARG(double, p) = 2;
  ANDON_ARG(double, eps) = 1e-6;
  ANDON_ARG(bool, swap) = false;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct TripletMarginWithDistanceLossOptions {
  using distance_function_t = std::function<Tensor(const Tensor&, const Tensor&)>;
  /// `pairwise_distance`, if there is none.
  ANDON_ARG(std::optional<distance_function_t>, distance_function);
  ANDON_ARG(double, margin) = 1;
  ANDON_ARG(bool, swap) = false;
  ANDON_ARG(ReductionMode, reduction) = kMean;
};

struct CTCLossOptions {
  ANDON_ARG(int64_t, blank) = 0;
  ANDON_ARG(ReductionMode, reduction) = kMean;
  /// Gives a target that its frames cannot hold a loss and a gradient of 0.
  ANDON_ARG(bool, zero_infinity) = false;
};

}  // namespace andon::nn
