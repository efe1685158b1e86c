// Exponentials and logarithms on `Vec`. As in all the vector math, a lane's result depends on that
// lane alone, and special values follow C. tests/math/test_accuracy.py holds the error bounds.
#if defined(ANDON_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_MATH_INL_H
#undef ANDON_KERNELS_CPU_MATH_INL_H
#else
#define ANDON_KERNELS_CPU_MATH_INL_H
#endif

#include <numbers>

#include "andon/kernels/cpu/float_parts-inl.h"
#include "andon/kernels/cpu/math_tables.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

namespace math_detail {

// Beyond these, e^x is 0 and e^x / 2 is infinite.
template <class T>
constexpr T kExpFloor = by_precision<T>(-104, -746);
template <class T>
constexpr T kExpCeiling = by_precision<T>(90, 711);

// A NaN stays.
template <class T>
HWY_INLINE Vec<T> limit(Vec<T> x, T low, T high) {
  return lesser_of(Vec<T>(high), greater_of(Vec<T>(low), x));
}

// x = n ln(2) + rest.
template <class T>
struct ExpArgument {
  Vec<T> n;
  Vec<T> rest;
};

template <class T>
HWY_INLINE ExpArgument<T> reduce_exp(Vec<T> x) {
  using V = Vec<T>;
  const V n = fma(x, V(std::numbers::log2e), V(kRounder<T>)) - kRounder<T>;
  return {n, fma(n, V(-MathTables<T>::kLn2[1]), fma(n, V(-MathTables<T>::kLn2[0]), x))};
}

template <class T>
HWY_INLINE Vec<T> exp_near_zero(Vec<T> x) {
  return fma(fma(polynomial(x, MathTables<T>::kExp), x, Vec<T>(1)), x, Vec<T>(1));
}

template <class T>
HWY_INLINE Vec<T> expm1_near_zero(Vec<T> x) {
  return fma(polynomial(x, MathTables<T>::kExp), x * x, x);
}

// For 1 + f in [sqrt(1/2), sqrt(2)]. With s = f / (2 + f) it is 2 atanh(s), and 2 s = f - s f.
template <class T>
HWY_INLINE Vec<T> log1p_near_zero(Vec<T> f) {
  const Vec<T> s = f / (f + 2);
  const Vec<T> z = s * s;
  return fma(s, fma(z, polynomial(z, MathTables<T>::kLog), -f), f);
}

template <class T>
HWY_INLINE Vec<T> add_ln2_times(Vec<T> exponent, Vec<T> x) {
  using V = Vec<T>;
  return fma(exponent, V(MathTables<T>::kLn2[0]), fma(exponent, V(MathTables<T>::kLn2[1]), x));
}

// `result` where x is positive and finite, and elsewhere what any logarithm gives.
template <class T>
HWY_INLINE Vec<T> with_log_limits(Vec<T> x, Vec<T> result) {
  using V = Vec<T>;
  return select(x > 0, select(x < kInfinity<T>, result, x),
                select(x == 0, V(-kInfinity<T>), V(kNaN<T>)));
}

}  // namespace math_detail

template <class T>
HWY_INLINE Vec<T> exp(Vec<T> x) {
  using namespace math_detail;
  const ExpArgument<T> arg = reduce_exp(limit(x, kExpFloor<T>, kExpCeiling<T>));
  // Masked logits are common, and some processors take a slow path to underflow.
  return ldexp(select(x < kExpFloor<T>, Vec<T>(0), exp_near_zero(arg.rest)), arg.n);
}

template <class T>
HWY_INLINE Vec<T> exp2(Vec<T> x) {
  using namespace math_detail;
  const Vec<T> held = limit(x, by_precision<T>(-152, -1077), by_precision<T>(129, 1025));
  const Vec<T> n = rint(held);
  return ldexp(exp_near_zero((held - n) * MathTables<T>::kLn2[0]), n);
}

template <class T>
HWY_INLINE Vec<T> expm1(Vec<T> x) {
  using namespace math_detail;
  const ExpArgument<T> arg = reduce_exp(limit(x, T(-40), by_precision<T>(89, 710)));
  // Halved, because 2^n may overflow where the result does not.
  const Vec<T> scale = power_of_two(arg.n - 1);
  const Vec<T> half = fma(scale, expm1_near_zero(arg.rest), scale - T(0.5));
  return select(abs(x) < T(0x1p-60), x, half + half);
}

template <class T>
HWY_INLINE Vec<T> log(Vec<T> x) {
  using namespace math_detail;
  const Binade<T> parts = split_positive(x);
  return with_log_limits(x, add_ln2_times(parts.exponent, log1p_near_zero(parts.fraction - 1)));
}

template <class T>
HWY_INLINE Vec<T> log2(Vec<T> x) {
  using namespace math_detail;
  const Binade<T> parts = split_positive(x);
  const Vec<T> natural = log1p_near_zero(parts.fraction - 1);
  return with_log_limits(x, fma(natural, Vec<T>(std::numbers::log2e), parts.exponent));
}

template <class T>
HWY_INLINE Vec<T> log1p(Vec<T> x) {
  using namespace math_detail;
  const Vec<T> sum = x + 1;
  const Binade<T> parts = split_normal(sum);
  // The fraction less one, from x itself, which still has the bits that the sum lost.
  const Vec<T> scale = power_of_two(-parts.exponent);
  const Vec<T> f = select(sum < T(0x1p60), fma(x, scale, scale - 1), parts.fraction - 1);
  const Vec<T> result = with_log_limits(sum, add_ln2_times(parts.exponent, log1p_near_zero(f)));
  return select(x == 0, x, result);
}

template <class T>
HWY_INLINE Vec<T> sigmoid(Vec<T> x) {
  return 1 / (1 + exp(-x));
}

template <class T>
HWY_INLINE Vec<T> tanh(Vec<T> x) {
  using namespace math_detail;
  const Vec<T> held = lesser_of(Vec<T>(20), abs(x));
  const ExpArgument<T> arg = reduce_exp(held + held);
  const Vec<T> scale = power_of_two(arg.n);
  const Vec<T> grown = fma(scale, expm1_near_zero(arg.rest), scale - 1);
  return copysign(grown / (grown + 2), x);
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
