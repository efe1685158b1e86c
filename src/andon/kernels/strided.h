// How kernels see a tensor.
#pragma once

#include "andon/core/array_ref.h"
#include "andon/core/dtype.h"

namespace andon {

/// A borrowed pointer to the first element, with its layout. Strides count elements.
struct Strided {
  void* data = nullptr;
  ScalarType dtype = kFloat32;
  IntArrayRef sizes;
  IntArrayRef strides;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  int64_t dim() const { return static_cast<int64_t>(sizes.size()); }
  int64_t numel() const {
    int64_t count = 1;
    for (const int64_t size : sizes) count *= size;
    return count;
  }
};

/// False only if no two elements share an address. A kernel writes such an output from one thread,
/// so that the last write always wins.
inline bool may_overlap_itself(const Strided& operand) {
  for (size_t d = 0; d < operand.sizes.size(); ++d) {
    if (operand.sizes[d] <= 1) continue;
    // One step along this dim must clear all that the dims with smaller strides can reach.
    int64_t reach = 0;
    for (size_t other = 0; other < operand.sizes.size(); ++other) {
      if (other != d && operand.strides[other] <= operand.strides[d]) {
        reach += (operand.sizes[other] - 1) * operand.strides[other];
      }
    }
    if (reach >= operand.strides[d]) return true;
  }
  return false;
}

}  // namespace andon
