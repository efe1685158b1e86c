// The hooks behind `__torch_function__` and `andon.overrides`.
#include "bindings.h"

ANDON_PYTHON_SECTION(overrides, m) { static_cast<void>(m); }
