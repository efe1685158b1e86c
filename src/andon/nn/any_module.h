// A module whose type, and the signature of whose `forward`, are known only at run time.
#pragma once

#include <any>

#include "andon/core/platform/type_name.h"
#include "andon/nn/holder.h"

namespace andon::nn {

/// An argument or result of `AnyModule`.
class ANDON_API AnyValue {
 public:
  template <class T>
  requires(!std::is_same_v<T, AnyValue>) explicit AnyValue(T value) : value_(std::move(value)) {}

  /// Null unless the value is exactly a `T`.
  template <class T>
  T* try_get() {
    return std::any_cast<T>(&value_);
  }
  template <class T>
  T& get() {
    ANDON_CHECK_TYPE(try_get<T>() != nullptr, "forward: expected a value of type {}, got {}",
                     platform::type_name(typeid(T)), platform::type_name(value_.type()));
    return *try_get<T>();
  }

 private:
  std::any value_;
};

template <class M>
concept HandleOrModule = ModuleHandle<M> || std::is_base_of_v<Module, std::decay_t<M>>;

/// Arguments must have exactly the types that `forward` declares. Those with a default may be
/// left out.
class ANDON_API AnyModule {
 public:
  AnyModule() = default;
  /// Takes a holder, a `shared_ptr` or a module by value.
  template <class M>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint excludes AnyModule
  requires(HandleOrModule<M>) explicit AnyModule(M&& module) {
    auto shared = share_module(std::forward<M>(module));
    bind<typename decltype(shared)::element_type>();
    module_ = std::move(shared);
  }
  template <class M>
  AnyModule& operator=(std::shared_ptr<M> module) {
    return *this = AnyModule(std::move(module));
  }

  template <class... Args>
  AnyValue any_forward(Args&&... args) const {
    std::vector<AnyValue> values;
    (values.emplace_back(std::forward<Args>(args)), ...);
    return invoke(values);
  }
  template <class Result = Tensor, class... Args>
  Result forward(Args&&... args) const {
    return std::move(any_forward(std::forward<Args>(args)...).template get<Result>());
  }

  bool is_empty() const noexcept { return module_ == nullptr; }
  const Module::Ptr& ptr() const {
    ANDON_CHECK(!is_empty(), "this AnyModule is empty");
    return module_;
  }
  /// These throw unless the module is an `M`. `get` also accepts the name of a holder.
  template <class M>
  std::shared_ptr<M> ptr() const {
    auto typed = std::dynamic_pointer_cast<M>(ptr());
    ANDON_CHECK_TYPE(typed != nullptr, "expected a {}, got {}", platform::type_name(typeid(M)),
                     ptr()->name());
    return typed;
  }
  template <class M>
  decltype(auto) get() const {
    if constexpr (requires { typename M::ContainedType; }) {
      return M(ptr<typename M::ContainedType>());
    } else {
      return *ptr<M>();
    }
  }

  AnyModule clone(const std::optional<Device>& device = std::nullopt) const {
    AnyModule copy = *this;
    if (module_) copy.module_ = module_->clone(device);
    return copy;
  }

 private:
  template <class... Params>
  struct Signature {
    static constexpr std::index_sequence_for<Params...> kIndices{};
  };
  template <class Class, class Result, class... Params>
  static Signature<Params...> signature_of(Result (Class::*)(Params...));
  template <class Class, class Result, class... Params>
  static Signature<Params...> signature_of(Result (Class::*)(Params...) const);

  template <class M, class Params, size_t... kIndex>
  static constexpr bool accepts(std::index_sequence<kIndex...> /*indices*/) {
    return requires(M & module) {
      module.forward(std::declval<std::tuple_element_t<kIndex, Params>>()...);
    };
  }

  /// Passes the parameters at `kIndex`, or fewer of them if `args` has fewer.
  template <class M, class... Params, size_t... kIndex>
  static AnyValue invoke_as(M& module, std::vector<AnyValue>& args, Signature<Params...> declared,
                            std::index_sequence<kIndex...> /*indices*/) {
    using Types = std::tuple<Params...>;
    constexpr size_t kCount = sizeof...(kIndex);
    if constexpr (kCount > 0) {
      constexpr std::make_index_sequence<kCount - 1> kFewer;
      if constexpr (accepts<M, Types>(kFewer)) {
        if (args.size() < kCount) return invoke_as(module, args, declared, kFewer);
      }
    }
    ANDON_CHECK_TYPE(args.size() == kCount, "{}::forward takes {} arguments, got {}", module.name(),
                     kCount, args.size());
    return AnyValue(
        HookRunner::call(module, unwrap<std::tuple_element_t<kIndex, Types>>(args[kIndex])...));
  }
  template <class Param>
  static Param&& unwrap(AnyValue& value) {
    return std::forward<Param>(value.get<std::decay_t<Param>>());
  }

  template <class M>
  void bind() {
    if constexpr (TensorModule<M>) forward_tensor_ = HookRunner::forward_of<M>;
    if constexpr (requires { signature_of(&M::forward); }) {
      using Declared = decltype(signature_of(&M::forward));
      if constexpr (!TensorModule<M> || !(std::is_same_v<Declared, Signature<Tensor>> ||
                                          std::is_same_v<Declared, Signature<const Tensor&>>)) {
        forward_any_ = [](Module& module, std::vector<AnyValue>& args) {
          return invoke_as(dynamic_cast<M&>(module), args, Declared(), Declared::kIndices);
        };
      }
    } else {
      static_assert(TensorModule<M>, "an overloaded or template forward must map a Tensor to one");
    }
  }

  AnyValue invoke(std::vector<AnyValue>& args) const;

  Module::Ptr module_;
  HookRunner::TensorForward forward_tensor_ = nullptr;
  AnyValue (*forward_any_)(Module&, std::vector<AnyValue>&) = nullptr;
};

}  // namespace andon::nn
