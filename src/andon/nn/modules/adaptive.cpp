#include "andon/nn/modules/adaptive.h"

#include <algorithm>
#include <functional>

#include "andon/generated/join.h"
#include "andon/ops/operators.h"
#include "andon/ops/selection.h"

namespace andon::nn {
namespace adaptive {
namespace {

constexpr const char* kName = "AdaptiveLogSoftmaxWithLoss";

void check_cutoffs(IntArrayRef cutoffs) {
  const bool rises =
      std::adjacent_find(cutoffs.begin(), cutoffs.end(), std::greater_equal()) == cutoffs.end();
  ANDON_CHECK_VALUE(
      cutoffs.size() > 1 && cutoffs[0] > 0 && rises,
      "{}: one or more cutoffs, and then n_classes, must be positive and increase, got {}", kName,
      cutoffs);
}

/// The head's log-probabilities, whose column `cutoffs[0] + i` is that of cluster i.
Tensor head_of(const Tensor& input, IntArrayRef cutoffs, Scores scores) {
  check_cutoffs(cutoffs);
  ANDON_CHECK_INDEX(input.dim() == 2, "{}: the input must have shape [N, in_features], got {}",
                    kName, input.sizes());
  return scores(0, input).log_softmax(1);
}

Tensor with_clusters(const Tensor& head, const Tensor& input, IntArrayRef cutoffs, Scores scores) {
  std::vector<Tensor> parts = {head.narrow(1, 0, cutoffs[0])};
  for (size_t part = 1; part < cutoffs.size(); ++part) {
    const int64_t column = cutoffs[0] + static_cast<int64_t>(part) - 1;
    parts.push_back(head.narrow(1, column, 1) + scores(part, input).log_softmax(1));
  }
  return cat(parts, 1);
}

Tensor picked(const Tensor& log_probs, const Tensor& columns) {
  return log_probs.gather(1, columns.unsqueeze(1)).squeeze(1);
}

}  // namespace

std::vector<int64_t> widths(int64_t in_features, IntArrayRef cutoffs, double div_value) {
  check_cutoffs(cutoffs);
  std::vector<int64_t> found;
  double divisor = 1;
  for (size_t part = 1; part < cutoffs.size(); ++part) {
    divisor *= div_value;
    const double width = static_cast<double>(in_features) / divisor;
    ANDON_CHECK_VALUE(width >= 0 && width < 0x1p62,
                      "{}: in_features and div_value must give each cluster a width, got {} and {}",
                      kName, in_features, div_value);
    found.push_back(static_cast<int64_t>(width));
  }
  return found;
}

std::tuple<Tensor, Tensor> loss(const Tensor& input, const Tensor& target, IntArrayRef cutoffs,
                                Scores scores) {
  ANDON_CHECK(target.dim() <= 1 && input.dim() == target.dim() + 1 &&
                  (target.dim() == 0 || target.size(0) == input.size(0)),
              "{}: an input of shape [N, in_features] needs a target of shape [N], and a vector a "
              "0-dim one, got {} and {}",
              kName, input.sizes(), target.sizes());
  check_index_dtype(kName, target);
  const Tensor rows = target.dim() == 0 ? input.unsqueeze(0) : input;
  const Tensor classes = target.flatten().to(kInt64);
  const Tensor head = head_of(rows, cutoffs, scores);
  check_in_range({kName, ErrorKind::Runtime}, classes, cutoffs.back());
  const Tensor columns = classes.clone();
  Tensor output = head.new_zeros(classes.sizes());
  for (size_t part = 1; part < cutoffs.size(); ++part) {
    const int64_t first = cutoffs[part - 1];
    const Tensor members = ((classes >= first) & (classes < cutoffs[part])).nonzero().flatten();
    if (members.numel() == 0) continue;
    columns.index_fill_(0, members, cutoffs[0] + static_cast<int64_t>(part) - 1);
    const Tensor within = scores(part, rows.index_select(0, members)).log_softmax(1);
    output =
        output.index_copy(0, members, picked(within, classes.index_select(0, members) - first));
  }
  output = output + picked(head, columns);
  return {output.view(target.sizes()), -output.mean()};
}

Tensor log_prob(const Tensor& input, IntArrayRef cutoffs, Scores scores) {
  return with_clusters(head_of(input, cutoffs, scores), input, cutoffs, scores);
}

Tensor predict(const Tensor& input, IntArrayRef cutoffs, Scores scores) {
  const Tensor head = head_of(input, cutoffs, scores);
  Tensor best = head.argmax(1);
  // No class is more probable than its cluster, so the clusters matter only where one leads.
  const Tensor open = (best >= cutoffs[0]).nonzero().flatten();
  if (open.numel() == 0) return best;
  const Tensor all =
      with_clusters(head.index_select(0, open), input.index_select(0, open), cutoffs, scores);
  return best.index_copy_(0, open, all.argmax(1));
}

}  // namespace adaptive

AdaptiveLogSoftmaxWithLossImpl::AdaptiveLogSoftmaxWithLossImpl(int64_t in_features,
                                                               int64_t n_classes,
                                                               std::vector<int64_t> cutoffs)
    : AdaptiveLogSoftmaxWithLossImpl(
          AdaptiveLogSoftmaxWithLossOptions(in_features, n_classes, std::move(cutoffs))) {}

AdaptiveLogSoftmaxWithLossImpl::AdaptiveLogSoftmaxWithLossImpl(
    AdaptiveLogSoftmaxWithLossOptions options)
    : options(std::move(options)) {
  AdaptiveLogSoftmaxWithLossImpl::reset();
}

void AdaptiveLogSoftmaxWithLossImpl::reset() {
  const int64_t features = options.in_features();
  cutoffs = options.cutoffs();
  cutoffs.push_back(options.n_classes());
  const std::vector<int64_t> widths = adaptive::widths(features, cutoffs, options.div_value());
  const int64_t choices = cutoffs[0] + static_cast<int64_t>(widths.size());
  head =
      register_module("head", Linear(LinearOptions(features, choices).bias(options.head_bias())));
  tail = register_module("tail", ModuleList());
  for (size_t i = 0; i < widths.size(); ++i) {
    tail->push_back(
        Sequential{Linear(LinearOptions(features, widths[i]).bias(false)),
                   Linear(LinearOptions(widths[i], cutoffs[i + 1] - cutoffs[i]).bias(false))});
  }
}

void AdaptiveLogSoftmaxWithLossImpl::reset_parameters() {
  apply([](Module& module) {
    if (auto* linear = module.as<Linear>()) linear->reset_parameters();
  });
}

Tensor AdaptiveLogSoftmaxWithLossImpl::scores(size_t part, const Tensor& input) {
  return part == 0 ? head(input) : Sequential(tail->ptr<SequentialImpl>(part - 1))(input);
}

ASMoutput AdaptiveLogSoftmaxWithLossImpl::forward(const Tensor& input, const Tensor& target) {
  const auto [output, loss] = adaptive::loss(
      input, target, cutoffs, [&](size_t part, const Tensor& x) { return scores(part, x); });
  return {output, loss.item<double>()};
}

Tensor AdaptiveLogSoftmaxWithLossImpl::log_prob(const Tensor& input) {
  return adaptive::log_prob(input, cutoffs,
                            [&](size_t part, const Tensor& x) { return scores(part, x); });
}

Tensor AdaptiveLogSoftmaxWithLossImpl::predict(const Tensor& input) {
  return adaptive::predict(input, cutoffs,
                           [&](size_t part, const Tensor& x) { return scores(part, x); });
}

}  // namespace andon::nn
