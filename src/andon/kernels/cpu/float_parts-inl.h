// Exact operations on a float's sign, exponent and fraction, from which the vector math is built.
#if defined(ANDON_KERNELS_CPU_FLOAT_PARTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_FLOAT_PARTS_INL_H
#undef ANDON_KERNELS_CPU_FLOAT_PARTS_INL_H
#else
#define ANDON_KERNELS_CPU_FLOAT_PARTS_INL_H
#endif

#include <limits>

#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;

/// Adding this rounds a small number to an integer, and leaves that integer in the lowest bits.
template <class T>
constexpr T kRounder = static_cast<T>(uint64_t{3} << (kFractionBits<T> - 1));

/// A constant that depends on the precision.
template <class T>
constexpr T by_precision(double for_float, double for_double) {
  return static_cast<T>(sizeof(T) == sizeof(float) ? for_float : for_double);
}

template <class T>
using BitsTag = hn::RebindToUnsigned<hn::ScalableTag<T>>;

template <class T>
HWY_INLINE hn::Vec<BitsTag<T>> bits_of(Vec<T> x) {
  return hn::BitCast(BitsTag<T>(), x.raw);
}
template <class T>
HWY_INLINE Vec<T> from_bits(hn::Vec<BitsTag<T>> bits) {
  return hn::BitCast(typename Vec<T>::Tag(), bits);
}

template <class T>
HWY_INLINE Vec<T> floor(Vec<T> x) {
  return hn::Floor(x.raw);
}
template <class T>
HWY_INLINE Vec<T> ceil(Vec<T> x) {
  return hn::Ceil(x.raw);
}
template <class T>
HWY_INLINE Vec<T> trunc(Vec<T> x) {
  return hn::Trunc(x.raw);
}
/// To the nearest integer; ties go to even.
template <class T>
HWY_INLINE Vec<T> rint(Vec<T> x) {
  return hn::Round(x.raw);
}

template <class T>
HWY_INLINE Vec<T> copysign(Vec<T> magnitude, Vec<T> sign) {
  return hn::CopySign(magnitude.raw, sign.raw);
}
/// `x`, negated where the sign bit of `sign` is set.
template <class T>
HWY_INLINE Vec<T> flip_sign(Vec<T> x, Vec<T> sign) {
  return hn::Xor(x.raw, hn::And(sign.raw, hn::SignBit(typename Vec<T>::Tag())));
}
template <class T>
HWY_INLINE Mask<T> signbit(Vec<T> x) {
  return copysign(Vec<T>(1), x) < 0;
}
template <class T>
HWY_INLINE Mask<T> isinf(Vec<T> x) {
  return abs(x) == kInfinity<T>;
}
template <class T>
HWY_INLINE Mask<T> isfinite(Vec<T> x) {
  return abs(x) < kInfinity<T>;
}

/// 2^n, for an integer n that is the exponent of a normal number.
template <class T>
HWY_INLINE Vec<T> power_of_two(Vec<T> n) {
  return from_bits<T>(
      hn::ShiftLeft<kFractionBits<T>>(bits_of(n + (kRounder<T> + kExponentBias<T>))));
}

/// `x * 2^n`, rounded once, for an x near 1 and an integer n up to 1.5 times the largest exponent.
template <class T>
HWY_INLINE Vec<T> ldexp(Vec<T> x, Vec<T> n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (std::is_same_v<T, float>) {
    return typename Vec<T>::Raw{_mm512_maskz_scalef_ps(0xffff, x.raw.raw, n.raw.raw)};
  } else {
    return typename Vec<T>::Raw{_mm512_maskz_scalef_pd(0xff, x.raw.raw, n.raw.raw)};
  }
#else
  // In two halves, each a normal number. The first product is exact.
  const auto both = bits_of(n + (kRounder<T> + 2 * kExponentBias<T>));
  const auto first = hn::ShiftLeft<kFractionBits<T>>(hn::ShiftRight<1>(both));
  const auto second = hn::Sub(hn::ShiftLeft<kFractionBits<T>>(both), first);
  return x * from_bits<T>(first) * from_bits<T>(second);
#endif
}

template <class T>
struct Binade {
  Vec<T> fraction;  // In [sqrt(1/2), sqrt(2)).
  Vec<T> exponent;
};

/// Writes a positive normal number as `fraction * 2^exponent`.
template <class T>
HWY_INLINE Binade<T> split_normal(Vec<T> x) {
  const auto one = bits_of(Vec<T>(1));
  const auto carry = hn::Sub(one, bits_of(Vec<T>(0.70710678118654752)));
  const auto biased = hn::ShiftRight<kFractionBits<T>>(hn::Add(bits_of(x), carry));
  return {from_bits<T>(hn::Sub(hn::Add(bits_of(x), one), hn::ShiftLeft<kFractionBits<T>>(biased))),
          from_bits<T>(hn::Or(biased, bits_of(Vec<T>(kRounder<T>)))) -
              (kRounder<T> + kExponentBias<T>)};
}

/// As `split_normal`, for subnormal numbers too.
template <class T>
HWY_INLINE Binade<T> split_positive(Vec<T> x) {
  const Mask<T> tiny = x < std::numeric_limits<T>::min();
  const Binade<T> parts = split_normal(select(tiny, x * T(0x1p60), x));
  return {parts.fraction, select(tiny, parts.exponent - 60, parts.exponent)};
}

/// A number with twice the precision: the sum of two, of which `low` is far the smaller.
template <class T>
struct Extended {
  Vec<T> high;
  Vec<T> low;
};

template <class T>
HWY_INLINE Extended<T> exact_product(Vec<T> a, Vec<T> b) {
  const Vec<T> high = a * b;
  return {high, fma(a, b, -high)};
}
/// `larger` must be 0, or no smaller in magnitude than `smaller`.
template <class T>
HWY_INLINE Extended<T> exact_sum(Vec<T> larger, Vec<T> smaller) {
  const Vec<T> high = larger + smaller;
  return {high, (larger - high) + smaller};
}

/// Horner's rule on the first `kTerms` coefficients, the highest power first.
template <class T, size_t N, size_t kTerms = N>
HWY_INLINE Vec<T> polynomial(Vec<T> x, const T (&coefficients)[N]) {
  if constexpr (kTerms == 1) {
    return coefficients[0];
  } else {
    return fma(polynomial<T, N, kTerms - 1>(x, coefficients), x, Vec<T>(coefficients[kTerms - 1]));
  }
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
