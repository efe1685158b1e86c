// Native twins of the common cases of `Module.__call__` and `Module.__getattr__`.
//
// Both methods stay in Python and define the behaviour; these only fill a class's C slots, and call
// the methods for anything unusual. Nothing is cached, so code that edits `_parameters` or a hook
// dict sees the effect at once, and Python resets a slot when its method is reassigned.
#include <array>

#include "bindings.h"

namespace andon::python {
namespace {

// Set once, and kept for the life of the process.
struct Shortcuts {
  PyObject* call;
  PyObject* getattr;
  PyObject* global_hooks;
  PyObject* forward;
  std::array<PyObject*, 3> stores;
  std::array<PyObject*, 4> hooks;
} known;

PyObject* intern(const char* text) { return Owned(PyUnicode_InternFromString(text)).release(); }

bool is_empty_dict(PyObject* object) {
  return object != nullptr && PyDict_Check(object) && PyDict_GET_SIZE(object) == 0;
}

bool has_no_hooks(PyObject* module) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(known.global_hooks); ++i) {
    if (!is_empty_dict(PyTuple_GET_ITEM(known.global_hooks, i))) return false;
  }
  const Owned attributes(PyObject_GenericGetDict(module, nullptr));
  for (PyObject* name : known.hooks) {
    if (!is_empty_dict(PyDict_GetItemWithError(attributes.get(), name))) return false;
  }
  return true;
}

PyObject* call_module(PyObject* module, PyObject* args, PyObject* kwargs) {
  return guarded([&] {
    const Owned target(has_no_hooks(module) ? PyObject_GetAttr(module, known.forward)
                                            : PyMethod_New(known.call, module));
    return PyObject_Call(target.get(), args, kwargs);
  });
}

PyObject* get_attribute(PyObject* module, PyObject* name) {
  // The last argument spares a miss the building of an AttributeError.
  PyObject* plain = _PyObject_GenericGetAttrWithDict(module, name, nullptr, 1);
  if (plain != nullptr || PyErr_Occurred() != nullptr) return plain;
  return guarded([&] {
    const Owned attributes(PyObject_GenericGetDict(module, nullptr));
    for (PyObject* store : known.stores) {
      PyObject* members = PyDict_GetItemWithError(attributes.get(), store);
      if (members == nullptr || !PyDict_Check(members)) break;
      if (PyObject* member = PyDict_GetItem(members, name)) return Py_NewRef(member);
    }
    return PyObject_CallFunctionObjArgs(known.getattr, module, name, nullptr);
  });
}

void prepare(const nb::callable& call, const nb::callable& getattr, const nb::tuple& global_hooks) {
  known = {Py_NewRef(call.ptr()),
           Py_NewRef(getattr.ptr()),
           Py_NewRef(global_hooks.ptr()),
           intern("forward"),
           {intern("_parameters"), intern("_buffers"), intern("_modules")},
           {intern("_forward_pre_hooks"), intern("_forward_hooks"), intern("_backward_pre_hooks"),
            intern("_backward_hooks")}};
}

void add_shortcuts(const nb::type_object& cls) {
  auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
  const auto inherits = [&](const char* method, nb::handle expected) {
    return nb::getattr(cls, method, nb::none()).is(expected);
  };
  const nb::handle object(reinterpret_cast<PyObject*>(&PyBaseObject_Type));
  if (!inherits("__getattribute__", nb::getattr(object, "__getattribute__"))) return;
  if (inherits("__call__", known.call)) type->tp_call = call_module;
  if (inherits("__getattr__", known.getattr)) type->tp_getattro = get_attribute;
  PyType_Modified(type);
}

}  // namespace

ANDON_PYTHON_SECTION(module_shortcuts, m) {
  m.def("_prepare_module_shortcuts", prepare);
  m.def("_add_module_shortcuts", add_shortcuts);
}

}  // namespace andon::python
