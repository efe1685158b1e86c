// The pieces of the Tensor type and of the op functions, for the file that assembles them.
#pragma once

#include <vector>

#include "objects.h"

namespace andon::python {

/// Looks up the classes and constants of `andon._types`.
void load_value_types();

PyGetSetDef* tensor_properties();
PyMethodDef* tensor_methods();
void add_operator_slots(std::vector<PyType_Slot>& slots);
void add_subscript_slots(std::vector<PyType_Slot>& slots);
/// Visits the Python hooks and contexts that would die with `tensor`.
int traverse_autograd(const Tensor& tensor, visitproc visit, void* arg);

/// Makes `TensorBase`, without the methods that are ops.
PyTypeObject* make_tensor_base_type();
/// Names the Python subclass that results are instances of.
void set_tensor_class(PyTypeObject* type);

/// Adds every op to `all`, and to `functions` and `TensorBase` as its variants say.
void define_ops(PyObject* all, PyObject* functions);

template <class Function>
void* slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(slot(function));
}

}  // namespace andon::python
