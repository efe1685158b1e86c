// A wrapper that offers each call of a Python function to `__torch_function__`. In C, because the
// same test in Python would cost as much as a small op.
#include "overrides.h"
#include "parts.h"

// After Python.h, which it needs.
#include <structmember.h>

namespace andon::python {
namespace {

struct Overridable {
  PyObject ob_base;
  vectorcallfunc call;
  PyObject* function;
  /// None, or what turns `(wrapper, args, kwargs)` into the `(func, args, kwargs)` for handlers.
  PyObject* present;
  PyObject* dict;
  PyObject* weak_references;
  /// Its arguments are data, whatever their class, so only modes see the call.
  char modes_only;
};

Overridable& wrapper_of(PyObject* self) { return *reinterpret_cast<Overridable*>(self); }

ANDON_NOINLINE PyObject* call_watched(PyObject* self, PyObject* const* args, size_t flagged_count,
                                      PyObject* names) {
  return guarded([&] {
    const Overridable& wrapper = wrapper_of(self);
    const Call call{nullptr, args, static_cast<size_t>(PyVectorcall_NARGS(flagged_count)), names};
    const Handlers handlers(call, wrapper.modes_only == 0);
    if (handlers.empty()) {
      std::optional<IgnoreTensorLikes> ignored;
      if (wrapper.modes_only != 0) ignored.emplace();
      return PyObject_Vectorcall(wrapper.function, args, flagged_count, names);
    }
    if (wrapper.present == Py_None) return handlers.handle(self, call);
    const Owned shown(PyObject_CallFunctionObjArgs(wrapper.present, self,
                                                   Owned(positional_arguments(call)).get(),
                                                   Owned(keyword_arguments(call)).get(), nullptr));
    PyObject* func = nullptr;
    PyObject* positional = nullptr;
    PyObject* keywords = nullptr;
    if (PyArg_ParseTuple(shown.get(), "OOO", &func, &positional, &keywords) == 0)
      throw_python_error();
    return handlers.handle(func, positional, keywords);
  });
}

PyObject* call_function(PyObject* self, PyObject* const* args, size_t flagged_count,
                        PyObject* names) {
  auto* function = reinterpret_cast<PyFunctionObject*>(wrapper_of(self).function);
  return function->vectorcall(&function->ob_base, args, flagged_count, names);
}

ANDON_NOINLINE PyObject* call_after_search(PyObject* self, PyObject* const* args,
                                           size_t flagged_count, PyObject* names) {
  const Py_ssize_t count =
      PyVectorcall_NARGS(flagged_count) + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
  // Data may be a long list, which is not worth searching.
  const auto suspect = wrapper_of(self).modes_only != 0 ? overrides : holds_override;
  bool watched = watchers != 0;
  for (Py_ssize_t i = 0; i < count && !watched; ++i)
    watched = !is_ordinary(args[i]) && suspect(args[i]);
  return (watched ? call_watched : call_function)(self, args, flagged_count, names);
}

// It calls nothing but in the tail, and so saves no registers.
PyObject* call(PyObject* self, PyObject* const* args, size_t flagged_count, PyObject* names) {
  if (watchers != 0 || names != nullptr) return call_after_search(self, args, flagged_count, names);
  for (Py_ssize_t i = 0; i < PyVectorcall_NARGS(flagged_count); ++i) {
    if (!is_ordinary(args[i])) return call_after_search(self, args, flagged_count, names);
  }
  return call_function(self, args, flagged_count, names);
}

PyObject* construct(PyTypeObject* type, PyObject* args, PyObject* /*kwargs*/) {
  PyObject* function = nullptr;
  PyObject* present = nullptr;
  int modes_only = 0;
  if (PyArg_ParseTuple(args, "O!Op:_Overridable", &PyFunction_Type, &function, &present,
                       &modes_only) == 0) {
    return nullptr;
  }
  PyObject* self = type->tp_alloc(type, 0);
  if (self == nullptr) return nullptr;
  Overridable& wrapper = wrapper_of(self);
  wrapper.call = call;
  wrapper.function = Py_NewRef(function);
  wrapper.present = Py_NewRef(present);
  wrapper.modes_only = static_cast<char>(modes_only);
  return self;
}

// There is no `clear`: a cycle passes through a function or a dict, which have one.
int traverse(PyObject* self, visitproc visit, void* arg) {
  const Overridable& wrapper = wrapper_of(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(wrapper.function);
  Py_VISIT(wrapper.present);
  Py_VISIT(wrapper.dict);
  return 0;
}

void deallocate(PyObject* self) {
  const Overridable& wrapper = wrapper_of(self);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (wrapper.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_XDECREF(wrapper.function);
  Py_XDECREF(wrapper.present);
  Py_XDECREF(wrapper.dict);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

// What it lacks, such as `__code__` and `__annotations__`, is the function's.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* own = PyObject_GenericGetAttr(self, name);
  if (own != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return own;
  PyErr_Clear();
  return PyObject_GetAttr(wrapper_of(self).function, name);
}

PyObject* repr(PyObject* self) { return PyObject_Repr(wrapper_of(self).function); }

// A string tells pickle and copy to go by name.
PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  return PyObject_GetAttrString(self, "__qualname__");
}

}  // namespace

PyObject* make_overridable_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Overridable, call), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Overridable, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Overridable, weak_references), READONLY, nullptr},
      {"__wrapped__", T_OBJECT, offsetof(Overridable, function), READONLY, nullptr},
      {"modes_only", T_BOOL, offsetof(Overridable, modes_only), READONLY, nullptr},
      {},
  };
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {
      {Py_tp_new, slot(construct)},
      {Py_tp_dealloc, slot(deallocate)},
      {Py_tp_traverse, slot(traverse)},
      {Py_tp_call, slot(PyVectorcall_Call)},
      {Py_tp_descr_get, slot(bind)},
      {Py_tp_getattro, slot(get_attribute)},
      {Py_tp_repr, slot(repr)},
      {Py_tp_members, members},
      {Py_tp_getset, properties},
      {Py_tp_methods, methods},
      {},
  };
  // The last two flags let Python call it as a method without binding it first.
  PyType_Spec spec = {"andon._C._Overridable", sizeof(Overridable), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                          Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                      slots};
  return Owned(PyType_FromSpec(&spec)).release();
}

}  // namespace andon::python
