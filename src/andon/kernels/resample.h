// Moving and mixing the pixels of images: resizing, padding, and patches.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "andon/kernels/conv.h"

namespace andon {

/// A sparse matrix that acts along one dim. Result `i` is the sum, from zero and in this order, of
/// `weights[k] * input[sources[k]]` for `k` in [starts[i], starts[i + 1]).
struct AxisMap {
  int64_t size = 1;
  int64_t out_size = 1;
  /// Empty if the dim stays as it is.
  std::vector<int64_t> starts;
  std::vector<int64_t> sources;
  std::vector<double> weights;
  /// For uint8 the weights are whole numbers, and each sum is divided by 2^shift, rounded and
  /// saturated.
  int shift = 0;

  bool is_identity() const { return starts.empty(); }
};

/// Input and result are contiguous and not empty, of shape [outer, depth, height, width, inner].
struct Resampling {
  ScalarType dtype = kFloat32;
  int64_t outer = 1;
  std::array<AxisMap, 3> axes;
  int64_t inner = 1;
  /// The axes are mixed from the width to the depth, or with this the other way.
  bool depth_first = false;
};

struct PatchAxis : ConvAxis {
  int64_t size = 1;
  int64_t kernel = 1;
  int64_t patches = 1;
};

/// Contiguous images [planes, y.size, x.size] and their patches
/// [planes, y.kernel, x.kernel, y.patches, x.patches], not empty, of float32 or float64.
struct Patches {
  ScalarType dtype = kFloat32;
  int64_t planes = 0;
  PatchAxis y;
  PatchAxis x;
};

struct ResampleKernels {
  /// For maps with one source per result, which is copied. Any dtype.
  void (*pick)(void* out, const void* input, const Resampling& resampling);
  /// float32, float64 or uint8.
  void (*mix)(void* out, const void* input, const Resampling& resampling);
  void (*unfold)(void* patches, const void* images, const Patches& layout);
  /// Sums what overlaps, in the order of the kernel's positions.
  void (*fold)(void* images, const void* patches, const Patches& layout);
};

}  // namespace andon
