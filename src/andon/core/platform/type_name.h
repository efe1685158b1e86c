// The name of a C++ type, as its author wrote it.
#pragma once

#include <string>
#include <typeinfo>

#include "andon/core/platform/export.h"

namespace andon::platform {

ANDON_API std::string type_name(const std::type_info& type);

}  // namespace andon::platform
