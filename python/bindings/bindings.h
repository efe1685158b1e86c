// nanobind, with casters for andon's values. A file adds to `andon._C` with ANDON_PYTHON_SECTION.
#pragma once

#include <nanobind/nanobind.h>

#include "objects.h"

namespace nb = nanobind;

namespace andon::python {

/// Registers a function to run when the module is imported.
struct Section {
  explicit Section(void (*define)(nb::module_&)) noexcept;

  void (*define)(nb::module_&);
  const Section* next;
};

}  // namespace andon::python

#define ANDON_PYTHON_SECTION(name, module)                             \
  static void define_##name(nb::module_&);                             \
  static const ::andon::python::Section section_##name(define_##name); \
  static void define_##name(nb::module_&(module))

namespace nanobind::detail {

/// None is the undefined tensor, where the argument is declared with `.none()`.
template <>
struct type_caster<andon::Tensor> {
  NB_TYPE_CASTER(andon::Tensor, const_name("andon.Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (source.is_none()) {
      value.reset();
      return true;
    }
    if (!andon::python::is_tensor(source.ptr())) return false;
    value = andon::python::unwrap(source.ptr());
    return true;
  }
  static handle from_cpp(const andon::Tensor& tensor, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return andon::python::guarded([&] { return andon::python::wrap(tensor); });
  }
};

#define ANDON_VALUE_CASTER(Type, python_name, parse)                                              \
  template <>                                                                                     \
  struct type_caster<Type> {                                                                      \
    NB_TYPE_CASTER(Type, const_name(python_name))                                                 \
    bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {     \
      try {                                                                                       \
        const std::optional<Type> parsed = andon::python::parse(source.ptr());                    \
        if (parsed) value = *parsed;                                                              \
        return parsed.has_value();                                                                \
      } catch (const std::exception&) {                                                           \
        return false;                                                                             \
      }                                                                                           \
    }                                                                                             \
    static handle from_cpp(Type held, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept { \
      return andon::python::guarded([&] { return andon::python::wrap(held); });                   \
    }                                                                                             \
  };
ANDON_VALUE_CASTER(andon::Scalar, "float", as_number)
ANDON_VALUE_CASTER(andon::ScalarType, "andon.dtype", as_dtype)
ANDON_VALUE_CASTER(andon::Device, "andon.device", as_device)
#undef ANDON_VALUE_CASTER

}  // namespace nanobind::detail
