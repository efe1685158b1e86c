// The circular functions and their inverses on `Vec`.
#if defined(ANDON_KERNELS_CPU_MATH_TRIG_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_MATH_TRIG_INL_H
#undef ANDON_KERNELS_CPU_MATH_TRIG_INL_H
#else
#define ANDON_KERNELS_CPU_MATH_TRIG_INL_H
#endif

#include "andon/kernels/cpu/huge_angle.h"
#include "andon/kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

/// An angle as a whole number of quarter turns, and a rest within about pi / 4 of zero.
template <class T>
struct Angle {
  Vec<T> quarter_turns;
  Vec<T> rest;
};

namespace math_detail {

// Up to here, three parts of pi / 2 leave an accurate rest.
template <class T>
constexpr T kHugeAngle = by_precision<T>(0x1p16, 0x1p40);

template <class T>
ANDON_NOINLINE void reduce_huge_lanes(const T* angles, T* quarter_turns, T* rests) {
  for (int64_t i = 0; i < Vec<T>::kLanes; ++i) {
    if (std::abs(angles[i]) <= kHugeAngle<T> || !std::isfinite(angles[i])) continue;
    const QuarterTurns reduced = reduce_huge_angle(angles[i]);
    quarter_turns[i] = static_cast<T>(reduced.quarter_turns);
    rests[i] = static_cast<T>(reduced.rest);
  }
}

// x + x^3 P(x^2).
template <class T, size_t N>
HWY_INLINE Vec<T> odd_polynomial(Vec<T> x, const T (&coefficients)[N]) {
  const Vec<T> z = x * x;
  return fma(x * z, polynomial(z, coefficients), x);
}

// `quarter_turns * pi / 2 + x`.
template <class T>
HWY_INLINE Vec<T> add_quarter_turns(Vec<T> quarter_turns, Vec<T> x) {
  const T* half_pi = MathTables<T>::kHalfPi;
  return fma(quarter_turns, Vec<T>(half_pi[0]), fma(quarter_turns, Vec<T>(half_pi[1]), x));
}

// asin(size) up to 1/2. Beyond, where that is steep, acos(size) / 2.
template <class T>
HWY_INLINE Vec<T> folded_asin(Vec<T> size) {
  const Vec<T> folded = select(size > T(0.5), sqrt((1 - size) * T(0.5)), size);
  return odd_polynomial(folded, MathTables<T>::kAsin);
}

}  // namespace math_detail

template <class T>
HWY_INLINE Angle<T> reduce_angle(Vec<T> x) {
  using V = Vec<T>;
  const T* half_pi = MathTables<T>::kHalfPi;
  const V n = fma(x, V(2 * std::numbers::inv_pi), V(kRounder<T>)) - kRounder<T>;
  const V rest = fma(n, V(-half_pi[2]), fma(n, V(-half_pi[1]), fma(n, V(-half_pi[0]), x)));
  if (!any(abs(x) > math_detail::kHugeAngle<T>)) return {n, rest};
  T lanes[3][V::kLanes];
  x.store(lanes[0]);
  n.store(lanes[1]);
  rest.store(lanes[2]);
  math_detail::reduce_huge_lanes(lanes[0], lanes[1], lanes[2]);
  return {V::load(lanes[1]), V::load(lanes[2])};
}

/// The angle `pi * x`, with no error from the whole turns.
template <class T>
HWY_INLINE Angle<T> half_turns(Vec<T> x) {
  const Vec<T> within_turn = fma(rint(x * T(0.5)), Vec<T>(-2), x);
  const Vec<T> n = rint(within_turn + within_turn);
  return {n, fma(n, Vec<T>(-0.5), within_turn) * std::numbers::pi_v<T>};
}

template <class T>
HWY_INLINE Vec<T> sin(Angle<T> angle) {
  using V = Vec<T>;
  const V z = angle.rest * angle.rest;
  const V sine = math_detail::odd_polynomial(angle.rest, MathTables<T>::kSin);
  const V cosine = fma(z, polynomial(z, MathTables<T>::kCos), V(1));
  const auto turns = bits_of(angle.quarter_turns + kRounder<T>);
  const Mask<T> odd = {
      hn::RebindMask(typename V::Tag(), hn::TestBit(turns, hn::Set(BitsTag<T>(), 1)))};
  return flip_sign(select(odd, cosine, sine),
                   from_bits<T>(hn::ShiftLeft<8 * sizeof(T) - 2>(turns)));
}

template <class T>
HWY_INLINE Vec<T> cos(Angle<T> angle) {
  return sin(Angle<T>{angle.quarter_turns + 1, angle.rest});
}

template <class T>
HWY_INLINE Vec<T> sin(Vec<T> x) {
  return select(x == 0, x, sin(reduce_angle(x)));
}

template <class T>
HWY_INLINE Vec<T> cos(Vec<T> x) {
  return cos(reduce_angle(x));
}

template <class T>
HWY_INLINE Vec<T> tan(Vec<T> x) {
  const Angle<T> angle = reduce_angle(x);
  return select(x == 0, x, sin(angle) / cos(angle));
}

template <class T>
HWY_INLINE Vec<T> asin(Vec<T> x) {
  using namespace math_detail;
  const Vec<T> folded = folded_asin(abs(x));
  return copysign(select(abs(x) > T(0.5), add_quarter_turns(Vec<T>(1), -2 * folded), folded), x);
}

template <class T>
HWY_INLINE Vec<T> acos(Vec<T> x) {
  using namespace math_detail;
  using V = Vec<T>;
  const V folded = flip_sign(folded_asin(abs(x)), x);
  const Mask<T> steep = abs(x) > T(0.5);
  return add_quarter_turns(select(steep, select(x < 0, V(2), V(0)), V(1)),
                           select(steep, folded + folded, -folded));
}

template <class T>
HWY_INLINE Vec<T> atan(Vec<T> x) {
  using namespace math_detail;
  const Vec<T> size = abs(x);
  const Mask<T> steep = size > 1;
  const Vec<T> folded = odd_polynomial(select(steep, -1 / size, size), MathTables<T>::kAtan);
  return copysign(select(steep, add_quarter_turns(Vec<T>(1), folded), folded), x);
}

template <class T>
HWY_INLINE Vec<T> atan2(Vec<T> y, Vec<T> x) {
  using namespace math_detail;
  using V = Vec<T>;
  const V rise = abs(y);
  const V run = abs(x);
  const Mask<T> steep = rise > run;
  V slope = select(steep, run, rise) / select(steep, rise, run);
  // Two zeros or two infinities have no quotient.
  slope = select(rise == run, select(run == 0, V(0), V(1)), slope);
  const V folded = flip_sign(odd_polynomial(slope, MathTables<T>::kAtan), x);
  const V quarter_turns = select(steep, V(1), select(signbit(x), V(2), V(0)));
  return copysign(add_quarter_turns(quarter_turns, select(steep, -folded, folded)), y);
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
