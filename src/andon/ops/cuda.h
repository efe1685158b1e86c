// What a program asks before it chooses a device.
#pragma once

#include "andon/core/platform/export.h"

namespace andon::cuda {

/// Whether a back end for CUDA has been registered.
ANDON_API bool is_available();

}  // namespace andon::cuda
