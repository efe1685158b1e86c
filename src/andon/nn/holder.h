// The shared handle through which a module is passed around and called.
#pragma once

#include <tuple>
#include <type_traits>

#include "andon/nn/module.h"

namespace andon::nn {

/// A module whose `forward` can turn one tensor into another, as most do.
template <class M>
concept TensorModule = std::is_same_v<decltype(std::declval<M&>().forward(Tensor())), Tensor>;

/// Calls a module's `forward` between its hooks.
struct ANDON_API HookRunner {
  using TensorForward = Tensor (*)(Module& module, Tensor input);

  // The usual case needs only this per class, which keeps a user's file quick to compile.
  template <TensorModule M>
  static Tensor forward_of(Module& module, Tensor input) {
    if constexpr (requires { static_cast<M&>(module); }) {
      return static_cast<M&>(module).forward(std::move(input));
    } else {
      return dynamic_cast<M&>(module).forward(std::move(input));
    }
  }
  static Tensor call_with_tensor(Module& module, TensorForward forward, Tensor input);

  template <class M, class... Args>
  static auto call(M& module, Args&&... args) {
    const Module& base = module;
    if (base.pre_hooks_.is_empty() && base.hooks_.is_empty()) {
      return module.forward(std::forward<Args>(args)...);
    }
    using Result = std::decay_t<decltype(module.forward(std::forward<Args>(args)...))>;
    std::vector<Tensor> inputs;
    (collect(inputs, args), ...);
    before(module, inputs, std::is_same_v<Result, Tensor>);
    [[maybe_unused]] Tensor* next = inputs.data();
    // Braces, because they fix the order of evaluation.
    std::tuple<decltype(substitute(next, std::forward<Args>(args)))...> changed{
        substitute(next, std::forward<Args>(args))...};
    const auto forward = [&](auto&&... each) {
      return module.forward(std::forward<decltype(each)>(each)...);
    };
    if constexpr (std::is_same_v<Result, Tensor>) {
      Tensor output = std::apply(forward, std::move(changed));
      after(module, inputs, output);
      return output;
    } else {
      return std::apply(forward, std::move(changed));
    }
  }

 private:
  template <class T>
  static void collect(std::vector<Tensor>& inputs, const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) inputs.push_back(argument);
  }
  template <class T>
  static decltype(auto) substitute(Tensor*& next, T&& argument) {
    if constexpr (std::is_same_v<T, Tensor&> || std::is_same_v<T, const Tensor&>) {
      return static_cast<T>(*next++);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return Tensor(*next++);
    } else {
      return std::forward<T>(argument);
    }
  }
  static void before(Module& module, std::vector<Tensor>& inputs, bool returns_tensor);
  static void after(Module& module, const std::vector<Tensor>& inputs, Tensor& output);
};

/// Owns an `Impl`, which it builds from its own arguments. Copies share the module. Given `nullptr`
/// it is empty, to be assigned later.
template <class Impl>
class ModuleHolder {
 public:
  using ContainedType = Impl;

  ModuleHolder() : impl_(std::make_shared<Impl>()) {}
  ModuleHolder(std::nullptr_t /*empty*/) {}
  ModuleHolder(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  template <class First, class... Rest>
  requires(
      sizeof...(Rest) > 0 ||
      !(std::is_base_of_v<ModuleHolder, std::decay_t<First>> ||
        std::is_convertible_v<First, std::shared_ptr<Impl>>)) explicit ModuleHolder(First&& first,
                                                                                    Rest&&... rest)
      : impl_(std::make_shared<Impl>(std::forward<First>(first), std::forward<Rest>(rest)...)) {}

  bool is_empty() const noexcept { return impl_ == nullptr; }
  explicit operator bool() const noexcept { return !is_empty(); }
  const std::shared_ptr<Impl>& ptr() const {
    ANDON_CHECK(!is_empty(), "this module holder is empty: assign a module to it before use");
    return impl_;
  }
  Impl* get() const { return ptr().get(); }
  Impl* operator->() const { return get(); }
  Impl& operator*() const { return *get(); }

  /// Runs `forward` and the hooks.
  template <class... Args>
  auto operator()(Args&&... args) const {
    constexpr bool kIsOneTensor =
        sizeof...(Args) == 1 && (std::is_same_v<std::decay_t<Args>, Tensor> && ...);
    if constexpr (kIsOneTensor && TensorModule<Impl>) {
      return HookRunner::call_with_tensor(*get(), HookRunner::forward_of<Impl>,
                                          std::forward<Args>(args)...);
    } else {
      return HookRunner::call(*get(), std::forward<Args>(args)...);
    }
  }
  template <class Key>
  decltype(auto) operator[](const Key& key) const {
    return (*get())[key];
  }

 private:
  std::shared_ptr<Impl> impl_;
};

template <class Impl>
std::ostream& operator<<(std::ostream& stream, const ModuleHolder<Impl>& module) {
  return stream << *module;
}

/// A holder or a smart pointer, to a module.
template <class T>
concept ModuleHandle = std::is_base_of_v<Module, std::decay_t<decltype(*std::declval<T&>().get())>>;

/// The owner of a module given by holder, by `shared_ptr` or by value.
template <class M>
auto share_module(M&& module) {
  using Plain = std::decay_t<M>;
  if constexpr (std::is_base_of_v<Module, Plain>) {
    return std::make_shared<Plain>(std::forward<M>(module));
  } else if constexpr (requires { typename Plain::ContainedType; }) {
    return module.ptr();
  } else {
    return Plain(std::forward<M>(module));
  }
}

}  // namespace andon::nn

/// Defines `Name` as the holder of `ImplType`.
#define ANDON_MODULE_IMPL(Name, ImplType)                    \
  class Name : public ::andon::nn::ModuleHolder<ImplType> {  \
   public:                                                   \
    using ::andon::nn::ModuleHolder<ImplType>::ModuleHolder; \
    using Impl = ImplType;                                   \
  }

/// Defines `Name` as the holder of `NameImpl`.
#define ANDON_MODULE(Name) ANDON_MODULE_IMPL(Name, Name##Impl)
