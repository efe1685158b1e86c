// The few ops that the engine needs, supplied by the layer above it.
#pragma once

#include "andon/autograd/saved_tensor.h"

namespace andon::autograd {

struct EngineOps {
  Tensor (*add)(const Tensor& a, const Tensor& b);
  void (*add_in_place)(const Tensor& self, const Tensor& other);
  void (*copy_in_place)(const Tensor& self, const Tensor& source);
  Tensor (*clone)(const Tensor& self);
  Tensor (*full)(IntArrayRef sizes, Scalar value, ScalarType dtype, Device device);
  /// Sums over broadcast dims, then casts.
  Tensor (*conform)(const Tensor& grad, IntArrayRef sizes, ScalarType dtype);
  Tensor (*as_strided)(const Tensor& self, IntArrayRef sizes, IntArrayRef strides, int64_t offset);
  /// The gradient of `base`, given that of a view into the same storage.
  Tensor (*view_backward)(const Tensor& grad, const TensorFacts& base, const TensorFacts& view);
  bool (*has_nan)(const Tensor& self);
};

/// Defined in ops/engine_ops.cpp.
extern const EngineOps kEngineOps;

}  // namespace andon::autograd
