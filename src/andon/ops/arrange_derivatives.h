// Derivative formulas of arrange.toml.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

/// `roll`, or if `back` its inverse.
Tensor rolled(const Tensor& self, IntArrayRef shifts, IntArrayRef dims, bool back);

}  // namespace andon
