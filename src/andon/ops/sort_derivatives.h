// Derivative formulas of sort.toml, which are those of `max` along a dim.
#pragma once

#include "andon/ops/reduce_derivatives.h"
