// Backward passes, hooks, graph nodes and custom functions.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "andon/autograd/engine.h"
#include "andon/autograd/function.h"
#include "andon/autograd/variable.h"
#include "bindings.h"
#include "parts.h"

namespace andon::python {
namespace {

using autograd::GradientHooks;
using autograd::Grads;
using autograd::Node;
using autograd::variable_list;

nb::tuple tuple_of(TensorList tensors) {
  nb::list items;
  for (const Tensor& tensor : tensors) items.append(tensor);
  return nb::tuple(items);
}

Tensor gradient_from(nb::handle object, const char* source) {
  ANDON_CHECK(object.is_none() || is_tensor(object.ptr()),
              "backward: {} must return tensors or None, got {}", source, type_name(object.ptr()));
  return object.is_none() ? Tensor() : unwrap(object.ptr());
}

variable_list gradients_from(nb::handle sequence, const char* source) {
  variable_list grads;
  for (const nb::handle item : sequence) grads.push_back(gradient_from(item, source));
  return grads;
}

// Each hook list in C++ has at most one Python entry: a dict of hooks, from which a
// RemovableHandle deletes its own.
struct HookDict {
  nb::list snapshot() const { return nb::borrow<nb::dict>(hooks.get()).values(); }

  SharedObject hooks = share(nb::module_::import_("collections").attr("OrderedDict")().ptr());
};

struct TensorHooks : HookDict {
  Tensor operator()(Tensor grad) const {
    const AcquireGil gil;
    for (const nb::handle hook : snapshot()) {
      if (Tensor replacement = gradient_from(hook(grad), "a hook"); replacement.defined())
        grad = std::move(replacement);
    }
    return grad;
  }
};

struct NodeHooks : HookDict {
  void operator()(Grads& incoming) const {
    const AcquireGil gil;
    for (const nb::handle hook : snapshot()) replace(incoming, hook(tuple_of(incoming)));
  }
  void operator()(Grads& outgoing, TensorList incoming) const {
    const AcquireGil gil;
    for (const nb::handle hook : snapshot())
      replace(outgoing, hook(tuple_of(outgoing), tuple_of(incoming)));
  }

  static void replace(Grads& grads, nb::handle returned) {
    if (returned.is_none()) return;
    const variable_list replacements = gradients_from(returned, "a hook");
    ANDON_CHECK(replacements.size() == grads.size(),
                "backward: a hook must return {} gradients, got {}", grads.size(),
                replacements.size());
    grads = Grads(TensorList(replacements));
  }
};

template <class Entry, class List>
nb::object hook_dict(List& list) {
  for (const auto& entry : list.entries()) {
    if (const Entry* found = entry.second.template target<Entry>())
      return nb::borrow(found->hooks.get());
  }
  const Entry added;
  list.add(autograd::next_hook_handle(), added);
  return nb::borrow(added.hooks.get());
}

class PythonFunctionNode final : public autograd::FunctionNode {
 public:
  PythonFunctionNode(nb::handle ctx, std::string name)
      : ctx_(share(ctx.ptr())), name_(std::move(name)) {}

  std::string name() const override { return name_; }
  PyObject* ctx() const { return ctx_.get(); }

 private:
  variable_list run_backward(variable_list grads) override {
    const AcquireGil gil;
    return gradients_from(nb::handle(ctx()).attr("_run_backward")(tuple_of(grads)), name_.c_str());
  }

  SharedObject ctx_;
  std::string name_;
};

// Python's reference to a node. `andon.autograd.graph.Node` presents it.
struct NodeHandle {
  std::shared_ptr<Node> node;
};

struct FunctionCall {
  FunctionCall(nb::handle ctx, std::string name, variable_list arguments)
      : node(std::make_shared<PythonFunctionNode>(ctx, std::move(name))) {
    node->begin_forward(std::move(arguments));
  }

  std::shared_ptr<PythonFunctionNode> node;
};

std::optional<NodeHandle> handle_of(const std::shared_ptr<Node>& node) {
  return node ? std::optional(NodeHandle{node}) : std::nullopt;
}

void check_signals() {
  const AcquireGil gil;
  if (PyErr_CheckSignals() != 0) throw_python_error();
}

void define_graph(nb::module_& m) {
  nb::class_<NodeHandle>(m, "_NodeHandle")
      .def("name", [](const NodeHandle& self) { return self.node->name(); })
      .def("address",
           [](const NodeHandle& self) { return reinterpret_cast<uintptr_t>(self.node.get()); })
      .def("sequence_nr", [](const NodeHandle& self) { return self.node->sequence_nr(); })
      .def("leaf",
           [](const NodeHandle& self) {
             return self.node->leaf() != nullptr ? *self.node->leaf() : Tensor();
           })
      .def("ctx",
           [](const NodeHandle& self) {
             const auto* custom = dynamic_cast<const PythonFunctionNode*>(self.node.get());
             return nb::borrow(custom != nullptr ? custom->ctx() : Py_None);
           })
      .def("edges",
           [](const NodeHandle& self) {
             nb::list edges;
             for (const autograd::Edge& edge : self.node->next_edges())
               edges.append(nb::make_tuple(handle_of(edge.function), edge.input_nr));
             return edges;
           })
      .def("pre_hooks",
           [](const NodeHandle& self) { return hook_dict<NodeHooks>(self.node->hooks().before); })
      .def("post_hooks",
           [](const NodeHandle& self) { return hook_dict<NodeHooks>(self.node->hooks().after); });
  m.def("_grad_fn", [](const Tensor& tensor) { return handle_of(tensor.grad_fn()); });
  m.def("_gradient_hooks", [](const Tensor& tensor) {
    return hook_dict<TensorHooks>(autograd::gradient_hooks(tensor));
  });
  m.def("_post_accumulate_hooks", [](const Tensor& tensor) {
    return hook_dict<TensorHooks>(autograd::post_accumulate_hooks(tensor));
  });
}

void define_functions(nb::module_& m) {
  using Context = autograd::AutogradContext;
  nb::class_<Context>(m, "_FunctionContext")
      .def("save_for_backward", &Context::save_for_backward)
      .def("saved_tensors",
           [](const Context& self) { return tuple_of(self.get_saved_variables()); })
      .def("mark_dirty", &Context::mark_dirty)
      .def("mark_non_differentiable", &Context::mark_non_differentiable)
      .def("set_materialize_grads", &Context::set_materialize_grads);
  nb::class_<FunctionCall>(m, "_FunctionCall")
      .def(nb::init<nb::handle, std::string, variable_list>())
      .def("context", [](const FunctionCall& self) { return self.node->context(); })
      .def("finish", [](const FunctionCall& self, variable_list outputs) {
        self.node->end_forward(outputs);
        return outputs;
      });
}

}  // namespace

int traverse_autograd(const Tensor& tensor, visitproc visit, void* arg) {
  int status = 0;
  const Node* node = autograd::visit_owned_hooks(tensor, [&](const GradientHooks& list) {
    for (const auto& entry : list.entries()) {
      const auto* found = entry.second.target<TensorHooks>();
      if (found != nullptr && status == 0 && found->hooks.use_count() == 1)
        status = visit(found->hooks.get(), arg);
    }
  });
  const auto* custom = dynamic_cast<const PythonFunctionNode*>(node);
  return status == 0 && custom != nullptr ? visit(custom->ctx(), arg) : status;
}

ANDON_PYTHON_SECTION(autograd, m) {
  autograd::set_interrupt_check(check_signals);
  m.def("is_grad_enabled", GradMode::is_enabled, "Whether ops on this thread are recorded.");
  m.def("_set_grad_enabled", GradMode::set_enabled);
  m.def("is_inference_mode_enabled", InferenceMode::is_enabled);
  m.def("_set_inference_mode", [](bool enabled) { thread_state().inference = enabled; });
  m.def("is_anomaly_enabled", autograd::AnomalyMode::is_enabled);
  m.def("_set_anomaly_enabled", autograd::AnomalyMode::set_enabled);
  m.def("_backward", [](const variable_list& tensors, const variable_list& grads, bool retain_graph,
                        bool create_graph, const variable_list& inputs) {
    const ReleaseGilFor release(ReleaseGilFor::kLargeWork);
    autograd::backward(tensors, grads, retain_graph, create_graph, inputs);
  });
  m.def("_grad",
        [](const variable_list& outputs, const variable_list& inputs, const variable_list& grads,
           bool retain_graph, bool create_graph, bool allow_unused) {
          const ReleaseGilFor release(ReleaseGilFor::kLargeWork);
          return autograd::grad(outputs, inputs, grads, retain_graph, create_graph, allow_unused);
        });
  define_graph(m);
  define_functions(m);
}

}  // namespace andon::python
