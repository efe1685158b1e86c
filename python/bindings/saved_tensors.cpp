// Saved-tensor hooks written in Python, and activation checkpoints.
#include <nanobind/stl/vector.h>

#include "andon/autograd/checkpoint.h"
#include "andon/autograd/saved_tensor_hooks.h"
#include "bindings.h"

namespace andon::python {
namespace {

using autograd::Node;
using autograd::variable_list;

class PackedObject final : public autograd::PackedTensor {
 public:
  PackedObject(nb::handle packed, SharedObject unpack_hook)
      : packed_(share(packed.ptr())), unpack_hook_(std::move(unpack_hook)) {}

  Tensor unpack(const Node& owner) override {
    const AcquireGil gil;
    const Owned result(PyObject_CallOneArg(unpack_hook_.get(), packed_.get()));
    ANDON_CHECK_TYPE(is_tensor(result.get()), "{}: an unpack hook must return a tensor, got {}",
                     owner.name(), type_name(result.get()));
    return unwrap(result.get());
  }

 private:
  SharedObject packed_;
  SharedObject unpack_hook_;
};

// Python's blocks need not nest, as with generators, so installed hooks own themselves until they
// are removed in the right order: the thread's pointer to them then never dangles.
class PythonHooks final : public autograd::SavedTensorHooks {
 public:
  static void push(const nb::callable& pack_hook, const nb::callable& unpack_hook) {
    auto owned = std::make_unique<PythonHooks>();
    PythonHooks* hooks = owned.get();
    hooks->pack_hook_ = share(pack_hook.ptr());
    hooks->unpack_hook_ = share(unpack_hook.ptr());
    hooks->outer_ = std::exchange(thread_state().saved_tensor_hooks, hooks);
    hooks->self_ = std::move(owned);
  }

  static void pop() {
    auto* innermost = dynamic_cast<PythonHooks*>(thread_state().saved_tensor_hooks);
    ANDON_CHECK(innermost != nullptr,
                "saved_tensors_hooks: a block must end on the thread, and in the backward pass or "
                "checkpointed function, in which it began");
    thread_state().saved_tensor_hooks = innermost->outer_;
    const std::unique_ptr<PythonHooks> dropped = std::move(innermost->self_);
  }

  std::shared_ptr<autograd::PackedTensor> pack(const Tensor& tensor,
                                               const Node& /*owner*/) override {
    const AcquireGil gil;
    return std::make_shared<PackedObject>(nb::handle(pack_hook_.get())(tensor), unpack_hook_);
  }

 private:
  SharedObject pack_hook_;
  SharedObject unpack_hook_;
  SavedTensorHooks* outer_ = nullptr;
  std::unique_ptr<PythonHooks> self_;
};

variable_list checkpoint(const nb::callable& function, const variable_list& inputs,
                         bool use_reentrant, bool preserve_rng_state, bool early_stop,
                         bool check_determinism, bool debug) {
  const auto call = [held = share(function.ptr())](const variable_list& arguments) {
    const AcquireGil gil;
    return nb::cast<variable_list>(nb::handle(held.get())(arguments));
  };
  return autograd::checkpoint(
      call, inputs, {use_reentrant, preserve_rng_state, early_stop, check_determinism, debug});
}

}  // namespace

ANDON_PYTHON_SECTION(saved_tensors, m) {
  m.def("_push_saved_tensors_hooks", PythonHooks::push);
  m.def("_pop_saved_tensors_hooks", PythonHooks::pop);
  m.def("_checkpoint", checkpoint, nb::arg("function"), nb::arg("inputs"), nb::kw_only(),
        nb::arg("use_reentrant"), nb::arg("preserve_rng_state"), nb::arg("early_stop"),
        nb::arg("check_determinism"), nb::arg("debug"));
  const nb::exception<autograd::CheckpointError> error(m, "CheckpointError", PyExc_RuntimeError);
}

}  // namespace andon::python
