#include "andon/ops/similarity.h"

#include <algorithm>
#include <vector>

#include "andon/core/promotion.h"
#include "andon/generated/join.h"
#include "andon/generated/matmul.h"
#include "andon/generated/reduce.h"
#include "andon/generated/similarity_impl.h"
#include "andon/ops/lines.h"
#include "andon/ops/operators.h"

namespace andon {

Tensor raised_to(const Tensor& values, double floor) {
  Tensor raised = values.clone();
  raised.detach().clamp_min_(floor);
  return raised;
}

Tensor bilinear_impl(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                     const Tensor& bias) {
  const auto batch_of = [](const Tensor& x) { return x.sizes().slice(0, x.sizes().size() - 1); };
  ANDON_CHECK(input1.dim() > 0 && input2.dim() > 0 && batch_of(input1) == batch_of(input2),
              "bilinear: the inputs must agree in all but their last dim, got shapes {} and {}",
              input1.sizes(), input2.sizes());
  const int64_t first = input1.size(-1);
  const int64_t second = input2.size(-1);
  ANDON_CHECK(weight.dim() == 3 && weight.size(1) == first && weight.size(2) == second,
              "bilinear: the weight must have shape [out_features, {}, {}], got {}", first, second,
              weight.sizes());
  const int64_t outputs = weight.size(0);
  ANDON_CHECK(!bias.defined() || bias.sizes() == IntArrayRef(outputs),
              "bilinear: the bias must have shape [{}], got {}", outputs, bias.sizes());
  check_same_dtype("bilinear", "input2", input2, input1);
  // One matrix product either way. The order with the smaller intermediate wins.
  if (second <= outputs) {
    return linear((input1.unsqueeze(-1) * input2.unsqueeze(-2)).flatten(-2), weight.flatten(1),
                  bias);
  }
  const Tensor mapped = linear(input2, weight.flatten(0, 1)).unflatten(-1, {outputs, first});
  Tensor out = (mapped * input1.unsqueeze(-2)).sum(-1, /*keepdim=*/false, mapped.dtype());
  return bias.defined() ? out.add_(bias) : out;
}

Tensor cosine_similarity_impl(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const char* op = "cosine_similarity";
  const ScalarType dtype = Promotion().add(x1).add(x2).result();
  ANDON_CHECK(is_floating(dtype), "{}: one input must be floating, got {} and {}", op, x1.dtype(),
              x2.dtype());
  ANDON_CHECK(eps >= 0, "{}: eps must not be negative, got {}", op, eps);
  const Shape sizes = broadcast_shapes(op, x1.sizes(), x2.sizes());
  const int64_t along = wrap_dim(op, dim, static_cast<int64_t>(sizes.size()));
  // Each side is scaled before it meets the other: a product of norms could overflow. It is
  // expanded along `dim` only, so that a vector compared with many is scaled once.
  const auto direction = [&](const Tensor& x) {
    Shape own(sizes.size(), 1);
    std::copy_backward(x.sizes().begin(), x.sizes().end(), own.end());
    if (!own.empty()) own[along] = sizes[along];
    const Tensor vectors = in_dtype(x, compute_dtype(dtype)).expand(own);
    return vectors / raised_to(linalg_vector_norm(vectors, 2, along, /*keepdim=*/true), eps);
  };
  return in_dtype((direction(x1) * direction(x2)).sum(along), dtype);
}

Tensor pairwise_distance_impl(const Tensor& x1, const Tensor& x2, double p, double eps,
                              bool keepdim) {
  return linalg_vector_norm(x1 - x2 + eps, p, -1, keepdim);
}

Tensor pdist_impl(const Tensor& self, double p) {
  ANDON_CHECK(self.dim() == 2 && self.is_floating_point(),
              "pdist: the input must be a floating matrix, got {} of shape {}", self.dtype(),
              self.sizes());
  ANDON_CHECK(p >= 0, "pdist: p must not be negative, got {}", p);
  const int64_t rows = self.size(0);
  const int64_t pairs = checked_numel("pdist", {rows, std::max<int64_t>(rows - 1, 0)}) / 2;
  if (pairs == 0 || self.size(1) == 0) return self.flatten().narrow(0, 0, 0).sum().repeat({pairs});
  // A row at a time, so that without gradients the differences never all exist at once.
  const Tensor x = widened(self);
  const std::vector<Tensor> points = x.unbind(0);
  std::vector<Tensor> distances;
  for (int64_t i = 1; i < rows; ++i)
    distances.push_back(linalg_vector_norm(points[i - 1] - x.narrow(0, i, rows - i), p, 1));
  return in_dtype(cat(distances), self.dtype());
}

}  // namespace andon
