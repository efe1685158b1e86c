// The checksum of zip records.
#pragma once

#include <cstddef>
#include <cstdint>

#include "andon/core/platform/export.h"

namespace andon::serialize {

/// Extends `crc`, which starts at 0, over more bytes.
ANDON_API uint32_t update_crc(uint32_t crc, const void* data, size_t count);

}  // namespace andon::serialize
