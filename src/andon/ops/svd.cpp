// Singular values and their gradient. Every dtype is decomposed in float64.
#include "andon/kernels/svd.h"

#include <cmath>

#include "andon/generated/linalg_impl.h"
#include "andon/ops/composite.h"
#include "andon/ops/linalg_derivatives.h"

namespace andon {
namespace {

Tensor flipped(const Tensor& matrices) { return matrices.transpose(-2, -1); }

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
  const Tensor wide = in_dtype(matrices, kFloat64);
  const Tensor scale = wide.abs().amax({-2, -1}, /*keepdim=*/true);
  const Tensor rows = quotient_or_zero(wide, scale).contiguous();
  const Tensor left = with_vectors ? rows.new_empty(square) : Tensor();
  square.back() = 1;
  const Tensor unsorted = rows.new_empty(square);
  backend(rows).svd->decompose({rows.numel() / count / width, count, width, rows.data_ptr<double>(),
                                unsorted.data_ptr<double>(),
                                static_cast<double*>(data_or_null(left))});
  const auto [sorted, order] = unsorted.sort(-2, /*descending=*/true);
  const Tensor values = (sorted * scale).masked_fill_(~scale.isfinite(), NAN).squeeze(-1);
  if (!with_vectors) return {{}, in_dtype(values, dtype), {}};
  return {in_dtype(flipped(left.take_along_dim(order, -2)), dtype), in_dtype(values, dtype),
          in_dtype(flipped(rows.take_along_dim(order, -2)), dtype)};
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
