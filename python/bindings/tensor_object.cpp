// The life of a tensor's Python object.
#include <new>

#include "andon/core/make_tensor.h"
#include "parts.h"

// After Python.h, which it needs.
#include <structmember.h>

namespace andon::python {

PyTypeObject* tensor_base_type = nullptr;
PyTypeObject* tensor_type = nullptr;

namespace {

// A tensor can outlive its Python object, say in a graph. Its class and attributes wait here, so
// that the next object cannot be told from the last.
struct Leftovers final : TensorAttachment {
  SharedObject type;
  SharedObject dict;
};

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

void leave_state_behind(PyObject* self) {
  const TensorObject& object = object_of(self);
  const bool has_attributes = object.dict != nullptr && PyDict_GET_SIZE(object.dict) > 0;
  if (object.tensor.use_count() == 1 || (!has_attributes && Py_TYPE(self) == tensor_type)) return;
  auto state = std::make_unique<Leftovers>();
  state->type = share(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  if (has_attributes) state->dict = share(object.dict);
  object.tensor.impl().python_state = std::move(state);
}

void deallocate(PyObject* self) {
  TensorObject& object = object_of(self);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  object.tensor.impl().python_object = nullptr;
  leave_state_behind(self);
  if (object.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object.dict);
  Py_CLEAR(object.grad);
  object.tensor.~Tensor();
  type->tp_free(self);
  Py_DECREF(type);
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const TensorObject& object = object_of(self);
  Py_VISIT(Py_TYPE(self));
  // While C++ holds the tensor too, what hangs on it is in use, whatever Python can see.
  if (object.tensor.use_count() != 1) return 0;
  Py_VISIT(object.dict);
  return traverse_autograd(object.tensor, visit, arg);
}

PyObject* construct(PyTypeObject* type, PyObject* /*args*/, PyObject* /*kwargs*/) {
  return guarded([&] { return wrap_as(type, allocate("Tensor", 0, get_default_dtype(), kCPU)); });
}

// Asked of each tensor, not of its class: libraries define such classes that a program never uses.
void refuse_dispatch_handler(PyTypeObject* type) {
  static PyObject* const name = Owned(PyUnicode_InternFromString("__torch_dispatch__")).release();
  ANDON_CHECK_IMPLEMENTED(_PyType_Lookup(type, name) == nullptr,
                          "{}: andon never calls __torch_dispatch__, which this class defines; "
                          "use __torch_function__",
                          type->tp_name);
}

}  // namespace

PyObject* wrap_as(PyTypeObject* type, Tensor tensor) {
  if (type != tensor_type) refuse_dispatch_handler(type);
  PyObject* self = Owned(type->tp_alloc(type, 0)).release();
  tensor.impl().python_object = self;
  new (&object_of(self).tensor) Tensor(std::move(tensor));
  return self;
}

PyObject* wrap(Tensor tensor) {
  if (!tensor.defined()) Py_RETURN_NONE;
  TensorImpl& impl = tensor.impl();
  if (impl.python_object != nullptr) return Py_NewRef(static_cast<PyObject*>(impl.python_object));
  if (!impl.python_state) return wrap_as(tensor_type, std::move(tensor));
  const std::unique_ptr<TensorAttachment> attachment = std::move(impl.python_state);
  const auto& state = static_cast<const Leftovers&>(*attachment);
  PyObject* self = wrap_as(reinterpret_cast<PyTypeObject*>(state.type.get()), std::move(tensor));
  object_of(self).dict = Py_XNewRef(state.dict.get());
  return self;
}

PyTypeObject* make_tensor_base_type() {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY,
       nullptr},
      {},
  };
  std::vector<PyType_Slot> slots = {
      {Py_tp_new, slot(construct)},        {Py_tp_dealloc, slot(deallocate)},
      {Py_tp_traverse, slot(traverse)},    {Py_tp_members, members},
      {Py_tp_getset, tensor_properties()}, {Py_tp_methods, tensor_methods()},
  };
  add_operator_slots(slots);
  add_subscript_slots(slots);
  slots.push_back({});
  PyType_Spec spec = {"andon._C.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  tensor_base_type = reinterpret_cast<PyTypeObject*>(Owned(PyType_FromSpec(&spec)).release());
  return tensor_type = tensor_base_type;
}

void set_tensor_class(PyTypeObject* type) {
  ANDON_CHECK_TYPE(
      type->tp_base == tensor_base_type && type->tp_basicsize == tensor_base_type->tp_basicsize,
      "_set_tensor_class: the class must derive from TensorBase and add no slots");
  Py_INCREF(type);
  tensor_type = type;
  // It adds nothing to clean up, so Python's slower general destructor can be skipped.
  type->tp_dealloc = deallocate;
}

}  // namespace andon::python
