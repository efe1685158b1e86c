// Loops over the thread pool.
#pragma once

#include <cstdint>

#include "andon/core/function_ref.h"
#include "andon/core/platform/export.h"

namespace andon {

constexpr int kMaxThreads = 1024;

/// Defaults to `OMP_NUM_THREADS`, else to the cores that affinity and container quota allow.
ANDON_API int get_num_threads();
ANDON_API void set_num_threads(int count);

namespace detail {

ANDON_API void run_in_parallel(int64_t begin, int64_t end, int64_t grain,
                               FunctionRef<void(int64_t, int64_t)> body);

}  // namespace detail

/// Calls `body(first, last)` on ranges that cover [begin, end): at most one range per thread, each
/// at least `grain` long. Where the ranges end depends on the thread count, so no result may depend
/// on it. An exception reaches the caller, the lowest range's first. A nested loop, or one that
/// finds the pool busy, runs on the calling thread. Bodies do not see the caller's `ThreadState`.
template <class Body>
void parallel_for(int64_t begin, int64_t end, int64_t grain, const Body& body) {
  if (begin >= end) return;
  if ((end - begin) / 2 < grain) {
    body(begin, end);
  } else {
    detail::run_in_parallel(begin, end, grain, body);
  }
}

/// The grain for items that each cost about as much as adding `cost` pairs of floats.
constexpr int64_t grain_for(int64_t cost) {
  constexpr int64_t kWorthAThread = 32768;
  return cost >= kWorthAThread ? 1 : kWorthAThread / (cost > 1 ? cost : 1);
}

}  // namespace andon
