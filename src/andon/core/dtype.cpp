#include "andon/core/dtype.h"

#include <atomic>
#include <ostream>

#include "andon/core/error.h"

namespace andon {
namespace {

std::atomic<ScalarType> default_dtype{kFloat32};

}  // namespace

ScalarType promote_types(ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (category(a) < category(b)) std::swap(a, b);
  if (a == kComplexFloat && b == kFloat64) return kComplexDouble;
  if (category(a) > category(b)) return a;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  // Equally wide and neither holds the other: uint8 with int8, or float16 with bfloat16.
  return is_integer(a) ? kInt16 : kFloat32;
}

std::string to_string(ScalarType dtype) {
  if (dtype == kBool) return "bool";
  const char* family = dtype == kUInt8      ? "uint"
                       : dtype == kBFloat16 ? "bfloat"
                       : is_integer(dtype)  ? "int"
                       : is_floating(dtype) ? "float"
                                            : "complex";
  return family + std::to_string(8 * element_size(dtype));
}

std::ostream& operator<<(std::ostream& stream, ScalarType dtype) {
  return stream << to_string(dtype);
}

ScalarType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(ScalarType dtype) {
  ANDON_CHECK_TYPE(is_floating(dtype), "set_default_dtype: the dtype must be floating, got {}",
                   dtype);
  default_dtype.store(dtype, std::memory_order_relaxed);
}

}  // namespace andon
