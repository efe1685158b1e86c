// Errors and warnings. A message gives the op, the rule and the values.
#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "andon/core/format.h"

namespace andon {

/// The Python exception that an error becomes: `Index` is `IndexError`, and so on.
enum class ErrorKind : uint8_t {
  Runtime,
  Index,
  Value,
  Type,
  NotImplemented,
  OutOfMemory,
  Unpickling,
  Eof,
  Os,
};

/// Everything that andon throws.
class ANDON_API Error : public std::exception {
 public:
  /// `os_code` is the `errno` of an `Os` error.
  Error(ErrorKind kind, std::string message, int os_code = 0)
      : message_(std::move(message)), kind_(kind), os_code_(os_code) {}

  const char* what() const noexcept override;
  const char* what_without_backtrace() const noexcept { return what(); }
  const std::string& msg() const { return message_; }
  ErrorKind kind() const { return kind_; }
  int os_code() const { return os_code_; }

 private:
  std::string message_;
  ErrorKind kind_;
  int os_code_;
};

/// Reports something that deserves attention but has a defined result.
ANDON_API void warn(const std::string& message);

/// Redirects warnings, which otherwise go to standard error. Returns the previous handler.
using WarningHandler = void (*)(const std::string& message);
ANDON_API WarningHandler set_warning_handler(WarningHandler handler);

namespace detail {

[[noreturn]] ANDON_API void throw_error(ErrorKind kind, const char* pattern,
                                        ArrayRef<FormatArg> args);

template <class... Args>
[[noreturn]] ANDON_COLD void fail(ErrorKind kind, const char* pattern, const Args&... args) {
  throw_error(kind, pattern, std::array<FormatArg, sizeof...(Args)>{FormatArg(args)...});
}

}  // namespace detail
}  // namespace andon

/// `ANDON_THROW(Index, "op: rule, got {}", value)`.
#define ANDON_THROW(kind, ...) ::andon::detail::fail(::andon::ErrorKind::kind, __VA_ARGS__)

/// Throws unless `condition` holds. The arguments are evaluated only on failure.
#define ANDON_CHECK_AS(kind, condition, ...)          \
  do {                                                \
    if (!(condition)) ANDON_THROW(kind, __VA_ARGS__); \
  } while (false)

#define ANDON_CHECK(condition, ...) ANDON_CHECK_AS(Runtime, condition, __VA_ARGS__)
#define ANDON_CHECK_INDEX(condition, ...) ANDON_CHECK_AS(Index, condition, __VA_ARGS__)
#define ANDON_CHECK_VALUE(condition, ...) ANDON_CHECK_AS(Value, condition, __VA_ARGS__)
#define ANDON_CHECK_TYPE(condition, ...) ANDON_CHECK_AS(Type, condition, __VA_ARGS__)
#define ANDON_CHECK_IMPLEMENTED(condition, ...) \
  ANDON_CHECK_AS(NotImplemented, condition, __VA_ARGS__)
