// A softmax over very many classes that spends little on the rare ones.
#pragma once

#include "andon/nn/modules/container.h"
#include "andon/nn/modules/layers.h"

namespace andon::nn {

struct AdaptiveLogSoftmaxWithLossOptions {
  AdaptiveLogSoftmaxWithLossOptions(int64_t in_features, int64_t n_classes,
                                    std::vector<int64_t> cutoffs)
      : in_features_(in_features), n_classes_(n_classes), cutoffs_(std::move(cutoffs)) {}
  ANDON_ARG(int64_t, in_features);
  ANDON_ARG(int64_t, n_classes);
  /// The first class of each cluster.
  ANDON_ARG(std::vector<int64_t>, cutoffs);
  /// Each cluster sees this many times fewer features than the one before.
  ANDON_ARG(double, div_value) = 4;
  ANDON_ARG(bool, head_bias) = false;
};

struct ASMoutput {
  /// The log-probability of each target.
  Tensor output;
  /// The negated mean of `output`, without its history.
  double loss;
};

/// `head` chooses among the first classes and the clusters, and `tail[i]` within cluster i. Number
/// the classes from the most frequent.
struct ANDON_API AdaptiveLogSoftmaxWithLossImpl : Cloneable<AdaptiveLogSoftmaxWithLossImpl> {
  AdaptiveLogSoftmaxWithLossImpl(int64_t in_features, int64_t n_classes,
                                 std::vector<int64_t> cutoffs);
  explicit AdaptiveLogSoftmaxWithLossImpl(AdaptiveLogSoftmaxWithLossOptions options);

  void reset() override;
  void reset_parameters();
  ASMoutput forward(const Tensor& input, const Tensor& target);
  /// That of every class.
  Tensor log_prob(const Tensor& input);
  /// The most probable class.
  Tensor predict(const Tensor& input);

  AdaptiveLogSoftmaxWithLossOptions options;
  /// Those of the options, then the number of classes.
  std::vector<int64_t> cutoffs;
  Linear head = nullptr;
  ModuleList tail = nullptr;

 private:
  Tensor scores(size_t part, const Tensor& input);
};
ANDON_MODULE(AdaptiveLogSoftmaxWithLoss);

/// The arithmetic, which Python's module shares. `cutoffs` ends in the number of classes.
namespace adaptive {

/// The logits of part 0, which is the head, or of cluster `part - 1`.
using Scores = FunctionRef<Tensor(size_t part, const Tensor& input)>;

/// Checks the settings, and gives the features that each cluster sees.
ANDON_API std::vector<int64_t> widths(int64_t in_features, IntArrayRef cutoffs, double div_value);
/// The log-probability of each target, and their negated mean.
ANDON_API std::tuple<Tensor, Tensor> loss(const Tensor& input, const Tensor& target,
                                          IntArrayRef cutoffs, Scores scores);
ANDON_API Tensor log_prob(const Tensor& input, IntArrayRef cutoffs, Scores scores);
ANDON_API Tensor predict(const Tensor& input, IntArrayRef cutoffs, Scores scores);

}  // namespace adaptive
}  // namespace andon::nn
