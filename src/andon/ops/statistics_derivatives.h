// Derivative formulas of statistics.toml, which are those of `max`.
#pragma once

#include "andon/ops/reduce_derivatives.h"
