// Products and windows have kernels for float32, float64 and int64; other dtypes pass through
// those.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

constexpr ScalarType widened(ScalarType dtype) {
  return is_integer(dtype) ? kInt64 : compute_dtype(dtype);
}

/// `tensor` may be undefined.
inline Tensor widened(const Tensor& tensor) {
  if (!tensor.defined() || widened(tensor.dtype()) == tensor.dtype()) return tensor;
  return tensor.to(widened(tensor.dtype()));
}

inline Tensor narrowed(Tensor result, ScalarType dtype) {
  return result.dtype() == dtype ? std::move(result) : result.to(dtype);
}

/// `NotImplementedError` unless the dtype is a real number's.
inline void check_real_number(const char* op, const Tensor& tensor) {
  if (!tensor.is_floating_point() && !is_integer(tensor.dtype())) fail_dtype(op, tensor.dtype());
}

}  // namespace andon
