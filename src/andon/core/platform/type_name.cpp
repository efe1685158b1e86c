#include "andon/core/platform/type_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace andon::platform {

std::string type_name(const std::type_info& type) {
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, &status), std::free);
  return text ? text.get() : type.name();
}

}  // namespace andon::platform
