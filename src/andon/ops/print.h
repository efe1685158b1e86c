// How tensors print.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "andon/core/tensor.h"

namespace andon {

struct PrintOptions {
  int64_t precision = 4;
  /// Above this many elements, only `edge_items` at each end of each dim are shown.
  double threshold = 1000;
  int64_t edge_items = 3;
  int64_t line_width = 80;
  /// Unset means: decide from the values.
  std::optional<bool> scientific;
};

ANDON_API PrintOptions get_print_options();
ANDON_API void set_print_options(const PrintOptions& options);

/// As `to_string`, with another word than "tensor" in front.
ANDON_API std::string to_string(const Tensor& tensor, std::string_view name);

}  // namespace andon
