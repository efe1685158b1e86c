#include "andon/nn/modules/container.h"

namespace andon::nn {
namespace {

// A copy with the mode and hooks of `original`, and no children yet.
template <class M>
std::shared_ptr<M> childless_copy(const M& original) {
  ANDON_CHECK(original.parameters(false).empty() && original.buffers(false).empty(),
              "clone: a container cannot be cloned once it has tensors of its own");
  auto copy = std::make_shared<M>(original);
  for (const auto& child : original.named_children()) copy->unregister_module(child.key());
  return copy;
}

// For a clone, which needs tensors of its own to point at copied memory.
void register_anew(Module& module, OrderedDict<std::string, Tensor>& parameters) {
  for (auto& [key, parameter] : parameters) {
    parameter = module.register_parameter(key, parameter.data(), parameter.requires_grad());
  }
}

}  // namespace

SequentialImpl::SequentialImpl(std::initializer_list<NamedAnyModule> modules) {
  for (const NamedAnyModule& named : modules) append(named.name, named.module);
}

void SequentialImpl::append(const AnyModule& module) { append(std::to_string(size()), module); }

void SequentialImpl::append(const std::string& name, const AnyModule& module) {
  register_module(name, module.ptr());
  modules_.push_back(module);
}

AnyValue SequentialImpl::forward_rest(AnyValue value) const {
  for (size_t i = 1; i < modules_.size(); ++i) value = modules_[i].any_forward(std::move(value));
  return value;
}

Module::Ptr SequentialImpl::clone(const std::optional<Device>& device) const {
  const auto copy = childless_copy(*this);
  copy->modules_.clear();
  for (size_t i = 0; i < modules_.size(); ++i) {
    copy->append(named_children()[i].key(), modules_[i].clone(device));
  }
  return copy;
}

void ModuleListImpl::place(size_t index, const Ptr& module) {
  ANDON_CHECK_INDEX(index <= size(), "index {} is out of range for {} modules", index, size());
  register_module(std::to_string(size()), module);
  modules_.insert(modules_.begin() + static_cast<ptrdiff_t>(index), module);
  for (size_t i = index; i < size(); ++i) replace_module(std::to_string(i), modules_[i]);
}

Module::Ptr ModuleListImpl::clone(const std::optional<Device>& device) const {
  const auto copy = childless_copy(*this);
  copy->modules_.clear();
  for (const Ptr& module : modules_) copy->push_back(module->clone(device));
  return copy;
}

Module::Ptr ModuleDictImpl::pop(const std::string& key) {
  Ptr module = (*this)[key];
  unregister_module(key);
  return module;
}

void ModuleDictImpl::clear() {
  for (const std::string& key : keys()) unregister_module(key);
}

Module::Ptr ModuleDictImpl::clone(const std::optional<Device>& device) const {
  const auto copy = childless_copy(*this);
  for (const auto& [key, module] : *this) copy->insert(key, module->clone(device));
  return copy;
}

ParameterDictImpl::ParameterDictImpl(const Tensors& parameters) {
  for (const auto& [key, parameter] : parameters) insert(key, parameter);
}

void ParameterDictImpl::reset() { register_anew(*this, parameters_); }

Tensor& ParameterDictImpl::insert(const std::string& key, const Tensor& parameter) {
  return parameters_.insert(key, register_parameter(key, parameter, parameter.requires_grad()));
}

void ParameterListImpl::reset() { register_anew(*this, parameters_); }

void ParameterListImpl::append(const Tensor& parameter) {
  const std::string key = std::to_string(size());
  parameters_.insert(key, register_parameter(key, parameter, parameter.requires_grad()));
}

}  // namespace andon::nn
