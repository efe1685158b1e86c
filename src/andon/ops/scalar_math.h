// Functions of one number that give the same bits on every machine, which libm's do not.
#pragma once

#include "andon/generated/arithmetic.h"
#include "andon/generated/creation.h"
#include "andon/generated/unary.h"

namespace andon {

inline double scalar_cos(double x) { return cos(scalar_tensor(x, kFloat64)).item().toDouble(); }

inline double scalar_pow(double base, double exponent) {
  return pow(scalar_tensor(base, kFloat64), scalar_tensor(exponent, kFloat64)).item().toDouble();
}

}  // namespace andon
