// Python objects from a pickle's graph, for loading with `weights_only`. This builds numbers,
// strings and plain containers; a policy object decides about everything else.
#include <nanobind/stl/string.h>

#include <algorithm>

#include "andon/serialize/pickle_graph.h"
#include "bindings.h"

namespace andon::python {
namespace {

using serialize::PickleGraph;
using Id = PickleGraph::Id;
using Kind = PickleGraph::Kind;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

class ObjectBuilder {
 public:
  ObjectBuilder(std::string_view pickle, nb::object policy)
      : graph_(pickle), policy_(std::move(policy)), built_(graph_.size()) {}

  nb::object run() { return build(graph_.root(), 0).object; }

 private:
  struct Built {
    nb::object object;
    /// What hashing or copying it could cost, with shared parts counted at each use.
    uint64_t weight = 1;
    /// Python hashes a tuple by unguarded recursion, and shared parts hide how deep one is.
    int height = 0;
  };

  const Built& build(Id id, int depth) {
    Built& self = built_[id];
    graph_.check_limits(depth + self.height, work_);
    if (self.object.is_valid()) return self;
    const Kind kind = graph_.kind(id);
    if (kind <= Kind::Global) {
      self.object = build_leaf(id, self);
      return self;
    }

    int height = 0;
    const auto part = [&](Id part_id) -> const Built& {
      const Built& child = build(part_id, depth + 1);
      self.weight = std::min(self.weight + child.weight, graph_.work_limit() + 1);
      height = std::max(height, child.height + 1);
      return child;
    };
    const PickleGraph::Parts& parts = graph_.parts(id);
    nb::list inputs;
    for (const Id input : parts.inputs) inputs.append(part(input).object);
    // In a cycle, an input has built this object already.
    if (self.object.is_valid()) return self;
    self.object = create(kind, nb::tuple(inputs), self.weight);

    for (const Id item : parts.items) append(self.object, part(item));
    for (size_t i = 0; i < parts.entries.size(); i += 2) {
      const Built& key = part(parts.entries[i]);
      set_item(self.object, key, part(parts.entries[i + 1]));
    }
    if (parts.state) set_state(self.object, part(*parts.state).object);
    self.height = height;
    return self;
  }

  nb::object build_leaf(Id id, Built& self) {
    switch (graph_.kind(id)) {
      case Kind::None:
        return nb::none();
      case Kind::Bool:
        return nb::bool_(graph_.integer(id) != 0);
      case Kind::Int:
        return nb::int_(graph_.integer(id));
      case Kind::Float:
        return nb::float_(graph_.real(id));
      case Kind::Global:
        return policy_.attr("find_global")(decoded(graph_.global_name(id)));
      default:
        self.weight += graph_.text(id).size();
        return build_text(graph_.kind(id), graph_.text(id));
    }
  }

  static nb::object decoded(std::string_view text) {
    return checked(
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogatepass"));
  }

  nb::object build_text(Kind kind, std::string_view text) {
    if (kind == Kind::String) return decoded(text);
    nb::object bytes = nb::bytes(text.data(), text.size());
    if (kind == Kind::Bytes) return bytes;
    if (kind == Kind::OldString) return policy_.attr("decode")(bytes);
    return nb::int_(0).attr("from_bytes")(bytes, "little", nb::arg("signed") = true);
  }

  nb::object create(Kind kind, const nb::tuple& inputs, uint64_t weight) {
    if (kind == Kind::List) return nb::list();
    if (kind == Kind::Dict) return nb::dict();
    if (kind == Kind::Tuple) return inputs;
    charge(weight);
    const char* method = kind == Kind::Call  ? "call"
                         : kind == Kind::New ? "new"
                                             : "persistent_load";
    return policy_.attr(method)(*inputs);
  }

  void append(const nb::object& container, const Built& item) {
    if (PyList_CheckExact(container.ptr()))
      return nb::borrow<nb::list>(container).append(item.object);
    const bool is_set = PySet_Check(container.ptr());
    if (is_set) charge(item.weight);
    container.attr(is_set ? "add" : "append")(item.object);
  }

  void set_item(const nb::object& container, const Built& key, const Built& value) {
    ANDON_CHECK_AS(Unpickling, nb::isinstance<nb::dict>(container),
                   "load: the pickle is damaged: it sets a key of {}, which is no dict",
                   nb::inst_name(container).c_str());
    charge(key.weight);
    container[key.object] = value.object;
  }

  // A state is a dict or a pair of them, which is copied one level deep.
  void set_state(const nb::object& object, const nb::object& state) {
    const auto charge_for = [&](nb::handle part) {
      charge(nb::isinstance<nb::dict>(part) ? nb::len(part) : 1);
    };
    charge_for(state);
    if (nb::isinstance<nb::tuple>(state)) {
      for (const nb::handle part : state) charge_for(part);
    }
    policy_.attr("set_state")(object, state);
  }

  void charge(uint64_t work) { graph_.check_limits(0, work_ += work); }

  PickleGraph graph_;
  nb::object policy_;
  std::vector<Built> built_;
  uint64_t work_ = 0;
};

}  // namespace

ANDON_PYTHON_SECTION(unpickle, m) {
  using namespace nb::literals;

  m.def(
      "_unpickle",
      [](const nb::bytes& pickle, nb::object policy) {
        return ObjectBuilder({pickle.c_str(), pickle.size()}, std::move(policy)).run();
      },
      "pickle"_a, "policy"_a);
  m.def(
      "_pickled_globals",
      [](const nb::bytes& pickle) {
        const PickleGraph graph({pickle.c_str(), pickle.size()});
        nb::list names;
        for (Id id = 0; id < graph.size(); ++id) {
          if (graph.kind(id) == Kind::Global) names.append(graph.global_name(id));
        }
        return names;
      },
      "pickle"_a);
}

}  // namespace andon::python
