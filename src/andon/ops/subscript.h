// `x[...]`: integers, slices, None, ellipsis, masks and index tensors, in both languages.
#pragma once

#include <optional>

#include "andon/core/tensor.h"

namespace andon::indexing {

constexpr std::nullopt_t None = std::nullopt;  // NOLINT(readability-identifier-naming)
struct EllipsisTag {};
constexpr EllipsisTag Ellipsis;  // NOLINT(readability-identifier-naming)

/// Python's `start:stop:step`.
struct Slice {
  Slice(std::optional<int64_t> from = None, std::optional<int64_t> to = None,
        std::optional<int64_t> by = None)
      : start(from.value_or(0)), stop(to.value_or(INT64_MAX)), step(by.value_or(1)) {}

  int64_t start;
  int64_t stop;
  int64_t step;
};

/// One item between the brackets.
class ANDON_API TensorIndex {
 public:
  enum class Kind : uint8_t { NewDim, Ellipsis, Integer, Boolean, Slice, Tensor };

  TensorIndex(std::nullopt_t /*none*/) : kind(Kind::NewDim) {}
  TensorIndex(EllipsisTag /*ellipsis*/) : kind(Kind::Ellipsis) {}
  /// Only "...".
  TensorIndex(const char* text);
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  TensorIndex(T value)
      : kind(std::is_same_v<T, bool> ? Kind::Boolean : Kind::Integer),
        integer(static_cast<int64_t>(value)) {}
  TensorIndex(Slice range) : kind(Kind::Slice), slice(range) {}
  /// A 0-dim tensor acts as its number.
  TensorIndex(Tensor indices);

  Kind kind;
  int64_t integer = 0;
  Slice slice;
  Tensor tensor;
};

/// A view, unless there are masks or index tensors.
ANDON_API Tensor get_item(const Tensor& self, ArrayRef<TensorIndex> indices);
ANDON_API void set_item(const Tensor& self, ArrayRef<TensorIndex> indices, const Tensor& values);
ANDON_API void set_item(const Tensor& self, ArrayRef<TensorIndex> indices, Scalar value);

}  // namespace andon::indexing
