#include "andon/kernels/random.h"

#include <algorithm>
#include <numeric>

#include "andon/core/dispatch.h"
#include "andon/core/parallel.h"
#include "andon/core/scalar.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/convert.h"
#include "andon/kernels/cpu/targets.h"
#include "andon/kernels/loop_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "andon/kernels/cpu/random.cpp"
#include <hwy/foreach_target.h>

#include "andon/kernels/cpu/math_trig-inl.h"
#include "andon/kernels/cpu/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace andon::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 512;
// PyTorch turns 16 uniform numbers at a time into normal ones, pairing each with the eighth next.
constexpr int64_t kNormalGroup = 16;

// Writes elements [begin, end) of `out`, in memory order, from `produce(values, count)`.
template <class T>
void fill_from(const Strided& out, int64_t begin, int64_t end,
               FunctionRef<void(T*, int64_t)> produce) {
  const LoopPlan<1> plan({&out});
  const ConvertRow convert = convert_row(out.dtype, kDtypeOf<T>);
  alignas(64) T values[kBlock];
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t last = std::min(end, first + kBlock);
    produce(values, last - first);
    const T* next = values;
    plan.for_each_row(first, last, [&](const LoopPlan<1>::Steps& at, int64_t count) {
      convert(out.as<char>() + at[0] * element_size(out.dtype), plan.inner_strides()[0], next, 1,
              count);
      next += count;
    });
  }
}

uint64_t join(const uint32_t* words) { return (uint64_t{words[0]} << 32) | words[1]; }

// At most a block of numbers from [0, 1), each with as many random bits as T has digits.
template <class T>
void draw_fractions(RandomStream& stream, T* values, int64_t count) {
  uint32_t words[2 * kBlock];
  stream.fill(words, count * static_cast<int64_t>(sizeof(T) / sizeof(uint32_t)));
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      values[i] = static_cast<float>(static_cast<int32_t>(words[i] & 0xffffffU)) * 0x1p-24F;
    } else {
      const auto bits = static_cast<int64_t>(join(words + 2 * i) & ((uint64_t{1} << 53) - 1));
      values[i] = static_cast<double>(bits) * 0x1p-53;
    }
  }
}

template <class T>
void draw_uniform(RandomStream& stream, T* values, int64_t count, ScalarType dtype, T from, T to) {
  using V = Vec<T>;
  draw_fractions(stream, values, count);
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t lanes = std::min(V::kLanes, count - i);
    fma(V::load(values + i, lanes), V(to - from), V(from)).store(values + i, lanes);
  }
  if (is_half(dtype)) {
    uint16_t halves[kBlock];
    convert_row(dtype, kDtypeOf<T>)(halves, 1, values, 1, count);
    convert_row(kDtypeOf<T>, dtype)(values, 1, halves, 1, count);
  }
  // Rounding may have reached the excluded end.
  for (int64_t i = 0; i < count; ++i) values[i] = values[i] == to ? from : values[i];
}

void uniform(const Strided& out, RandomStream& stream, double from, double to) {
  const auto rounded = [&](double bound) {
    uint64_t element = 0;
    Scalar(bound).store(&element, out.dtype);
    return Scalar::load(&element, out.dtype);
  };
  dispatch_float("uniform_", compute_dtype(out.dtype), [&]<class T>(TypeTag<T>) {
    const T low = rounded(from).to<T>();
    const T high = rounded(to).to<T>();
    fill_from<T>(out, 0, out.numel(), [&](T* values, int64_t count) {
      draw_uniform(stream, values, count, out.dtype, low, high);
    });
  });
}

// Box and Muller's transform of uniform pairs into normal ones, in place.
template <class T>
void make_normal(T* for_radius, T* for_angle, int64_t count) {
  using V = Vec<T>;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const int64_t lanes = std::min(V::kLanes, count - i);
    const V radius = sqrt(-2 * log(1 - V::load(for_radius + i, lanes)));
    const Angle<T> angle = half_turns(2 * V::load(for_angle + i, lanes));
    (radius * cos(angle)).store(for_radius + i, lanes);
    (radius * sin(angle)).store(for_angle + i, lanes);
  }
}

template <class T>
void stretch(T* values, int64_t count, double mean, double deviation) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = values[i] * static_cast<T>(deviation) + static_cast<T>(mean);
  }
}

template <class T>
void draw_normal_groups(RandomStream& stream, T* values, int64_t count) {
  constexpr int64_t kHalf = kNormalGroup / 2;
  T first[kBlock / 2];
  T second[kBlock / 2];
  draw_fractions(stream, values, count);
  for (int64_t i = 0; i < count / 2; i += kHalf) {
    std::copy_n(values + 2 * i, kHalf, first + i);
    std::copy_n(values + 2 * i + kHalf, kHalf, second + i);
  }
  make_normal(first, second, count / 2);
  for (int64_t i = 0; i < count / 2; i += kHalf) {
    std::copy_n(first + i, kHalf, values + 2 * i);
    std::copy_n(second + i, kHalf, values + 2 * i + kHalf);
  }
}

void draw_normal_pairs(RandomStream& stream, double* values, int64_t count) {
  if (stream.spare_normal) {
    *values++ = *stream.spare_normal;
    stream.spare_normal.reset();
    --count;
  }
  const int64_t pairs = (count + 1) / 2;
  double fractions[kBlock];
  double cosines[kBlock / 2];
  double sines[kBlock / 2];
  draw_fractions(stream, fractions, 2 * pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    sines[i] = fractions[2 * i];
    cosines[i] = fractions[2 * i + 1];
  }
  make_normal(cosines, sines, pairs);
  for (int64_t i = 0; i < count; ++i) values[i] = i % 2 == 0 ? cosines[i / 2] : sines[i / 2];
  if (count % 2 != 0) stream.spare_normal = sines[pairs - 1];
}

void normal(const Strided& out, RandomStream& stream, double mean, double deviation) {
  const int64_t numel = out.numel();
  if (numel < kNormalGroup || !is_contiguous(out.sizes, out.strides)) {
    return fill_from<double>(out, 0, numel, [&](double* values, int64_t count) {
      draw_normal_pairs(stream, values, count);
      stretch(values, count, mean, deviation);
    });
  }
  dispatch_float("normal_", compute_dtype(out.dtype), [&]<class T>(TypeTag<T>) {
    const auto produce = [&](T* values, int64_t count) {
      draw_normal_groups(stream, values, count);
      stretch(values, count, mean, deviation);
    };
    const int64_t rest = numel % kNormalGroup;
    fill_from<T>(out, 0, numel - rest, produce);
    if (rest == 0) return;
    // PyTorch draws the last 16 afresh, and before that, except for halves, once for the rest.
    T unused[kNormalGroup];
    draw_fractions(stream, unused, is_half(out.dtype) ? 0 : rest);
    fill_from<T>(out, numel - kNormalGroup, numel, produce);
  });
}

void integers(const Strided& out, RandomStream& stream, IntegerRange range) {
  fill_from<int64_t>(out, 0, out.numel(), [&](int64_t* values, int64_t count) {
    uint32_t words[2 * kBlock];
    stream.fill(words, range.wide ? 2 * count : count);
    if (!range.wide) {
      // In double, where it vectorises. No quotient of 32-bit integers rounds up to a whole number.
      const auto size = static_cast<double>(range.count);
      for (int64_t i = 0; i < count; ++i) {
        const double draw = words[i];
        values[i] = range.from + static_cast<int32_t>(draw - std::floor(draw / size) * size);
      }
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      uint64_t draw = join(words + 2 * i);
      if (range.count != 0) draw %= range.count;
      values[i] = static_cast<int64_t>(draw + static_cast<uint64_t>(range.from));
    }
  });
}

void permutation(const Strided& out, RandomStream& stream) {
  auto* values = out.as<int64_t>();
  const int64_t count = out.numel();
  // From here on one word would favour the low indices noticeably.
  constexpr int64_t kLong = UINT32_MAX / 20;
  if (count < kLong) {
    std::iota(values, values + count, int64_t{0});
    for (int64_t i = 0; i + 1 < count; ++i) {
      std::swap(values[i], values[i + stream.next32() % static_cast<uint32_t>(count - i)]);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    values[i] = i;
    std::swap(values[i], values[stream.next64() % static_cast<uint64_t>(i + 1)]);
  }
}

void categorical(const Strided& out, const Strided& weights, RandomStream& stream) {
  const int64_t categories = weights.sizes[1];
  dispatch_float("multinomial", weights.dtype, [&]<class T>(TypeTag<T>) {
    int64_t* next = out.as<int64_t>();
    for (int64_t r = 0; r < out.sizes[0]; ++r) {
      T* row = weights.as<T>() + r * categories;
      std::partial_sum(row, row + categories, row);
      const T total = row[categories - 1];
      for (int64_t i = 0; i < categories; ++i) row[i] /= total;
      for (int64_t sample = 0; sample < out.sizes[1]; ++sample) {
        double fraction = 0;
        draw_fractions(stream, &fraction, 1);
        *next++ = std::lower_bound(row, row + categories - 1, fraction) - row;
      }
    }
  });
}

template <class T>
void drop_blocks(T* out, const T* input, int64_t begin, int64_t end, uint64_t key,
                 uint32_t threshold, T scale) {
  alignas(64) uint32_t words[kBlock];
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    philox_words(words, key, first, count);
    for (int64_t i = 0; i < count; ++i) {
      out[first + i] = input[first + i] * (words[i] < threshold ? T(0) : scale);
    }
  }
}

void dropout(const Strided& out, const Strided& input, uint64_t key, double p, double scale) {
  const uint32_t threshold = dropout_threshold(p);
  const int64_t numel = out.numel();
  dispatch_float("dropout", out.dtype, [&]<class T>(TypeTag<T>) {
    parallel_for(
        0, (numel + kBlock - 1) / kBlock, grain_for(4 * kBlock), [&](int64_t first, int64_t last) {
          drop_blocks(out.as<T>(), input.as<T>(), first * kBlock, std::min(numel, last * kBlock),
                      key, threshold, static_cast<T>(scale));
        });
  });
}

constexpr RandomKernels kKernels = {uniform, normal, integers, permutation, categorical, dropout};

}  // namespace
}  // namespace andon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace andon::cpu {

const RandomKernels* random_kernels() { return &ANDON_CPU_SELECT(kKernels); }

}  // namespace andon::cpu
#endif
