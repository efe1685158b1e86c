// The dtype of a result with several operands.
#pragma once

#include <array>
#include <optional>

#include "andon/core/tensor.h"

namespace andon {

/// PyTorch's three tiers: tensors with dims, 0-dim tensors, and numbers. A lower tier counts only
/// where its category is higher.
class ANDON_API Promotion {
 public:
  /// Skips an undefined tensor.
  Promotion& add(const Tensor& operand);
  Promotion& add(Scalar operand);
  ScalarType result() const;

 private:
  void include(size_t tier, ScalarType dtype);

  std::array<std::optional<ScalarType>, 3> tiers_;
};

}  // namespace andon
