// Resizing and padding are sparse matrices, one along each spatial dim; their gradients are the
// transposes. This builds such maps and applies them.
#pragma once

#include "andon/core/function_ref.h"
#include "andon/core/tensor.h"
#include "andon/kernels/resample.h"

namespace andon {

/// Result `i` is a copy of position `source_of(i)`, which must be below `size`.
AxisMap picking(int64_t size, int64_t out_size, FunctionRef<int64_t(int64_t)> source_of);

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, LinearAa, CubicAa, LanczosAa };

/// Resizes by `scale` if there is one, else by the ratio of the sizes. Positions and weights have
/// the precision in which `dtype` is computed.
AxisMap resizing(Filter filter, int64_t size, int64_t out_size, bool align_corners,
                 std::optional<double> scale, ScalarType dtype);

enum class Applies : uint8_t { Picking, Mixing, Transposed };

/// Gives the last dims of `input` these `sizes`. `map_of(d)` is the map along the `d`th of them,
/// and is not called for an empty result. A channels-last `format` needs the matching rank.
Tensor apply_maps(const char* op, Applies how, const Tensor& input, IntArrayRef sizes,
                  MemoryFormat format, FunctionRef<AxisMap(size_t)> map_of);

}  // namespace andon
