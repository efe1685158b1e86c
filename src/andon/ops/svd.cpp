// Singular values by one-sided Jacobi rotations: pairs of rows are turned until all are orthogonal,
// and their lengths are then the values. It is made of ops, in float64, and so has their bits.
#include <cmath>
#include <limits>

#include "andon/generated/creation.h"
#include "andon/generated/join.h"
#include "andon/generated/linalg_impl.h"
#include "andon/generated/reduce.h"
#include "andon/ops/composite.h"
#include "andon/ops/linalg_derivatives.h"

namespace andon {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Convergence is quadratic, and takes about ten.
constexpr int kMaxSweeps = 60;

Tensor flipped(const Tensor& matrices) { return matrices.transpose(-2, -1); }

/// Makes each row of `upper` orthogonal to that of `lower`, going by their first `width` elements.
/// Returns whether any was turned. A pair that is done is left exactly as it is, so that a matrix
/// does not depend on how long the others in its batch take.
bool turn_pairs(Tensor& upper, Tensor& lower, int64_t width) {
  const Tensor a = upper.narrow(-1, 0, width);
  const Tensor b = lower.narrow(-1, 0, width);
  const Tensor length_a = linalg_vector_norm(a, 2, -1, /*keepdim=*/true);
  const Tensor length_b = linalg_vector_norm(b, 2, -1, /*keepdim=*/true);
  const Tensor overlap = (a * b).sum(-1, /*keepdim=*/true);
  // The floor stops rows of rounding noise, which a singular matrix has, from shrinking for ever.
  const Tensor allowed = (length_a * length_b).clamp_min_(kEpsilon * kEpsilon * kEpsilon) *
                         (kEpsilon * std::sqrt(static_cast<double>(width)));
  const Tensor is_open = overlap.abs() > allowed;
  if (!is_open.any().item<bool>()) return false;
  const Tensor cotangent = (length_b - length_a) * (length_b + length_a) / (2 * overlap);
  const Tensor root = (cotangent.square() + 1).sqrt_().copysign_(cotangent);
  const Tensor tangent = (cotangent + root).reciprocal_().masked_fill_(~is_open, 0);
  const Tensor cosine = (tangent.square() + 1).rsqrt_();
  const Tensor sine = cosine * tangent;
  const Tensor turned = (upper * cosine).addcmul_(lower, sine, -1);
  lower = (lower * cosine).addcmul_(upper, sine);
  upper = turned;
  return true;
}

/// The rows, made orthogonal in their first `width` elements, and in some order. An odd count gains
/// a row of zeros, which is last.
Tensor orthogonalized(const Tensor& rows, int64_t width) {
  const int64_t half = (rows.size(-2) + 1) / 2;
  const Tensor even = constant_pad_nd(rows, {0, 0, 0, rows.size(-2) % 2});
  Tensor upper = even.narrow(-2, 0, half);
  Tensor lower = even.narrow(-2, half, half);
  bool turned = true;
  for (int sweep = 0; turned && sweep < kMaxSweeps; ++sweep) {
    turned = false;
    // A round-robin tournament: the first row stays, and the others go once around a ring.
    for (int64_t round = 1; round < 2 * half; ++round) {
      turned |= turn_pairs(upper, lower, width);
      if (half == 1) continue;
      const Tensor next =
          cat({upper.slice(-2, 0, 1), lower.slice(-2, 0, 1), upper.slice(-2, 1, -1)}, -2);
      lower = cat({lower.slice(-2, 1), upper.slice(-2, -1)}, -2);
      upper = next;
    }
  }
  return cat({upper, lower}, -2).narrow(-2, 0, rows.size(-2));
}

struct Decomposition {
  Tensor left;
  Tensor values;
  Tensor right;
};

Decomposition decompose(const Tensor& matrices, bool with_vectors) {
  const char* op = "linalg.svdvals";
  check_min_dims(op, matrices, 2);
  const ScalarType dtype = matrices.dtype();
  check_real_valued(op, dtype);
  if (is_half(dtype)) fail_dtype(op, dtype);
  if (matrices.size(-2) > matrices.size(-1)) {
    const Decomposition parts = decompose(flipped(matrices), with_vectors);
    return {parts.right, parts.values, parts.left};
  }
  const int64_t count = matrices.size(-2);
  const int64_t width = matrices.size(-1);
  Shape square = matrices.sizes();
  square.back() = count;
  if (matrices.numel() == 0) {
    return {matrices.new_empty(square), matrices.sum(-1),
            matrices.new_empty(flipped(matrices).sizes())};
  }

  // With the largest element at 1, no square overflows. Infinity and NaN make the values NaN.
  Tensor rows = in_dtype(matrices, kFloat64);
  const Tensor scale = rows.abs().amax({-2, -1}, /*keepdim=*/true);
  rows = quotient_or_zero(rows, scale);
  // An identity beside the rows records the rotations.
  if (with_vectors) rows = cat({rows, eye(count, rows.options()).expand(square)}, -1);
  rows = orthogonalized(rows, width);
  const auto [lengths, order] =
      linalg_vector_norm(rows.narrow(-1, 0, width), 2, -1, true).sort(-2, /*descending=*/true);
  const Tensor values = (lengths * scale).masked_fill_(~scale.isfinite(), NAN).squeeze(-1);
  if (!with_vectors) return {{}, in_dtype(values, dtype), {}};
  rows = rows.take_along_dim(order, -2);
  return {in_dtype(flipped(rows.narrow(-1, width, count)), dtype), in_dtype(values, dtype),
          in_dtype(flipped(quotient_or_zero(rows.narrow(-1, 0, width), lengths)), dtype)};
}

/// What the gradient of `own`, one side's vectors, adds to that of `own @ diag(values) @ other.mT`.
Tensor through_vectors(const Tensor& grad, const Tensor& own, const Tensor& values,
                       const Tensor& other) {
  const Tensor row = values.unsqueeze(-2);
  const Tensor squares = row.square();
  const Tensor along = flipped(own).matmul(grad);
  const Tensor turning = quotient_or_zero(along - flipped(along), squares - flipped(squares)) * row;
  const Tensor across = quotient_or_zero(grad - own.matmul(along), row);
  return (own.matmul(turning) + across).matmul(flipped(other));
}

}  // namespace

Tensor linalg_svdvals_impl(const Tensor& A, std::optional<std::string_view> driver) {
  ANDON_CHECK(!driver, "linalg.svdvals: driver chooses among CUDA's methods, got '{}' on {}",
              *driver, A.device());
  return is_recorded(A) ? std::get<1>(_thin_svd(A)) : decompose(A, false).values;
}

std::tuple<Tensor, Tensor, Tensor> thin_svd_impl(const Tensor& self) {
  const Decomposition parts = decompose(self, true);
  return {parts.left, parts.values, parts.right};
}

Tensor thin_svd_backward(TensorList grads, const Tensor& left, const Tensor& values,
                         const Tensor& right) {
  Tensor total;
  const auto add = [&](const Tensor& part) { total = total.defined() ? total + part : part; };
  if (grads[0].defined()) add(through_vectors(grads[0], left, values, right));
  if (grads[1].defined()) add((left * grads[1].unsqueeze(-2)).matmul(flipped(right)));
  if (grads[2].defined()) add(flipped(through_vectors(grads[2], right, values, left)));
  return total;
}

}  // namespace andon
