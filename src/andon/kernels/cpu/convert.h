// Converting runs of elements between dtypes.
#pragma once

#include <cstdint>

#include "andon/core/dtype.h"

namespace andon::cpu {

/// Converts `count` elements. Strides count elements, and the source's may be 0.
using ConvertRow = void (*)(void* out, int64_t out_stride, const void* source,
                            int64_t source_stride, int64_t count);

/// The vectorised converter for a pair of dtypes, which may be equal.
ConvertRow convert_row(ScalarType to, ScalarType from);

}  // namespace andon::cpu
