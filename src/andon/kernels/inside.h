// Which steps of a walk along a padded dim land inside it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace andon {

/// The `i` in [begin, end), among the first `count`, for which `0 <= start + i * step < size`.
struct Inside {
  constexpr Inside(int64_t start, int64_t step, int64_t count, int64_t size)
      : begin(std::min(count, start < 0 ? (step - 1 - start) / step : 0)),
        end(std::clamp(start < size ? (size - start + step - 1) / step : 0, begin, count)) {}

  int64_t begin;
  int64_t end;
};

}  // namespace andon
