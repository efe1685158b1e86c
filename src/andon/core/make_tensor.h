// Making tensors below the level of ops: no kernel runs and no graph is recorded.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// A contiguous, uninitialised result. Unlike `empty`, it is never filled in deterministic mode.
ANDON_API Tensor allocate(const char* op, IntArrayRef sizes, ScalarType dtype, Device device);
ANDON_API Tensor allocate_strided(const char* op, IntArrayRef sizes, IntArrayRef strides,
                                  ScalarType dtype, Device device);
/// Uninitialised and dense, with the shape and device of `model` and its order of dims in memory.
ANDON_API Tensor allocate_like(const Tensor& model, ScalarType dtype);
inline Tensor allocate_like(const Tensor& model) { return allocate_like(model, model.dtype()); }

/// A tensor over existing storage. Throws unless every element lies inside it.
ANDON_API Tensor make_tensor(const char* op, Storage storage, ScalarType dtype, IntArrayRef sizes,
                             IntArrayRef strides, int64_t offset);

/// Another layout over the memory of `source`, sharing its write counter. The layout is trusted.
ANDON_API Tensor make_alias(const Tensor& source, IntArrayRef sizes, IntArrayRef strides,
                            int64_t offset);
inline Tensor make_alias(const Tensor& source) {
  return make_alias(source, source.sizes(), source.strides(), source.storage_offset());
}

/// A 0-dim CPU tensor that promotes as the Python number would.
ANDON_API Tensor wrap_number(Scalar value);

}  // namespace andon
