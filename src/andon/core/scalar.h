// A number whose type is known at run time.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "andon/core/dispatch.h"

namespace andon {

/// Holds a bool, an int64 or a double, as a Python number does.
class ANDON_API Scalar {
 public:
  Scalar() : Scalar(0) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Scalar(T value)
      : integer_(static_cast<int64_t>(value)), type_(std::is_same_v<T, bool> ? kBool : kInt64) {}
  template <class T, std::enable_if_t<std::is_floating_point_v<T> || kIsHalf<T>, int> = 0>
  Scalar(T value) : real_(static_cast<double>(value)), type_(kFloat64) {}

  /// Reads one element.
  static Scalar load(const void* element, ScalarType dtype);
  /// Writes one element, wrapping or rounding as `to` does.
  void store(void* element, ScalarType dtype) const;

  /// kBool, kInt64 or kFloat64.
  ScalarType type() const { return type_; }
  bool isFloatingPoint() const { return type_ == kFloat64; }
  bool isBoolean() const { return type_ == kBool; }
  bool isIntegral(bool include_bool) const {
    return type_ == kInt64 || (include_bool && type_ == kBool);
  }

  /// Converts without a range check.
  template <class T>
  T to() const {
    return isFloatingPoint() ? convert<T>(real_) : convert<T>(integer_);
  }
  double toDouble() const { return to<double>(); }
  float toFloat() const { return to<float>(); }
  int64_t toLong() const { return to<int64_t>(); }
  int toInt() const { return to<int32_t>(); }
  bool toBool() const { return to<bool>(); }

  /// Throws if `dtype` cannot hold the value, as `fill_` and `full` do.
  void check_fits(const char* op, ScalarType dtype) const;

  Scalar operator-() const {
    return isFloatingPoint() ? Scalar(-real_) : Scalar(0 - static_cast<uint64_t>(integer_));
  }

 private:
  union {
    int64_t integer_;
    double real_;
  };
  ScalarType type_;
};

ANDON_API std::string to_string(Scalar value);
ANDON_API std::ostream& operator<<(std::ostream& stream, Scalar value);

}  // namespace andon
