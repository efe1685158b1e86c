// What ops that are made of other ops share.
#pragma once

#include "andon/ops/lines.h"
#include "andon/ops/operators.h"

namespace andon {

/// The dtype of a result that is not whole in general.
inline ScalarType floating_dtype(ScalarType dtype) {
  return is_differentiable(dtype) ? dtype : get_default_dtype();
}

/// Where PyTorch raises a `RuntimeError`, and not the `NotImplementedError` of `check_floating`.
inline void check_real_valued(const char* op, ScalarType dtype) {
  ANDON_CHECK(is_floating(dtype), "{}: the dtype must be floating, got {}; convert with float()",
              op, dtype);
}

inline void check_not_bool(const char* op, ScalarType dtype) {
  ANDON_CHECK_IMPLEMENTED(dtype != kBool, "{}: the dtype must not be bool; convert with int()", op);
}

inline void check_min_dims(const char* op, const Tensor& self, int64_t dims) {
  ANDON_CHECK(self.dim() >= dims, "{}: the input needs {} or more dims, got shape {}", op, dims,
              self.sizes());
}

/// A 0-dim tensor as a vector of one, and any other as it is.
inline Tensor with_a_dim(const Tensor& self) { return self.dim() == 0 ? self.unsqueeze(0) : self; }

/// `a / b`, but 0 where `b` is, with finite derivatives there.
inline Tensor quotient_or_zero(const Tensor& a, const Tensor& b) {
  const Tensor is_zero = b == 0;
  return (a / b.masked_fill(is_zero, 1)).masked_fill_(is_zero, 0);
}

}  // namespace andon
