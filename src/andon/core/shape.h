// Sizes, strides and dims.
#pragma once

#include <cstdint>
#include <iosfwd>

#include "andon/core/array_ref.h"
#include "andon/core/error.h"
#include "andon/core/small_vector.h"

namespace andon {

/// Sizes or strides. Strides count elements and are never negative.
using Shape = SmallVector<int64_t, 5>;

/// A set of dims fits in one word.
constexpr int64_t kMaxDims = 64;

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// Turns a possibly negative `dim` into an index. A 0-dim tensor accepts 0 and -1.
inline int64_t wrap_dim(const char* op, int64_t dim, int64_t ndim) {
  const int64_t range = ndim > 0 ? ndim : 1;
  ANDON_CHECK_INDEX(dim >= -range && dim < range, "{}: dim must be in [{}, {}], got {}", op, -range,
                    range - 1, dim);
  return dim < 0 ? dim + range : dim;
}

/// Bit `d` is set for each dim `d` listed. A dim that appears twice is an error.
ANDON_API uint64_t dim_mask(const char* op, IntArrayRef dims, int64_t ndim);

/// These store the result and return false, or return true if it does not fit in int64.
ANDON_API bool multiply_overflows(int64_t a, int64_t b, int64_t& product);
ANDON_API bool add_overflows(int64_t a, int64_t b, int64_t& sum);

/// The element count. Negative sizes, overflow and more than `kMaxDims` dims are errors.
ANDON_API int64_t checked_numel(const char* op, IntArrayRef sizes);

/// Elements from the first to the last that the layout reaches; 0 if it is empty.
ANDON_API int64_t checked_extent(const char* op, IntArrayRef sizes, IntArrayRef strides);

ANDON_API Shape contiguous_strides(IntArrayRef sizes);
/// Strides for any format but `Preserve`.
ANDON_API Shape strides_for(const char* op, IntArrayRef sizes, MemoryFormat format);
/// Gapless strides whose dims lie in memory in the same order as those of `strides`.
ANDON_API Shape dense_strides_like(IntArrayRef sizes, IntArrayRef strides);

ANDON_API bool is_contiguous(IntArrayRef sizes, IntArrayRef strides,
                             MemoryFormat format = MemoryFormat::Contiguous);
/// True if some order of the dims is contiguous.
ANDON_API bool is_dense(IntArrayRef sizes, IntArrayRef strides);

ANDON_API Shape broadcast_shapes(const char* op, IntArrayRef a, IntArrayRef b);
ANDON_API bool is_expandable_to(IntArrayRef sizes, IntArrayRef target);
/// Strides that present the layout with shape `target`, to which it must be expandable.
ANDON_API Shape broadcast_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef target);

ANDON_API std::ostream& operator<<(std::ostream& stream, IntArrayRef values);

}  // namespace andon
