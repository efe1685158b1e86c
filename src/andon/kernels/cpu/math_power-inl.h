// Powers, remainders and the hyperbolic functions on `Vec`.
#if defined(ANDON_KERNELS_CPU_MATH_POWER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_MATH_POWER_INL_H
#undef ANDON_KERNELS_CPU_MATH_POWER_INL_H
#else
#define ANDON_KERNELS_CPU_MATH_POWER_INL_H
#endif

#include "andon/kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

namespace math_detail {

// The logarithm of a positive finite x, with about ten more bits than T has.
template <class T>
HWY_INLINE Extended<T> extended_log(Vec<T> x) {
  using V = Vec<T>;
  using Tables = MathTables<T>;
  const Binade<T> parts = split_positive(x);
  const V f = parts.fraction - 1;
  const Extended<T> divisor = exact_sum(V(2), f);
  const V inverse = 1 / divisor.high;
  const V s = f * inverse;
  const V s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) * inverse;

  // 2 atanh(s) = 2 s + s^3 (2/3 + s^2 P), and its slope 2 + 2 s^2 + 2 s^4 carries `s_low`.
  const Extended<T> z = exact_product(s, s);
  const Extended<T> cube = exact_product(z.high, s);
  const Extended<T> factor =
      exact_sum(V(Tables::kTwoThirds[0]),
                fma(z.high, polynomial(z.high, Tables::kLogTail), V(Tables::kTwoThirds[1])));
  const Extended<T> term = exact_product(cube.high, factor.high);
  V low = fma(fma(z.low, s, cube.low), factor.high, fma(cube.high, factor.low, term.low));
  low = fma(s_low + s_low, fma(z.high, z.high + 1, V(1)), low);

  const Extended<T> series = exact_sum(s + s, term.high);
  const Extended<T> whole = exact_product(parts.exponent, V(Tables::kLn2[0]));
  const Extended<T> total = exact_sum(whole.high, series.high);
  low = fma(parts.exponent, V(Tables::kLn2[1]), low + series.low + whole.low) + total.low;
  return exact_sum(total.high, low);
}

// Errs by well under half a unit before its last rounding, so that 10^3 is exactly 1000.
template <class T>
HWY_INLINE Vec<T> extended_exp(Extended<T> x) {
  using V = Vec<T>;
  const V held = limit(x.high, kExpFloor<T>, kExpCeiling<T>);
  const V n = reduce_exp(held).n;
  const Extended<T> rest =
      exact_sum(fma(n, V(-MathTables<T>::kLn2[0]), held),
                fma(n, V(-MathTables<T>::kLn2[1]), select(held == x.high, x.low, V(0))));
  const Extended<T> head = exact_sum(V(1), rest.high);
  const V tail = fma(polynomial(rest.high, MathTables<T>::kExp), rest.high * rest.high,
                     fma(rest.low, head.high, head.low));
  return ldexp(head.high + tail, n);
}

// e^x / 2 for x >= 0, which is finite a little further than e^x.
template <class T>
HWY_INLINE Vec<T> half_exp(Vec<T> x) {
  const ExpArgument<T> arg = reduce_exp(lesser_of(Vec<T>(kExpCeiling<T>), x));
  return ldexp(exp_near_zero(arg.rest), arg.n - 1);
}

// Beyond this, x^2 + 1 is x^2, and the inverse hyperbolic functions are ln(2 x).
template <class T>
constexpr T kHyperbolicTail = T(0x1p30);

template <class T>
ANDON_NOINLINE void fmod_each(T* dividends, const T* divisors) {
  // A remainder is exact, so every C library gives the same one.
  for (int64_t i = 0; i < Vec<T>::kLanes; ++i) dividends[i] = std::fmod(dividends[i], divisors[i]);
}

}  // namespace math_detail

/// Exact at the powers of ten.
template <class T>
HWY_INLINE Vec<T> log10(Vec<T> x) {
  using namespace math_detail;
  const Extended<T> natural = extended_log(x);
  const Vec<T> factor = MathTables<T>::kLog10E[0];
  const Vec<T> low = fma(natural.low, factor, natural.high * MathTables<T>::kLog10E[1]);
  return with_log_limits(x, fma(natural.high, factor, low));
}

template <class T>
HWY_INLINE Vec<T> pow(Vec<T> x, Vec<T> y) {
  using namespace math_detail;
  using V = Vec<T>;
  const V size = abs(x);
  const Extended<T> logarithm = extended_log(size);
  const Extended<T> product = exact_product(y, with_log_limits(size, logarithm.high));
  V result = extended_exp<T>({product.high, fma(y, logarithm.low, product.low)});
  result = select((y == 0) | ((size == 1) & isinf(y)) | (x == 1), V(1), result);

  const Mask<T> whole = trunc(y) == y;
  const V half = y * T(0.5);
  result = select(whole & (trunc(half) != half), flip_sign(result, x), result);
  return select((x < 0) & (x > -kInfinity<T>)&!whole, V(kNaN<T>), result);
}

template <class T>
HWY_INLINE Vec<T> hypot(Vec<T> x, Vec<T> y) {
  using V = Vec<T>;
  constexpr T kLarge = by_precision<T>(0x1p40, 0x1p400);
  constexpr T kStep = by_precision<T>(0x1p90, 0x1p700);
  const V larger = greater_of(abs(x), abs(y));
  const V scale =
      select(larger > kLarge, V(1 / kStep), select(larger < 1 / kLarge, V(kStep), V(1)));
  const V a = x * scale;
  const V b = y * scale;
  return select(isinf(x) | isinf(y), V(kInfinity<T>), sqrt(fma(a, a, b * b)) / scale);
}

template <class T>
HWY_INLINE Vec<T> fmod(Vec<T> x, Vec<T> y) {
  const Vec<T> divisor = abs(y);
  const Vec<T> quotient = trunc(abs(x) / divisor);
  // A quotient that T holds exactly is right or one too large, and either leaves an exact rest.
  const Mask<T> easy = (quotient < kRounder<T>)&(divisor < kInfinity<T>);
  if (all(easy)) {
    const Vec<T> rest = fma(-quotient, divisor, abs(x));
    return copysign(select(rest < 0, rest + divisor, rest), x);
  }
  T lanes[2][Vec<T>::kLanes];
  x.store(lanes[0]);
  y.store(lanes[1]);
  math_detail::fmod_each(lanes[0], lanes[1]);
  return Vec<T>::load(lanes[0]);
}

template <class T>
HWY_INLINE Vec<T> sinh(Vec<T> x) {
  const Vec<T> size = abs(x);
  const Vec<T> z = x * x;
  const Vec<T> near = fma(size * z, polynomial(z, MathTables<T>::kSinh), size);
  const Vec<T> half = math_detail::half_exp(size);
  return copysign(select(size < 1, near, half - T(0.25) / half), x);
}

template <class T>
HWY_INLINE Vec<T> cosh(Vec<T> x) {
  const Vec<T> half = math_detail::half_exp(abs(x));
  return half + T(0.25) / half;
}

template <class T>
HWY_INLINE Vec<T> asinh(Vec<T> x) {
  using V = Vec<T>;
  const V size = abs(x);
  const Mask<T> far = size > math_detail::kHyperbolicTail<T>;
  const V excess = fma(size, size / (1 + sqrt(fma(x, x, V(1)))), size);
  return copysign(log1p(select(far, size - 1, excess)) + select(far, V(std::numbers::ln2), V(0)),
                  x);
}

template <class T>
HWY_INLINE Vec<T> acosh(Vec<T> x) {
  using V = Vec<T>;
  const V t = select(x < 1, V(kNaN<T>), x - 1);
  const Mask<T> far = x > math_detail::kHyperbolicTail<T>;
  return log1p(select(far, t, t + sqrt(fma(t, t, t + t)))) +
         select(far, V(std::numbers::ln2), V(0));
}

template <class T>
HWY_INLINE Vec<T> atanh(Vec<T> x) {
  const Vec<T> size = abs(x);
  return copysign(T(0.5) * log1p((size + size) / (1 - size)), x);
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
