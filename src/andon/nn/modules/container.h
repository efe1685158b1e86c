// Modules that hold other modules or parameters.
#pragma once

#include "andon/nn/any_module.h"

namespace andon::nn {

/// A module with its name, for `Sequential({{"first", a}, {"second", b}})`.
struct NamedAnyModule {
  template <class M>
  NamedAnyModule(std::string key, M&& value)
      : name(std::move(key)), module(std::forward<M>(value)) {}

  std::string name;
  AnyModule module;
};

/// What the containers share: their members are their children, which a clone clones.
template <class Derived>
class Container : public Cloneable<Derived> {
 public:
  void reset() override {}

  size_t size() const { return this->named_children().size(); }
  bool is_empty() const { return size() == 0; }

 protected:
  template <class M>
  static std::shared_ptr<M> cast(const Module::Ptr& module) {
    auto typed = std::dynamic_pointer_cast<M>(module);
    ANDON_CHECK_TYPE(typed != nullptr, "expected a {}, got {}", platform::type_name(typeid(M)),
                     module->name());
    return typed;
  }
};

/// Feeds each module's output to the next.
class ANDON_API SequentialImpl : public Container<SequentialImpl> {
 public:
  SequentialImpl() = default;
  /// Takes holders, `shared_ptr`s, `AnyModule`s or modules by value.
  template <class... Modules>
  requires((std::is_constructible_v<AnyModule, Modules> &&
            !std::is_same_v<std::decay_t<Modules>,
                            SequentialImpl>)&&...) explicit SequentialImpl(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }
  explicit SequentialImpl(std::initializer_list<NamedAnyModule> modules);

  template <class Result = Tensor, class... Args>
  Result forward(Args&&... args) {
    ANDON_CHECK(!is_empty(), "cannot call an empty Sequential");
    AnyValue first = modules_.front().any_forward(std::forward<Args>(args)...);
    return std::move(forward_rest(std::move(first)).template get<Result>());
  }

  template <class M>
  void push_back(M&& module) {
    append(AnyModule(std::forward<M>(module)));
  }
  template <class M>
  void push_back(const std::string& name, M&& module) {
    append(name, AnyModule(std::forward<M>(module)));
  }
  template <class Modules>
  void extend(const Modules& modules) {
    for (const auto& module : std::vector(modules.begin(), modules.end())) push_back(module);
  }

  template <class M = Module>
  std::shared_ptr<M> ptr(size_t index) const {
    return cast<M>(named_children()[index].value());
  }
  template <class M>
  M& at(size_t index) const {
    return *ptr<M>(index);
  }
  Ptr operator[](size_t index) const { return ptr(index); }
  auto begin() { return modules_.begin(); }
  auto end() { return modules_.end(); }
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

  Ptr clone(const std::optional<Device>& device = std::nullopt) const override;

 private:
  void append(const AnyModule& module);
  void append(const std::string& name, const AnyModule& module);
  AnyValue forward_rest(AnyValue value) const;

  std::vector<AnyModule> modules_;
};

class Sequential : public ModuleHolder<SequentialImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  using Impl = SequentialImpl;

  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> modules)
      : ModuleHolder(std::make_shared<SequentialImpl>(modules)) {}
};

/// A list of modules, registered by position. Call one through `list[i]->as<Linear>()`.
class ANDON_API ModuleListImpl : public Container<ModuleListImpl> {
 public:
  ModuleListImpl() = default;
  template <class... Modules>
  requires(!std::is_same_v<std::decay_t<Modules>, ModuleListImpl> &&
           ...) explicit ModuleListImpl(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  template <class M>
  void push_back(M&& module) {
    insert(size(), std::forward<M>(module));
  }
  template <class M>
  void insert(size_t index, M&& module) {
    place(index, share_module(std::forward<M>(module)));
  }
  template <class Modules>
  void extend(const Modules& modules) {
    for (const auto& module : std::vector(modules.begin(), modules.end())) push_back(module);
  }

  template <class M = Module>
  std::shared_ptr<M> ptr(size_t index) const {
    return cast<M>(named_children()[index].value());
  }
  template <class M>
  M& at(size_t index) const {
    return *ptr<M>(index);
  }
  Ptr operator[](size_t index) const { return ptr(index); }
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }

  Ptr clone(const std::optional<Device>& device = std::nullopt) const override;

 private:
  void place(size_t index, const Ptr& module);

  std::vector<Ptr> modules_;
};
ANDON_MODULE(ModuleList);

/// A dict of modules, registered by key.
class ANDON_API ModuleDictImpl : public Container<ModuleDictImpl> {
 public:
  using Items = std::vector<std::pair<std::string, Ptr>>;

  ModuleDictImpl() = default;
  explicit ModuleDictImpl(const Items& modules) { update(modules); }
  explicit ModuleDictImpl(const OrderedDict<std::string, Ptr>& modules) { update(modules); }

  /// Adds a module, or replaces the one with that key.
  template <class M>
  void insert(const std::string& key, M&& module) {
    const Ptr shared = share_module(std::forward<M>(module));
    contains(key) ? replace_module(key, shared) : register_module(key, shared);
  }
  template <class Pairs = Items>
  void update(const Pairs& modules) {
    for (const auto& [key, module] : modules) insert(key, module);
  }
  Ptr pop(const std::string& key);
  void clear();

  bool contains(const std::string& key) const { return named_children().contains(key); }
  bool empty() const { return is_empty(); }
  Ptr operator[](const std::string& key) const { return named_children()[key]; }
  template <class M>
  M& at(const std::string& key) const {
    return *cast<M>((*this)[key]);
  }
  std::vector<std::string> keys() const { return named_children().keys(); }
  std::vector<Ptr> values() const { return children(); }
  Items items() const { return {named_children().begin(), named_children().end()}; }
  auto begin() const { return named_children().begin(); }
  auto end() const { return named_children().end(); }

  Ptr clone(const std::optional<Device>& device = std::nullopt) const override;
};
ANDON_MODULE(ModuleDict);

/// Parameters by key. Each keeps its `requires_grad`.
class ANDON_API ParameterDictImpl : public Cloneable<ParameterDictImpl> {
 public:
  using Tensors = OrderedDict<std::string, Tensor>;

  explicit ParameterDictImpl(const Tensors& parameters = {});

  void reset() override;
  Tensor& insert(const std::string& key, const Tensor& parameter);

  bool contains(const std::string& key) const { return parameters_.contains(key); }
  const Tensor& get(const std::string& key) const { return parameters_[key]; }
  const Tensor& operator[](const std::string& key) const { return get(key); }
  std::vector<std::string> keys() const { return parameters_.keys(); }
  std::vector<Tensor> values() const { return parameters_.values(); }
  size_t size() const { return parameters_.size(); }
  bool is_empty() const { return size() == 0; }
  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }

 private:
  Tensors parameters_;
};
ANDON_MODULE(ParameterDict);

/// Parameters by position. Each keeps its `requires_grad`.
class ANDON_API ParameterListImpl : public Cloneable<ParameterListImpl> {
 public:
  template <class... Tensors>
  requires(std::is_same_v<Tensors, Tensor>&&...) explicit ParameterListImpl(
      const Tensors&... parameters) {
    (append(parameters), ...);
  }

  void reset() override;
  void append(const Tensor& parameter);

  const Tensor& at(size_t index) const { return parameters_[index].value(); }
  const Tensor& operator[](size_t index) const { return at(index); }
  size_t size() const { return parameters_.size(); }
  bool is_empty() const { return size() == 0; }
  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }

 private:
  OrderedDict<std::string, Tensor> parameters_;
};
ANDON_MODULE(ParameterList);

/// A function as a module: `Functional(leaky_relu, 0.2)` passes the input, then those arguments.
class ANDON_API FunctionalImpl : public Cloneable<FunctionalImpl> {
 public:
  template <class Function, class... Args>
  requires std::is_invocable_r_v<Tensor, Function&, Tensor, const Args&...>
  explicit FunctionalImpl(Function function, Args... args)
      : function_([=](Tensor input) mutable { return function(std::move(input), args...); }) {}

  void reset() override {}
  Tensor forward(Tensor input) { return function_(std::move(input)); }

 private:
  std::function<Tensor(Tensor)> function_;
};
ANDON_MODULE(Functional);

}  // namespace andon::nn
