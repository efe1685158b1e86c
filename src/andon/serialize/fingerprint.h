// A short hash of a training state, for comparing runs.
#pragma once

#include <string>

#include "andon/serialize/value.h"

namespace andon {

/// Sixteen hex digits that depend on keys, dtypes, shapes and values. They do not depend on
/// strides, devices, `requires_grad`, NaN payloads or the order of a dict's keys, and Python's
/// `andon.fingerprint` gives the same. A module's fingerprint is that of its state dict.
ANDON_API std::string fingerprint(const Value& value);

}  // namespace andon
