// Makes the rows of functor_rows.h from a list of functors.
#if defined(ANDON_KERNELS_CPU_FUNCTOR_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANDON_KERNELS_CPU_FUNCTOR_ROWS_INL_H
#undef ANDON_KERNELS_CPU_FUNCTOR_ROWS_INL_H
#else
#define ANDON_KERNELS_CPU_FUNCTOR_ROWS_INL_H
#endif

#include <array>
#include <cstring>
#include <utility>

#include "andon/kernels/cpu/functor_rows.h"
#include "andon/kernels/cpu/integer-inl.h"
#include "andon/kernels/cpu/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {

template <class V, class Result>
HWY_INLINE V as_value(Result result) {
  if constexpr (std::is_same_v<Result, V>) {
    return result;
  } else {
    return select(result, V(1), V(0));
  }
}

template <class Functor, class T, bool kCheap, size_t... K>
void functor_row(const void* parameters, void* target, const void* const* sources, int64_t count) {
  // The op holds the same struct from another namespace.
  Functor functor{};
  if constexpr (!std::is_empty_v<Functor>) std::memcpy(&functor, parameters, sizeof(functor));
  const T* const inputs[] = {static_cast<const T*>(sources[K])...};
  T* const out = static_cast<T*>(target);

  if constexpr (std::is_integral_v<T>) {
    using V = Integer<T>;
    for (int64_t i = 0; i < count; ++i) out[i] = as_value<V>(functor(V(inputs[K][i])...)).raw;
  } else if constexpr (kCheap) {
    using V = Vec<T>;
    int64_t i = 0;
    for (; i + V::kLanes <= count; i += V::kLanes) {
      as_value<V>(functor(V::load(inputs[K] + i)...)).store(out + i);
    }
    if (i == count) return;
    as_value<V>(functor(V::load(inputs[K] + i, count - i)...)).store(out + i, count - i);
  } else {
    // One copy of a long body serves the tail too, which halves the code.
    using V = Vec<T>;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const int64_t left = count - i;
      const bool whole = left >= V::kLanes;
      const V result = functor((whole ? V::load(inputs[K] + i) : V::load(inputs[K] + i, left))...);
      whole ? result.store(out + i) : result.store(out + i, left);
    }
  }
}

template <class Functor, int kCost, int kTraits, size_t... K>
constexpr FunctorRows rows_of(functors::Id id, std::index_sequence<K...> /*inputs*/) {
  using namespace functors;
  constexpr bool kCheap = kCost <= 2;
  FunctorRows rows{id, nullptr, nullptr, nullptr, nullptr};
  if constexpr ((kTraits & kFloats) != 0) rows.float64 = functor_row<Functor, double, kCheap, K...>;
  if constexpr ((kTraits & (kFloats | kInDouble)) == kFloats) {
    rows.float32 = functor_row<Functor, float, kCheap, K...>;
  }
  if constexpr ((kTraits & kBools) != 0) rows.uint8 = functor_row<Functor, uint8_t, kCheap, K...>;
  if constexpr ((kTraits & kIntegers) != 0) rows.int64 = functor_row<Functor, int64_t, kCheap, K...>;
  return rows;
}

/// The `X` that turns a list of functors into the initialiser of an array of `FunctorRows`.
#define ANDON_FUNCTOR_ROWS(Name, inputs, ...)                                     \
  rows_of<Name, facts_of(functors::Name{}).cost, facts_of(functors::Name{}).traits>( \
      functors::Id::Name, std::make_index_sequence<inputs>()),

}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
