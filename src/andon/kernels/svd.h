// The singular value decomposition.
#pragma once

#include <cstdint>

namespace andon {

/// Contiguous matrices of `count` rows by `width` columns, where 0 < `count` <= `width`, and whose
/// largest element is at most 1 in magnitude.
struct SvdBatch {
  int64_t matrices;
  int64_t count;
  int64_t width;
  /// Overwritten: by the right singular vectors, as rows, if the left ones are wanted.
  double* rows;
  /// `count` for each matrix, in no order.
  double* values;
  /// The left singular vectors, as rows; or null. The values do not depend on that.
  double* left;
};

struct SvdKernels {
  void (*decompose)(const SvdBatch& batch);
};

}  // namespace andon
