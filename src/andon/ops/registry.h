// Every op, described and callable without its C++ signature. The Python package is built from it.
#pragma once

#include <cstdint>
#include <string_view>

#include "andon/core/tensor.h"

namespace andon {

enum class ValueType : uint8_t {
  Tensor,
  TensorList,
  OptionalTensorList,
  Scalar,
  Int,
  IntList,
  Float,
  FloatList,
  Bool,
  BoolList,
  String,
  Dtype,
  Device,
  Layout,
  MemoryFormat,
  Generator,
  TensorTuple,
  Nothing,
};

struct Parameter {
  const char* name;
  ValueType type;
  /// For `int[2]`: one number stands for this many copies of it.
  uint8_t list_size;
  bool accepts_none;
  bool has_default;
  bool keyword_only;
};

/// One borrowed argument. The parameter's type says which member holds it.
struct Argument {
  Argument() {}  // NOLINT(modernize-use-equals-default): callers fill only what they pass

  /// If false, the parameter takes its default, or none.
  bool given;
  union {
    const Tensor* tensor;
    TensorList tensors;
    Scalar scalar;
    int64_t integer;
    IntArrayRef integers;
    double real;
    ArrayRef<double> reals;
    bool boolean;
    std::string_view string;
    ScalarType dtype;
    Device device;
    MemoryFormat memory_format;
    const Generator* generator;
  };
};

struct Results {
  /// Empty for an op that returns its first argument or its `out` tensors.
  SmallVector<Tensor, 3> tensors;
  /// A number, a bool, or the number of a dtype.
  Scalar scalar;
};

struct Operator {
  enum Flag : uint8_t {
    kFunction = 1,
    kMethod = 2,
    /// It writes to its first argument and returns it.
    kInPlace = 4,
    /// Python may pass a number for a tensor.
    kTakesNumbers = 8,
    /// It touches no element, so its cost does not grow with the tensor.
    kView = 16,
  };

  const char* name;
  const char* overload;
  const char* signature;
  const char* doc;
  ArrayRef<Parameter> parameters;
  ValueType returns;
  /// One per tensor returned; empty strings where they have no names.
  ArrayRef<const char*> result_names;
  uint8_t flags;
  void (*call)(const Argument* arguments, Results& results);
  /// The `out=` form, given one tensor per result; null if there is none.
  void (*call_out)(const Argument* arguments, const Tensor* out);
};

/// The ops of each family, overloads in the order in which to try them.
ANDON_API ArrayRef<ArrayRef<Operator>> operator_table();

}  // namespace andon
