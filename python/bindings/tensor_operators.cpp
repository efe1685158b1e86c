// Python's operators and number conversions on tensors.
#include "andon/core/make_tensor.h"
#include "andon/generated/arithmetic.h"
#include "parts.h"

namespace andon::python {
namespace {

// A tensor, a number or a NumPy array, as a tensor; undefined for anything else.
class Operand {
 public:
  explicit Operand(PyObject* object) : tensor_(is_tensor(object) ? &unwrap(object) : &converted_) {
    if (tensor_ != &converted_) return;
    if (const std::optional<Scalar> number = as_number(object)) {
      converted_ = wrap_number(*number);
    } else if (is_numpy_array(object)) {
      converted_ = tensor_from_data("tensor", object, std::nullopt);
    }
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  Tensor converted_;
  const Tensor* tensor_;
};

using Binary = Tensor (*)(const Tensor&, const Tensor&);

PyObject* apply(Binary op, PyObject* left, PyObject* right) {
  return guarded([&] {
    const Operand a(left);
    const Operand b(right);
    if (!a->defined() || !b->defined()) return Py_NewRef(Py_NotImplemented);
    return wrap([&] {
      const ReleaseGilFor release(std::max(a->numel(), b->numel()));
      return op(*a, *b);
    }());
  });
}

template <auto kOp>
PyObject* binary(PyObject* left, PyObject* right) {
  return apply(kOp, left, right);
}

template <auto kOp>
PyObject* unary(PyObject* self) {
  return apply([](const Tensor& a, const Tensor& /*same*/) { return kOp(a); }, self, self);
}

template <Binary kOp>
PyObject* ternary(PyObject* left, PyObject* right, PyObject* modulus) {
  return modulus == Py_None ? apply(kOp, left, right) : Py_NewRef(Py_NotImplemented);
}

#define ANDON_METHOD(name) [](const Tensor& a, const Tensor& b) -> Tensor { return a.name(b); }

PyObject* compare(PyObject* left, PyObject* right, int which) {
  // In the order of Py_LT to Py_GE.
  static constexpr Binary kOps[] = {ANDON_METHOD(lt), ANDON_METHOD(le), ANDON_METHOD(eq),
                                    ANDON_METHOD(ne), ANDON_METHOD(gt), ANDON_METHOD(ge)};
  return apply(kOps[which], left, right);
}

Scalar only_element(const char* op, PyObject* self) {
  const Tensor& tensor = unwrap(self);
  ANDON_CHECK_VALUE(tensor.numel() == 1,
                    "{}: only a tensor of one element converts to a number, got shape {}", op,
                    tensor.sizes());
  return tensor.item();
}

int to_bool(PyObject* self) {
  return guarded([&] {
    const Tensor& tensor = unwrap(self);
    ANDON_CHECK(tensor.numel() == 1,
                "bool: the truth of a tensor is ambiguous unless it has one element, got shape {}; "
                "use any() or all()",
                tensor.sizes());
    return static_cast<int>(tensor.item().toBool());
  });
}

PyObject* to_float(PyObject* self) {
  return guarded([&] { return PyFloat_FromDouble(only_element("float", self).toDouble()); });
}

PyObject* to_int(PyObject* self) {
  return guarded([&] {
    const Scalar value = only_element("int", self);
    return value.isFloatingPoint() ? PyLong_FromDouble(value.toDouble())
                                   : PyLong_FromLongLong(value.toLong());
  });
}

PyObject* to_index(PyObject* self) {
  return guarded([&] {
    const Tensor& tensor = unwrap(self);
    ANDON_CHECK_TYPE(tensor.numel() == 1 && !is_differentiable(tensor.dtype()),
                     "only an integer tensor of one element can be an index, got {} {}",
                     tensor.dtype(), tensor.sizes());
    return PyLong_FromLongLong(tensor.item().toLong());
  });
}

bool is_number(const Tensor& operand) { return operand.impl().is_wrapped_number; }

// With a number on either side, `pow` has special cases and derivatives of its own.
Tensor power(const Tensor& a, const Tensor& b) {
  if (is_number(a)) return pow(a.item(), b);
  return is_number(b) ? a.pow(b.item()) : a.pow(b);
}

Tensor subtract(const Tensor& a, const Tensor& b) {
  return is_number(a) ? rsub(b, a.item()) : a.sub(b);
}

Tensor power_in_place(const Tensor& a, const Tensor& b) {
  return is_number(b) ? a.pow_(b.item()) : a.pow_(b);
}

}  // namespace

void add_operator_slots(std::vector<PyType_Slot>& slots) {
#define ANDON_BOTH_FORMS(operator_name, name)                \
  {Py_nb_##operator_name, slot(binary<ANDON_METHOD(name)>)}, \
      {Py_nb_inplace_##operator_name, slot(binary<ANDON_METHOD(name##_)>)}
  slots.insert(slots.end(),
               {
                   ANDON_BOTH_FORMS(add, add),
                   {Py_nb_subtract, slot(binary<subtract>)},
                   {Py_nb_inplace_subtract, slot(binary<ANDON_METHOD(sub_)>)},
                   ANDON_BOTH_FORMS(multiply, mul),
                   ANDON_BOTH_FORMS(true_divide, div),
                   ANDON_BOTH_FORMS(floor_divide, floor_divide),
                   ANDON_BOTH_FORMS(remainder, remainder),
                   ANDON_BOTH_FORMS(and, bitwise_and),
                   ANDON_BOTH_FORMS(or, bitwise_or),
                   ANDON_BOTH_FORMS(xor, bitwise_xor),
                   ANDON_BOTH_FORMS(lshift, bitwise_left_shift),
                   ANDON_BOTH_FORMS(rshift, bitwise_right_shift),
                   {Py_nb_matrix_multiply, slot(binary<ANDON_METHOD(matmul)>)},
                   {Py_nb_power, slot(ternary<power>)},
                   {Py_nb_inplace_power, slot(ternary<power_in_place>)},
                   {Py_nb_negative, slot(unary<[](const Tensor& a) { return a.neg(); }>)},
                   {Py_nb_positive, slot(unary<[](const Tensor& a) { return a.positive(); }>)},
                   {Py_nb_absolute, slot(unary<[](const Tensor& a) { return a.abs(); }>)},
                   {Py_nb_invert, slot(unary<[](const Tensor& a) { return a.bitwise_not(); }>)},
                   {Py_nb_bool, slot(to_bool)},
                   {Py_nb_float, slot(to_float)},
                   {Py_nb_int, slot(to_int)},
                   {Py_nb_index, slot(to_index)},
                   {Py_tp_richcompare, slot(compare)},
                   {Py_tp_hash, slot(PyBaseObject_Type.tp_hash)},
               });
}

}  // namespace andon::python
