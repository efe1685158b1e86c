// Each functor's loops over contiguous elements, one for each type that it computes in.
#pragma once

#include "andon/kernels/elementwise.h"

namespace andon::cpu {

struct RowInput {
  const void* data;
  /// Whether one element stands for the whole row.
  bool repeats;
};

/// `out` may be one of the inputs. A predicate writes 0 or 1, in the type of its inputs.
using FunctorRow = void (*)(const void* functor, void* out, const RowInput* inputs, int64_t count);

/// Null where the functor does not take the type, or computes it in a wider one.
struct FunctorRows {
  functors::Id id;
  FunctorRow float32;
  FunctorRow float64;
  FunctorRow uint8;
  FunctorRow int32;
  FunctorRow int64;
};

// One source file each, so that they compile side by side.
ArrayRef<FunctorRows> activation_rows();
ArrayRef<FunctorRows> arithmetic_rows();
ArrayRef<FunctorRows> compare_rows();
ArrayRef<FunctorRows> unary_rows();

}  // namespace andon::cpu
