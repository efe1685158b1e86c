// Filling tensors from a random stream.
#pragma once

#include "andon/core/generator.h"
#include "andon/kernels/strided.h"

namespace andon {

/// `from + draw % count`, wrapping around. A count of 0 stands for 2^64.
struct IntegerRange {
  int64_t from;
  uint64_t count;
  /// Whether a draw is two words of the stream, as it must be for a count above 2^31.
  bool wide;
};

/// Those that take a stream consume it as PyTorch's CPU kernels do, filling `out` in memory order.
struct RandomKernels {
  void (*uniform)(const Strided& out, RandomStream& stream, double from, double to);
  void (*normal)(const Strided& out, RandomStream& stream, double mean, double deviation);
  void (*integers)(const Strided& out, RandomStream& stream, IntegerRange range);
  /// `out` is contiguous int64.
  void (*permutation)(const Strided& out, RandomStream& stream);
  /// Each row of the int64 matrix `out` gets indices into that row of `weights`, with replacement.
  /// Both are contiguous; the weights, float32 or float64, are overwritten.
  void (*categorical)(const Strided& out, const Strided& weights, RandomStream& stream);
  /// Multiplies each element by 0 with probability `p`, else by `scale`, as `key` and its index
  /// decide. Both are contiguous float32 or float64, and they may be the same.
  void (*dropout)(const Strided& out, const Strided& input, uint64_t key, double p, double scale);
};

}  // namespace andon
