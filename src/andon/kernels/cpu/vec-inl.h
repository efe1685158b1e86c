// `Vec<float>` and `Vec<double>`: a Highway vector whose every operation gives the same bits on
// every instruction set. Included once per target.
#if defined(ANDON_KERNELS_CPU_VEC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_VEC_INL_H
#undef ANDON_KERNELS_CPU_VEC_INL_H
#else
#define ANDON_KERNELS_CPU_VEC_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "andon/core/platform/export.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Mask {
  hn::Mask<hn::ScalableTag<T>> raw;
};

template <class T>
struct Vec {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  HWY_INLINE Vec() = default;
  HWY_INLINE Vec(Raw value) : raw(value) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  HWY_INLINE Vec(Number value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}

  static HWY_INLINE Vec load(const T* source) { return hn::LoadU(Tag(), source); }
  HWY_INLINE void store(T* target) const { hn::StoreU(raw, Tag(), target); }

  /// The first `count` lanes, at most `kLanes`; the others are zero. Memory beyond is not touched.
  static HWY_INLINE Vec load(const T* source, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::MaskedLoad(first(count).raw, Tag(), source);
#else
    T lanes[kLanes] = {};
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) lanes[i] = source[i];
    }
    return load(lanes);
#endif
  }
  HWY_INLINE void store(T* target, int64_t count) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    hn::BlendedStore(raw, first(count).raw, Tag(), target);
#else
    T lanes[kLanes];
    store(lanes);
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) target[i] = lanes[i];
    }
#endif
  }

  /// True in the first `count` lanes, at most `kLanes`.
  static HWY_INLINE Mask<T> first(int64_t count) {
    return {hn::FirstN(Tag(), static_cast<size_t>(count))};
  }

  Raw raw;
};

// Free templates, because a friend defined in the class would miss the target's attributes.
#define ANDON_VEC_OPERATOR(Result, op, expression)                        \
  template <class T>                                                      \
  HWY_INLINE Result<T> operator op(Vec<T> a, Vec<T> b) {                  \
    return {expression};                                                  \
  }                                                                       \
  template <class T>                                                      \
  HWY_INLINE Result<T> operator op(Vec<T> a, std::type_identity_t<T> b) { \
    return a op Vec<T>(b);                                                \
  }                                                                       \
  template <class T>                                                      \
  HWY_INLINE Result<T> operator op(std::type_identity_t<T> a, Vec<T> b) { \
    return Vec<T>(a) op b;                                                \
  }
ANDON_VEC_OPERATOR(Vec, +, hn::Add(a.raw, b.raw))
ANDON_VEC_OPERATOR(Vec, -, hn::Sub(a.raw, b.raw))
ANDON_VEC_OPERATOR(Vec, *, hn::Mul(a.raw, b.raw))
ANDON_VEC_OPERATOR(Vec, /, hn::Div(a.raw, b.raw))
ANDON_VEC_OPERATOR(Mask, ==, hn::Eq(a.raw, b.raw))
// Highway's `Ne` is false for NaN on some targets and true on others.
ANDON_VEC_OPERATOR(Mask, !=, hn::Not(hn::Eq(a.raw, b.raw)))
ANDON_VEC_OPERATOR(Mask, <, hn::Lt(a.raw, b.raw))
ANDON_VEC_OPERATOR(Mask, <=, hn::Le(a.raw, b.raw))
ANDON_VEC_OPERATOR(Mask, >, hn::Gt(a.raw, b.raw))
ANDON_VEC_OPERATOR(Mask, >=, hn::Ge(a.raw, b.raw))
#undef ANDON_VEC_OPERATOR

template <class T>
HWY_INLINE Mask<T> operator&(Mask<T> a, Mask<T> b) {
  return {hn::And(a.raw, b.raw)};
}
template <class T>
HWY_INLINE Mask<T> operator|(Mask<T> a, Mask<T> b) {
  return {hn::Or(a.raw, b.raw)};
}
template <class T>
HWY_INLINE Mask<T> operator^(Mask<T> a, Mask<T> b) {
  return {hn::Xor(a.raw, b.raw)};
}
template <class T>
HWY_INLINE Mask<T> operator!(Mask<T> a) {
  return {hn::Not(a.raw)};
}
template <class T>
HWY_INLINE bool any(Mask<T> mask) {
  return !hn::AllFalse(typename Vec<T>::Tag(), mask.raw);
}
template <class T>
HWY_INLINE bool all(Mask<T> mask) {
  return hn::AllTrue(typename Vec<T>::Tag(), mask.raw);
}

template <class T>
HWY_INLINE Vec<T> select(Mask<T> mask, Vec<T> yes, Vec<T> no) {
  return hn::IfThenElse(mask.raw, yes.raw, no.raw);
}
template <class T>
HWY_INLINE Vec<T> operator-(Vec<T> x) {
  return hn::Neg(x.raw);
}
template <class T>
HWY_INLINE Vec<T> abs(Vec<T> x) {
  return hn::Abs(x.raw);
}
template <class T>
HWY_INLINE Vec<T> sqrt(Vec<T> x) {
  return hn::Sqrt(x.raw);
}
template <class T>
HWY_INLINE Mask<T> isnan(Vec<T> x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

#if HWY_NATIVE_FMA
/// `a * b + c`, rounded once.
template <class T>
HWY_INLINE Vec<T> fma(Vec<T> a, Vec<T> b, Vec<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}
#else
// Highway would round twice here. Out of line, so that this slow target also stays small.
template <class T>
ANDON_NOINLINE Vec<T> fma(Vec<T> a, Vec<T> b, Vec<T> c) {
  T lanes[3][Vec<T>::kLanes];
  a.store(lanes[0]);
  b.store(lanes[1]);
  c.store(lanes[2]);
  for (int64_t i = 0; i < Vec<T>::kLanes; ++i)
    lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return Vec<T>::load(lanes[0]);
}
#endif

/// `a > b ? a : b`, so `b` if either is NaN or both are zero. One instruction on x86.
template <class T>
HWY_INLINE Vec<T> greater_of(Vec<T> a, Vec<T> b) {
  return HWY_ARCH_X86 ? Vec<T>(hn::Max(a.raw, b.raw)) : select(a > b, a, b);
}
/// `a < b ? a : b`.
template <class T>
HWY_INLINE Vec<T> lesser_of(Vec<T> a, Vec<T> b) {
  return HWY_ARCH_X86 ? Vec<T>(hn::Min(a.raw, b.raw)) : select(a < b, a, b);
}

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
