// c10's names for andon's errors, and the namespace itself.
#pragma once

#include <optional>
#include <sstream>

#include "andon/core/error.h"

namespace c10 {

using namespace andon;
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;

/// Streams its arguments into one string.
template <class... Args>
std::string str(const Args&... args) {
  std::ostringstream text;
  static_cast<void>((text << ... << args));
  return text.str();
}

}  // namespace c10

// These take the parts of a message, where andon's own checks take a pattern.
#define TORCH_CHECK_AS(kind, condition, ...)                        \
  ANDON_CHECK_AS(kind, condition, "{}",                             \
                 sizeof(#__VA_ARGS__) > 1 ? ::c10::str(__VA_ARGS__) \
                                          : "Expected " #condition " to be true, but got false.")
#define TORCH_CHECK(...) TORCH_CHECK_AS(Runtime, __VA_ARGS__)
#define TORCH_CHECK_INDEX(...) TORCH_CHECK_AS(Index, __VA_ARGS__)
#define TORCH_CHECK_VALUE(...) TORCH_CHECK_AS(Value, __VA_ARGS__)
#define TORCH_CHECK_TYPE(...) TORCH_CHECK_AS(Type, __VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(...) TORCH_CHECK_AS(NotImplemented, __VA_ARGS__)
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT TORCH_CHECK
#define AT_ERROR(...) TORCH_CHECK(false, __VA_ARGS__)
#define TORCH_WARN(...) ::andon::warn(::c10::str(__VA_ARGS__))
