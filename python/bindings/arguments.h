// Matching the arguments of a Python call to one overload of an op.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "andon/ops/registry.h"
#include "overrides.h"

namespace andon::python {

constexpr size_t kMaxParameters = 24;

/// An operator, with what matching needs worked out in advance.
struct Overload {
  Overload(const Operator& described, bool as_method);

  /// Old programs write `add(x, 2, y)` for `add(x, y, alpha=2)`. This gives that form of an
  /// overload that takes tensors and then one number by keyword; nothing for any other.
  std::optional<Overload> with_factor_first() const;

  const Operator* op;
  /// The parameter that a method's object goes to, or -1.
  int self_index = -1;
  /// The parameters that positional arguments go to, in order.
  SmallVector<uint8_t, 8> positional;
  /// The only positional parameter is a list of integers, which may be spread: `view(2, 3)`.
  bool spreads = false;
  bool deprecated = false;
  /// The class of its named tuple, made on first use.
  mutable PyObject* result_type = nullptr;
};

class Arguments {
 public:
  /// `lenient` also lets a tensor of one element stand for a number, and the reverse where the op
  /// allows. On failure, `why`, if given, says what is wrong.
  bool match(const Overload& overload, const Call& call, bool lenient, std::string* why = nullptr);

  const Argument* values() const { return values_.data(); }
  /// The object passed for the first parameter, and for `out`; null if there is none.
  PyObject* first() const { return objects_[0]; }
  PyObject* out() const { return out_; }
  /// Roughly the number of elements that the call touches.
  int64_t work() const { return work_; }
  /// Whether a matching call may hold an override. Other tensor-like objects match nothing.
  bool met_subclass() const { return met_subclass_; }

 private:
  bool bind(const Overload& overload, const Call& call, std::string* why);
  bool convert(const Parameter& parameter, PyObject* object, Argument& value);
  bool convert_integers(const Parameter& parameter, PyObject* const* items, size_t count);
  bool convert_reals(PyObject* object, Argument& value);
  bool convert_tensors(const Parameter& parameter, PyObject* object, Argument& value);
  std::optional<Scalar> number_from(PyObject* object);
  std::optional<int64_t> integer_from(PyObject* object);
  bool meets_tensor(PyObject* object) {
    if (is_plain_tensor(object)) return true;
    if (!PyObject_TypeCheck(object, tensor_base_type)) return false;
    met_subclass_ = true;
    return true;
  }
  void add_work(int64_t elements) { work_ = std::max(work_, elements); }

  std::array<Argument, kMaxParameters> values_;
  std::array<PyObject*, kMaxParameters> objects_;
  // What lists and converted numbers point into.
  SmallVector<Shape, 6> integer_lists_;
  std::vector<std::vector<double>> real_lists_;
  std::vector<std::vector<Tensor>> tensor_lists_;
  PyObject* out_ = nullptr;
  int64_t work_ = 0;
  bool lenient_ = false;
  bool takes_numbers_ = false;
  bool met_subclass_ = false;
};

/// The name that Python knows a parameter by.
const char* python_name(const Parameter& parameter);

}  // namespace andon::python
