// The arithmetic of `andon.optim` that is not an op.
#include "bindings.h"

ANDON_PYTHON_SECTION(optim, m) { static_cast<void>(m); }
