// Derivative formulas of dropout.toml.
#pragma once

namespace andon {

/// What dropout multiplies the kept elements by.
inline double dropout_scale(double p) { return p == 1 ? 0 : 1 / (1 - p); }

}  // namespace andon
