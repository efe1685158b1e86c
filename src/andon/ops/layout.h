// Allocating a tensor in the layout that a `memory_format` argument asks for.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// Uninitialised, with the shape of `model`. No format means `Preserve`.
Tensor allocate_as(const char* op, const Tensor& model, TensorOptions options,
                   std::optional<MemoryFormat> format);

/// The format that the strides resemble, gaps aside: that of an op's result for this input.
/// Where dims of size 1 leave it open, it is `Contiguous`.
MemoryFormat suggested_format(const Tensor& tensor);

/// Uninitialised, in any format but `Preserve`.
Tensor allocate_in(const char* op, IntArrayRef sizes, MemoryFormat format, ScalarType dtype,
                   Device device);

/// In deterministic mode, fills with NaN or the largest integer, so that reading it shows.
Tensor poison_if_deterministic(Tensor tensor);

}  // namespace andon
