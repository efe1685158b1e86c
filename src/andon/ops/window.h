// What convolution and pooling share: options for each spatial dim.
#pragma once

#include "andon/core/make_tensor.h"

namespace andon {

/// Sizes, strides, paddings and dilations are at most this, so that no product of two overflows.
constexpr int64_t kMaxWindowOption = INT32_MAX;

/// One value of at least `least` for each of `dims` dims. A single value serves them all.
inline Shape per_dim(const char* op, const char* name, IntArrayRef values, size_t dims,
                     int64_t least) {
  ANDON_CHECK(values.size() == 1 || values.size() == dims,
              "{}: {} must be one number or one for each of {} dims, got {}", op, name, dims,
              values);
  for (const int64_t value : values) {
    ANDON_CHECK(value >= least && value <= kMaxWindowOption, "{}: {} must be in [{}, {}], got {}",
                op, name, least, kMaxWindowOption, values);
  }
  return values.size() == dims ? Shape(values) : Shape(dims, values[0]);
}

}  // namespace andon
