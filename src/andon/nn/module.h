// The base class of every network and layer.
#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "andon/nn/ordered_dict.h"
#include "andon/serialize/value.h"

namespace andon::nn {

template <class Impl>
class ModuleHolder;

/// What `load_state_dict` did not find, and what it found no place for.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// Holds parameters, buffers and other modules under the names that checkpoints use. A subclass
/// registers them in its constructor, and defines a `forward` of any signature.
class ANDON_API Module : public std::enable_shared_from_this<Module> {
 public:
  using Ptr = std::shared_ptr<Module>;
  /// May replace the elements of `inputs`, which are the tensors among the arguments of `forward`.
  using ForwardPreHook = std::function<void(Module& module, std::vector<Tensor>& inputs)>;
  /// May replace `output`.
  using ForwardHook =
      std::function<void(Module& module, const std::vector<Tensor>& inputs, Tensor& output)>;

  Module();
  explicit Module(std::string name);
  Module(const Module& other);
  Module(Module&& other) noexcept;
  Module& operator=(const Module& other);
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  /// The name given to the constructor, or else that of the class.
  std::string name() const;

  /// An undefined tensor reserves the name, and is left out of every listing.
  Tensor& register_parameter(std::string name, Tensor tensor, bool requires_grad = true);
  /// State that is not trained. A `persistent` buffer is part of `state_dict`.
  Tensor& register_buffer(std::string name, Tensor tensor, bool persistent = true);
  template <class M>
  std::shared_ptr<M> register_module(const std::string& name, std::shared_ptr<M> module) {
    add_child(name, module);
    return module;
  }
  template <class M>
  std::shared_ptr<M> register_module(const std::string& name, const ModuleHolder<M>& module) {
    return register_module(name, module.ptr());
  }
  template <class M>
  std::shared_ptr<M> replace_module(const std::string& name, std::shared_ptr<M> module) {
    replace_child(name, module);
    return module;
  }
  template <class M>
  std::shared_ptr<M> replace_module(const std::string& name, const ModuleHolder<M>& module) {
    return replace_module(name, module.ptr());
  }
  void unregister_module(const std::string& name);

  /// Depth first. A shared tensor or module appears once, under its first name.
  std::vector<Tensor> parameters(bool recurse = true) const;
  OrderedDict<std::string, Tensor> named_parameters(bool recurse = true) const;
  std::vector<Tensor> buffers(bool recurse = true) const;
  OrderedDict<std::string, Tensor> named_buffers(bool recurse = true) const;
  /// `include_self` needs this module to be owned by a `shared_ptr` or a holder.
  std::vector<Ptr> modules(bool include_self = true) const;
  OrderedDict<std::string, Ptr> named_modules(const std::string& prefix = "",
                                              bool include_self = true) const;
  std::vector<Ptr> children() const { return children_.values(); }
  const OrderedDict<std::string, Ptr>& named_children() const { return children_; }

  /// Visits this module, then all below it.
  void apply(const std::function<void(Module&)>& function);
  void apply(const std::function<void(const std::string&, Module&)>& function,
             const std::string& prefix = "");
  void apply(const std::function<void(const Module&)>& function) const;
  void apply(const std::function<void(const std::string&, const Module&)>& function,
             const std::string& prefix = "") const;
  /// These two need this module to be owned by a `shared_ptr` or a holder.
  void apply(const std::function<void(const Ptr&)>& function) const;
  void apply(const std::function<void(const std::string&, const Ptr&)>& function,
             const std::string& prefix = "") const;

  /// This module as an `M`, which may name a holder; null if it is something else.
  template <class M>
  auto* as() noexcept {
    if constexpr (requires { typename M::ContainedType; }) {
      return dynamic_cast<typename M::ContainedType*>(this);
    } else {
      return dynamic_cast<M*>(this);
    }
  }
  template <class M>
  const auto* as() const noexcept {
    return const_cast<Module*>(this)->as<M>();
  }

  virtual void train(bool on = true);
  void eval() { train(false); }
  virtual bool is_training() const noexcept { return is_training_; }
  virtual void zero_grad(bool set_to_none = true);

  /// Moves every tensor and casts the floating ones. All of them keep their identity.
  virtual void to(Device device, ScalarType dtype, bool non_blocking = false);
  virtual void to(ScalarType dtype, bool non_blocking = false);
  virtual void to(Device device, bool non_blocking = false);

  /// A deep copy, which leaves the random stream where it was. The class must derive from
  /// `Cloneable`.
  virtual Ptr clone(const std::optional<Device>& device = std::nullopt) const;

  /// Every parameter and persistent buffer by dotted path, detached but not copied.
  serialize::Dict state_dict() const;
  /// Copies values in, or throws and changes nothing. With `strict` the keys must match exactly.
  IncompatibleKeys load_state_dict(const Value& state_dict, bool strict = true);

  /// Hooks run when the module is called through its holder or by a container, but not when
  /// `forward` is called directly. Each function returns a handle for `remove_hook`.
  unsigned register_forward_pre_hook(ForwardPreHook hook);
  unsigned register_forward_hook(ForwardHook hook);
  void remove_hook(unsigned handle);

  /// Writes this module's name and settings; `operator<<` adds its children.
  virtual void pretty_print(std::ostream& stream) const;

 private:
  template <class Derived>
  friend class Cloneable;
  friend struct HookRunner;

  using Tensors = OrderedDict<std::string, Tensor>;
  using Visitor = FunctionRef<void(const std::string& path, const Module& module)>;

  void check_new_name(const char* kind, const std::string& name) const;
  void add_child(std::string name, Ptr child);
  void replace_child(const std::string& name, Ptr child);
  void check_child(const std::string& name, const Ptr& child) const;
  void visit(const std::string& path, bool once_each, Visitor visitor) const;
  Tensors gather(Tensors Module::*store, bool recurse) const;
  void convert(std::optional<Device> device, std::optional<ScalarType> dtype, bool non_blocking);
  /// Gives `copy`, which shares the members of this module, members of its own.
  Ptr finish_clone(Ptr copy, const std::optional<Device>& device) const;
  // `Cloneable` supplies these two. `assign` takes a module of the same class.
  virtual void register_members();
  virtual void assign(Module&& other);

  std::string name_;
  Tensors parameters_;
  Tensors buffers_;
  std::vector<std::string> transient_buffers_;
  OrderedDict<std::string, Ptr> children_;
  OrderedDict<unsigned, ForwardPreHook> pre_hooks_;
  OrderedDict<unsigned, ForwardHook> hooks_;
  unsigned next_hook_ = 0;
  bool is_training_ = true;
};

ANDON_API std::ostream& operator<<(std::ostream& stream, const Module& module);

/// Gives `Derived` a `clone`. It must register its members in `reset`, not in its constructor.
template <class Derived>
class Cloneable : public Module {
 public:
  using Module::Module;

  virtual void reset() = 0;

  Ptr clone(const std::optional<Device>& device = std::nullopt) const override {
    return finish_clone(std::make_shared<Derived>(static_cast<const Derived&>(*this)), device);
  }

 private:
  void register_members() override { reset(); }
  void assign(Module&& other) override {
    static_cast<Derived&>(*this) = std::move(static_cast<Derived&>(other));
  }
};

}  // namespace andon::nn
