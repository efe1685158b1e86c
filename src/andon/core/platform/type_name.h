// The name of a C++ type, as its author wrote it.
#pragma once

#include <string>
#include <typeinfo>

namespace andon::platform {

std::string type_name(const std::type_info& type);

}  // namespace andon::platform
