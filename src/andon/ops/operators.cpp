#include "andon/ops/operators.h"

#include "andon/core/make_tensor.h"
#include "andon/generated/arithmetic.h"
#include "andon/generated/compare.h"

namespace andon {

// `reflected` is the result when the number is on the left.
#define ANDON_DEFINE_OPERATOR(op, function, reflected)                            \
  Tensor operator op(const Tensor& a, const Tensor& b) { return function(a, b); } \
  Tensor operator op(const Tensor& a, Scalar b) { return function(a, b); }        \
  Tensor operator op(Scalar a, const Tensor& b) { return reflected; }

#define ANDON_DEFINE_ASSIGNING_OPERATOR(op, function, reflected)                               \
  ANDON_DEFINE_OPERATOR(op, function, reflected)                                               \
  const Tensor& operator op##=(const Tensor& a, const Tensor& b) { return function##_(a, b); } \
  const Tensor& operator op##=(const Tensor& a, Scalar b) { return function##_(a, b); }

// clang-format off
ANDON_DEFINE_ASSIGNING_OPERATOR(+, add, add(b, a))
ANDON_DEFINE_ASSIGNING_OPERATOR(-, sub, rsub(b, a))
ANDON_DEFINE_ASSIGNING_OPERATOR(*, mul, mul(b, a))
ANDON_DEFINE_ASSIGNING_OPERATOR(/, div, div(wrap_number(a), b))
ANDON_DEFINE_ASSIGNING_OPERATOR(%, remainder, remainder(a, b))
ANDON_DEFINE_ASSIGNING_OPERATOR(&, bitwise_and, bitwise_and(a, b))
ANDON_DEFINE_ASSIGNING_OPERATOR(|, bitwise_or, bitwise_or(a, b))
ANDON_DEFINE_ASSIGNING_OPERATOR(^, bitwise_xor, bitwise_xor(a, b))
ANDON_DEFINE_OPERATOR(==, eq, eq(b, a))
ANDON_DEFINE_OPERATOR(!=, ne, ne(b, a))
ANDON_DEFINE_OPERATOR(<, lt, gt(b, a))
ANDON_DEFINE_OPERATOR(<=, le, ge(b, a))
ANDON_DEFINE_OPERATOR(>, gt, lt(b, a))
ANDON_DEFINE_OPERATOR(>=, ge, le(b, a))
// clang-format on

Tensor operator-(const Tensor& a) { return a.neg(); }
Tensor operator~(const Tensor& a) { return bitwise_not(a); }

}  // namespace andon
