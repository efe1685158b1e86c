// The losses that ask for a margin between scores or distances.
#include "andon/core/promotion.h"
#include "andon/generated/arithmetic.h"
#include "andon/generated/loss_impl.h"
#include "andon/generated/similarity.h"
#include "andon/ops/lines.h"
#include "andon/ops/loss_reduction.h"
#include "andon/ops/operators.h"
#include "andon/ops/selection.h"
#include "andon/ops/similarity.h"

namespace andon {
namespace {

Tensor hinge(const Tensor& shortfall) { return shortfall.clamp_min(0); }

void check_same_rank(const char* op, const Tensor& a, const Tensor& b, const Tensor& c) {
  ANDON_CHECK(a.dim() == b.dim() && a.dim() == c.dim(),
              "{}: the three tensors must have as many dims each, got shapes {}, {} and {}", op,
              a.sizes(), b.sizes(), c.sizes());
}

/// Checked scores, as a matrix with a row per sample.
Tensor score_rows(const char* op, const Tensor& self, const Tensor& target) {
  check_floating(op, self);
  ANDON_CHECK(self.dim() <= 2 && (self.dim() == 0 || self.size(-1) > 0),
              "{}: the input must have shape [C] or [N, C] with at least one class, got {}", op,
              self.sizes());
  ANDON_CHECK(target.dtype() == kInt64, "{}: class indices must be int64, got {}", op,
              target.dtype());
  return self.dim() == 2 ? widened(self) : widened(self).reshape({1, -1});
}

}  // namespace

Tensor margin_ranking_loss_impl(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                double margin, int64_t reduction) {
  const char* op = "margin_ranking_loss";
  check_same_rank(op, input1, input2, target);
  return reduce_loss(op, hinge((input2 - input1) * target + margin), reduction);
}

Tensor hinge_embedding_loss_impl(const Tensor& self, const Tensor& target, double margin,
                                 int64_t reduction) {
  const char* op = "hinge_embedding_loss";
  check_floating(op, self);
  return reduce_loss(op, where(target == 1, 0, hinge(margin - self)) + where(target == -1, 0, self),
                     reduction);
}

Tensor cosine_embedding_loss_impl(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  double margin, int64_t reduction) {
  const char* op = "cosine_embedding_loss";
  ANDON_CHECK(target.dim() <= 1 && input1.dim() == target.dim() + 1 && input2.dim() == input1.dim(),
              "{}: inputs of shape [N, D] need a target of shape [N], and those of shape [D] a "
              "0-dim one, got {}, {} and {}",
              op, input1.sizes(), input2.sizes(), target.sizes());
  check_floating(op, input1);
  check_floating(op, input2);
  constexpr double kLeastSquare = 1e-12;
  const Tensor a = widened(input1);
  const Tensor b = widened(input2);
  const auto length = [&](const Tensor& x) { return (x.square().sum(-1) + kLeastSquare).sqrt(); };
  const Tensor cosine = (a * b).sum(-1) / (length(a) * length(b));
  const Tensor losses =
      where(target == 1, 1 - cosine, where(target == -1, hinge(cosine - margin), 0));
  return in_dtype(reduce_loss(op, losses, reduction),
                  promote_types(input1.dtype(), input2.dtype()));
}

Tensor triplet_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                    Distance distance, double margin, bool swap, int64_t reduction) {
  const char* op = "triplet_margin_loss";
  check_same_rank(op, anchor, positive, negative);
  const Tensor to_positive = distance(anchor, positive);
  Tensor to_negative = distance(anchor, negative);
  if (swap) to_negative = minimum(to_negative, distance(positive, negative));
  return reduce_loss(op, hinge(margin + to_positive - to_negative), reduction);
}

Tensor triplet_margin_loss_impl(const Tensor& anchor, const Tensor& positive,
                                const Tensor& negative, double margin, double p, double eps,
                                bool swap, int64_t reduction) {
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return pairwise_distance(a, b, p, eps);
  };
  return triplet_loss(anchor, positive, negative, distance, margin, swap, reduction);
}

Tensor multi_margin_loss_impl(const Tensor& self, const Tensor& target, Scalar p, Scalar margin,
                              const Tensor& weight, int64_t reduction) {
  const char* op = "multi_margin_loss";
  const bool squares = p.toDouble() == 2;
  ANDON_CHECK(squares || p.toDouble() == 1, "{}: p must be 1 or 2, got {}", op, p);
  const Tensor scores = score_rows(op, self, target);
  const int64_t classes = scores.size(1);
  ANDON_CHECK(target.dim() <= 1 && target.numel() == scores.size(0),
              "{}: an input of shape {} needs a target of shape [{}], got {}", op, self.sizes(),
              scores.size(0), target.sizes());
  ANDON_CHECK(!weight.defined() || (weight.dim() <= 1 && weight.numel() == classes),
              "{}: weight must have one value for each of the {} classes, got shape {}", op,
              classes, weight.sizes());
  check_same_dtype(op, "weight", weight, self);
  check_in_range({op, ErrorKind::Runtime}, target, classes);
  const Tensor own = target.reshape({scores.size(0), 1});
  const Tensor shortfalls = hinge(margin - scores.gather(1, own) + scores).scatter(1, own, 0);
  Tensor losses = (squares ? shortfalls.square() : shortfalls).mean(1);
  if (weight.defined()) losses = losses * weight.flatten().index_select(0, own.flatten());
  return in_dtype(reduce_loss(op, losses.view(target.sizes()), reduction), self.dtype());
}

Tensor multilabel_margin_loss_impl(const Tensor& self, const Tensor& target, int64_t reduction) {
  const char* op = "multilabel_margin_loss";
  const Tensor scores = score_rows(op, self, target);
  const int64_t classes = scores.size(1);
  ANDON_CHECK(target.sizes() == self.sizes(),
              "{}: the target must have the input's shape {}, got {}", op, self.sizes(),
              target.sizes());
  const Tensor lists = target.reshape(scores.sizes());
  const Tensor ends = lists == -1;
  check_in_range({op, ErrorKind::Runtime}, lists.masked_fill(ends, 0), classes);
  // Only the columns that some sample uses: the pairs below take memory for each.
  const Tensor is_listed = ends.cumsum(1) == 0;
  const int64_t longest = is_listed.any(0).sum().item().toLong();
  const Tensor counts = is_listed.narrow(1, 0, longest);
  const Tensor listed = lists.narrow(1, 0, longest).clamp_min(0);
  const Tensor is_other =
      lists.new_zeros(lists.sizes()).scatter_add_(1, listed, counts.to(kInt64)) == 0;
  const Tensor shortfalls =
      hinge((1 - scores.gather(1, listed)).unsqueeze(2) + scores.unsqueeze(1));
  const Tensor losses =
      where(counts.unsqueeze(2) & is_other.unsqueeze(1), shortfalls, 0).sum({1, 2}) / classes;
  return in_dtype(reduce_loss(op, self.dim() == 2 ? losses : losses.squeeze(0), reduction),
                  self.dtype());
}

}  // namespace andon
