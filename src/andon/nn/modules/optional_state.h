// Parameters and buffers that a layer's options may leave out.
#pragma once

#include "andon/generated/creation.h"
#include "andon/nn/init.h"

namespace andon::nn {

inline Tensor empty_if(bool is_wanted, IntArrayRef sizes, TensorOptions options = {}) {
  return is_wanted ? empty(sizes, options) : Tensor();
}

inline void fill_if_defined(const Tensor& tensor, Scalar value) {
  if (tensor.defined()) init::constant_(tensor, value);
}

}  // namespace andon::nn
