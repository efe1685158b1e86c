// C++ operators on tensors, with the meaning of Python's.
#pragma once

#include "andon/core/tensor.h"

namespace andon {

#define ANDON_DECLARE_OPERATOR(op)                                \
  ANDON_API Tensor operator op(const Tensor& a, const Tensor& b); \
  ANDON_API Tensor operator op(const Tensor& a, Scalar b);        \
  ANDON_API Tensor operator op(Scalar a, const Tensor& b);

#define ANDON_DECLARE_ASSIGNING_OPERATOR(op)                                \
  ANDON_DECLARE_OPERATOR(op)                                                \
  ANDON_API const Tensor& operator op##=(const Tensor& a, const Tensor& b); \
  ANDON_API const Tensor& operator op##=(const Tensor& a, Scalar b);

ANDON_DECLARE_ASSIGNING_OPERATOR(+)
ANDON_DECLARE_ASSIGNING_OPERATOR(-)
ANDON_DECLARE_ASSIGNING_OPERATOR(*)
ANDON_DECLARE_ASSIGNING_OPERATOR(/)
ANDON_DECLARE_ASSIGNING_OPERATOR(%)
ANDON_DECLARE_ASSIGNING_OPERATOR(&)
ANDON_DECLARE_ASSIGNING_OPERATOR(|)
ANDON_DECLARE_ASSIGNING_OPERATOR(^)
ANDON_DECLARE_OPERATOR(==)
ANDON_DECLARE_OPERATOR(!=)
ANDON_DECLARE_OPERATOR(<)
ANDON_DECLARE_OPERATOR(<=)
ANDON_DECLARE_OPERATOR(>)
ANDON_DECLARE_OPERATOR(>=)
#undef ANDON_DECLARE_ASSIGNING_OPERATOR
#undef ANDON_DECLARE_OPERATOR

ANDON_API Tensor operator-(const Tensor& a);
ANDON_API Tensor operator~(const Tensor& a);

}  // namespace andon
