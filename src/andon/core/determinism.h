// PyTorch's determinism switches. CPU results are the same bits whatever they say.
#pragma once

#include "andon/core/platform/export.h"

namespace andon {

/// When on, uninitialised tensors are filled with NaN or the largest integer, and a kernel that
/// calls `alert_nondeterministic` raises, or warns if `warn_only` is set.
ANDON_API void use_deterministic_algorithms(bool mode, bool warn_only = false);
ANDON_API bool are_deterministic_algorithms_enabled();
ANDON_API bool is_deterministic_algorithms_warn_only_enabled();

/// PyTorch 1.7's names. Setting also sets `backends::cudnn::deterministic`.
ANDON_API void set_deterministic(bool mode);
inline bool is_deterministic() { return are_deterministic_algorithms_enabled(); }

/// Whether the deterministic mode fills uninitialised tensors. It does by default.
ANDON_API void set_fill_uninitialized_memory(bool fill);
ANDON_API bool fill_uninitialized_memory();

/// A kernel whose result can differ between runs calls this first.
ANDON_API void alert_nondeterministic(const char* op);

namespace backends::cudnn {

ANDON_API bool deterministic();
ANDON_API void set_deterministic(bool mode);

}  // namespace backends::cudnn
}  // namespace andon
