// Offering a call to `__torch_function__`: first to the innermost mode, then to tensor-like
// arguments. The inline tests are all that a call with plain tensors pays.
#pragma once

#include "objects.h"

namespace andon::python {

/// The arguments as Python passes them to a fast call. `self` is null unless it is a method's.
struct Call {
  PyObject* self;
  PyObject* const* args;
  size_t count;
  PyObject* names;
};

/// `nn.Parameter`, once it exists.
extern PyTypeObject* parameter_type;
/// The modes on all threads, and the calls about to be skipped. While it is 0, only the arguments'
/// types matter, and no thread-local state is read.
extern size_t watchers;

inline bool is_plain_tensor(PyObject* object) {
  return Py_TYPE(object) == tensor_type || Py_TYPE(object) == parameter_type;
}

/// Whether its class has a `__torch_function__` to call.
bool overrides(PyObject* object);
/// Whether it overrides, or is a list or tuple of what does, down to two levels.
bool holds_override(PyObject* object);

/// The commonest arguments, none of which overrides.
inline bool is_ordinary(PyObject* object) {
  const PyTypeObject* type = Py_TYPE(object);
  return is_plain_tensor(object) || type == &PyLong_Type || object == Py_None ||
         type == &PyFloat_Type || type == &PyBool_Type;
}
inline bool may_override(PyObject* object) {
  return !is_ordinary(object) && holds_override(object);
}

/// False if nobody can want to see a call whose only argument is the tensor `self`.
inline bool is_watched(PyObject* self) { return watchers != 0 || !is_plain_tensor(self); }

/// Those who want to see one call.
class Handlers {
 public:
  /// Without `with_arguments`, only modes do.
  explicit Handlers(const Call& call, bool with_arguments = true);
  Handlers(const Handlers&) = delete;
  Handlers& operator=(const Handlers&) = delete;
  ~Handlers();

  bool empty() const { return !has_mode_ && objects_.empty(); }
  /// Adds `object`, unless its class is there already: last, but before its base classes.
  void add(PyObject* object);

  /// The first result other than NotImplemented, or that if all decline.
  PyObject* offer(PyObject* func, PyObject* args, PyObject* kwargs) const;
  /// As `offer`, but a TypeError if all decline.
  PyObject* handle(PyObject* func, PyObject* args, PyObject* kwargs) const;
  PyObject* handle(PyObject* func, const Call& call) const;

 private:
  void search(PyObject* object, int depth);

  SmallVector<PyObject*, 4> objects_;
  bool has_mode_ = false;
};

/// New references: the tuple, which starts with `self`, and the dict.
PyObject* positional_arguments(const Call& call);
PyObject* keyword_arguments(const Call& call);

/// A new reference to the method or property `name` of the tensor class.
PyObject* tensor_member(const char* name);

// These give a handler's result, or null if nobody wants to see the call.

PyObject* try_override(PyObject* func, const Call& call);
PyObject* try_override_method(const char* name, const Call& call);
inline PyObject* try_override_method(const char* name, PyObject* self) {
  return is_watched(self) ? try_override_method(name, {self, nullptr, 0, nullptr}) : nullptr;
}

/// Who sees the calls on a thread.
enum class Audience : uint8_t { Everyone, ModesOnly, Nobody };

/// Keeps tensor-like arguments from seeing calls on this thread, for a scope. Modes still do.
class IgnoreTensorLikes {
 public:
  IgnoreTensorLikes();
  IgnoreTensorLikes(const IgnoreTensorLikes&) = delete;
  IgnoreTensorLikes& operator=(const IgnoreTensorLikes&) = delete;
  ~IgnoreTensorLikes();

 private:
  Audience previous_;
};

/// Makes the class of wrappers that let a Python function be overridden.
PyObject* make_overridable_type();

}  // namespace andon::python
