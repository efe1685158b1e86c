// Makes a Python function or method of each op in the operator table, and runs it.
#include <algorithm>
#include <deque>
#include <map>

#include "arguments.h"
#include "parts.h"

namespace andon::python {
namespace {

// All the overloads of one name, as a function or as a method.
struct Callable {
  PyMethodDef definition;
  std::vector<Overload> overloads;
  std::string doc;
  bool is_method;
  /// What Python calls, and what `__torch_function__` is given as `func`.
  PyObject* object;
};

// Python passes a C function no context, so each callable needs a function of its own.
constexpr size_t kMaxCallables = 1536;
std::array<const Callable*, kMaxCallables> callables;

[[noreturn]] void fail_to_match(const Callable& callable, const Call& call) {
  std::string message = format("{}(): ", callable.definition.ml_name);
  const bool several = callable.overloads.size() > 1;
  if (several) message += "no overload takes these arguments:";
  for (const Overload& overload : callable.overloads) {
    if (overload.deprecated) continue;
    std::string why;
    Arguments().match(overload, call, true, &why);
    message += several ? format("\n  {}: {}", overload.op->signature, why) : why;
  }
  throw Error(ErrorKind::Type, message);
}

PyObject* tuple_of(const Overload& overload, TensorList tensors) {
  Owned tuple(PyTuple_New(static_cast<Py_ssize_t>(tensors.size())));
  for (size_t i = 0; i < tensors.size(); ++i) PyTuple_SET_ITEM(tuple.get(), i, wrap(tensors[i]));
  const ArrayRef<const char*> names = overload.op->result_names;
  if (names.size() < 2 || *names[0] == '\0') return tuple.release();
  if (overload.result_type == nullptr) {
    std::string fields;
    for (const char* name : names) fields += std::string(name) + " ";
    const Owned module(PyImport_ImportModule("andon.return_types"));
    overload.result_type =
        Owned(PyObject_CallMethod(module.get(), "_named", "ss", overload.op->name, fields.c_str()))
            .release();
  }
  // Past the class's own constructor, whose checks are for pickles and would double a small call.
  const Owned arguments(PyTuple_Pack(1, tuple.get()));
  auto* type = reinterpret_cast<PyTypeObject*>(overload.result_type);
  return Owned(PyTuple_Type.tp_new(type, arguments.get(), nullptr)).release();
}

// A factory has no tensor to go by, so its numbers tell how large the work is.
int64_t work_of(const Operator& op, const Arguments& arguments) {
  if ((op.flags & Operator::kView) != 0) return 0;
  int64_t work = arguments.work();
  if (op.parameters.empty() || op.parameters[0].type == ValueType::Tensor) return work;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    const Argument& value = arguments.values()[i];
    if (value.given && op.parameters[i].type == ValueType::Int)
      work = std::max(work, value.integer);
    if (value.given && op.parameters[i].type == ValueType::Scalar)
      work = std::max(work, value.scalar.toLong());
  }
  return work;
}

PyObject* run_with_out(const Overload& overload, const Arguments& arguments) {
  const Operator& op = *overload.op;
  const size_t count = op.result_names.size();
  PyObject* given = arguments.out();
  SmallVector<Tensor, 3> out;
  if (count == 1 && is_tensor(given)) out.push_back(unwrap(given));
  if (count > 1 && (PyTuple_Check(given) || PyList_Check(given))) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(given); ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(given, i);
      ANDON_CHECK_TYPE(is_tensor(item), "{}(): out must hold Tensors, got {}", op.name,
                       type_name(item));
      out.push_back(unwrap(item));
    }
  }
  ANDON_CHECK_TYPE(out.size() == count, "{}(): out must be {}, got {}", op.name,
                   count == 1 ? "a Tensor" : format("a tuple of {} Tensors", count),
                   type_name(given));
  {
    const ReleaseGilFor release(work_of(op, arguments));
    op.call_out(arguments.values(), out.data());
  }
  return count == 1 ? Py_NewRef(given) : tuple_of(overload, out);
}

PyObject* run(const Overload& overload, const Arguments& arguments) {
  if (overload.deprecated) {
    warn(format("{}: a number before the tensors is deprecated; pass it as {}=", overload.op->name,
                overload.op->parameters.back().name));
  }
  if (arguments.out() != nullptr) return run_with_out(overload, arguments);
  const Operator& op = *overload.op;
  Results results;
  {
    const ReleaseGilFor release(work_of(op, arguments));
    op.call(arguments.values(), results);
  }
  if ((op.flags & Operator::kInPlace) != 0) return Py_NewRef(arguments.first());
  switch (op.returns) {
    case ValueType::Tensor:
      return wrap(std::move(results.tensors[0]));
    case ValueType::TensorList:
    case ValueType::TensorTuple:
      return tuple_of(overload, results.tensors);
    case ValueType::Dtype:
      return wrap(static_cast<ScalarType>(results.scalar.toInt()));
    case ValueType::Nothing:
      Py_RETURN_NONE;
    default:
      return wrap(results.scalar);
  }
}

PyObject* offer(const Callable& callable, Call call) {
  // A function's `self` is its module.
  if (!callable.is_method) call.self = nullptr;
  return try_override(callable.object, call);
}

ANDON_NOINLINE PyObject* dispatch(PyObject* self, PyObject* const* args, Py_ssize_t count,
                                  PyObject* names, size_t index) {
  return guarded([&] {
    const Callable& callable = *callables[index];
    const Call call{self, args, static_cast<size_t>(count), names};
    // Only a mode makes every call suspect. Otherwise it is the parser that notices an override.
    const bool offered = watchers != 0;
    if (PyObject* result = offered ? offer(callable, call) : nullptr) return result;
    Arguments arguments;
    for (const bool lenient : {false, true}) {
      for (const Overload& overload : callable.overloads) {
        if (!arguments.match(overload, call, lenient)) continue;
        if (arguments.met_subclass() && !offered) {
          if (PyObject* result = offer(callable, call)) return result;
        }
        return run(overload, arguments);
      }
    }
    if (PyObject* result = offered ? nullptr : offer(callable, call)) return result;
    fail_to_match(callable, call);
  });
}

template <size_t kIndex>
PyObject* entry(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  return dispatch(self, args, count, names, kIndex);
}

template <size_t... kIndices>
constexpr auto make_entries(std::index_sequence<kIndices...> /*indices*/) {
  return std::array<decltype(&entry<0>), kMaxCallables>{entry<kIndices>...};
}

// A function of `module`, or a method if that is null. The result is borrowed, and lives for good.
PyObject* define(const std::vector<const Operator*>& overloads, PyObject* module) {
  static constexpr auto kEntries = make_entries(std::make_index_sequence<kMaxCallables>());
  // Never destroyed: Python keeps pointers to the definitions.
  static auto* const all = new std::deque<Callable>;
  const size_t index = all->size();
  ANDON_CHECK(index < kMaxCallables, "there are more than kMaxCallables = {} ops", kMaxCallables);
  Callable& callable = all->emplace_back();
  callable.is_method = module == nullptr;
  for (const Operator* op : overloads) {
    callable.overloads.emplace_back(*op, callable.is_method);
    callable.doc.append(op->name).append(op->signature).append("\n");
  }
  for (size_t i = 0; i < overloads.size(); ++i) {
    if (auto old = callable.overloads[i].with_factor_first())
      callable.overloads.push_back(*std::move(old));
  }
  callable.doc.append("\n").append(overloads[0]->doc);
  callable.definition = {overloads[0]->name, as_method(kEntries[index]),
                         METH_FASTCALL | METH_KEYWORDS, callable.doc.c_str()};
  callables[index] = &callable;
  callable.object =
      Owned(callable.is_method ? PyDescr_NewMethod(tensor_base_type, &callable.definition)
                               : PyCFunction_NewEx(&callable.definition, module,
                                                   Owned(PyModule_GetNameObject(module)).get()))
          .release();
  return callable.object;
}

void add_attribute(PyObject* target, const char* name, PyObject* value) {
  if (PyObject_SetAttrString(target, name, value) != 0) throw_python_error();
}

}  // namespace

void define_ops(PyObject* all, PyObject* functions) {
  std::map<std::string_view, std::vector<const Operator*>> by_name;
  for (const ArrayRef<Operator> family : operator_table()) {
    for (const Operator& op : family) by_name[op.name].push_back(&op);
  }
  const Owned exported(PyList_New(0));
  for (auto& [name, overloads] : by_name) {
    PyObject* function = define(overloads, all);
    add_attribute(all, name.data(), function);
    if (std::ranges::any_of(
            overloads, [](const Operator* op) { return (op->flags & Operator::kFunction) != 0; })) {
      add_attribute(functions, name.data(), function);
      if (PyList_Append(exported.get(), Owned(PyUnicode_FromString(name.data())).get()) != 0)
        throw_python_error();
    }
    std::erase_if(overloads,
                  [](const Operator* op) { return (op->flags & Operator::kMethod) == 0; });
    if (overloads.empty()) continue;
    add_attribute(reinterpret_cast<PyObject*>(tensor_base_type), name.data(),
                  define(overloads, nullptr));
  }
  add_attribute(functions, "__all__", exported.get());
}

}  // namespace andon::python
