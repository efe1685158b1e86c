// Ordering the elements of lines.
#pragma once

#include "andon/kernels/lines.h"

namespace andon {

struct SortKernels {
  /// Writes, as [outer, count, inner], the positions of the first `count` elements of each line in
  /// sorted order. NaN ranks highest and ties keep their order. For float32, float64 and int64.
  void (*order)(const Lines& lines, int64_t count, bool descending, int64_t* out,
                const void* input);
};

}  // namespace andon
