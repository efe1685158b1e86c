// Allocating a tensor in the layout that a `memory_format` argument asks for.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// Uninitialised, with the shape of `model`. No format means `Preserve`.
Tensor allocate_as(const char* op, const Tensor& model, TensorOptions options,
                   std::optional<MemoryFormat> format);

/// In deterministic mode, fills with NaN or the largest integer, so that reading it shows.
Tensor poison_if_deterministic(Tensor tensor);

}  // namespace andon
