// The switches behind `andon.autocast`.
#include "bindings.h"

ANDON_PYTHON_SECTION(autocast, m) { static_cast<void>(m); }
