#include "andon/kernels/cpu/huge_angle.h"

#include <array>
#include <cmath>
#include <cstdint>

#include "andon/kernels/cpu/math_tables.h"

namespace andon::cpu {
namespace {

// A fixed-point count of quarter turns, lowest word first: 2 bits before the point and 190 after.
// No double lies within 2^-62 of a multiple of pi / 2, so that leaves more than enough.
constexpr int kWords = 6;
using Turns = std::array<uint32_t, kWords>;

// The 32 bits of the table from bit `first` on, counted from its start.
uint64_t table_bits(int first) {
  const uint64_t pair = (uint64_t{kTwoOverPi[first / 32]} << 32) | kTwoOverPi[first / 32 + 1];
  return (pair >> (32 - first % 32)) & 0xffffffffU;
}

// Payne and Hanek's idea: the bits of 2 / pi that come before the window add only whole turns.
Turns times_two_over_pi(uint64_t integer, int exponent) {
  const int window = exponent - 2 + 64;
  Turns product{};
  for (int half = 0; half < 2; ++half) {
    const uint64_t factor = (integer >> (32 * half)) & 0xffffffffU;
    uint64_t carry = 0;
    for (int i = 0; i + half < kWords; ++i) {
      carry += factor * table_bits(window + 32 * (kWords - 1 - i)) + product[i + half];
      product[i + half] = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
  }
  return product;
}

}  // namespace

QuarterTurns reduce_huge_angle(double angle) {
  int exponent = 0;
  const double fraction = std::frexp(std::abs(angle), &exponent);
  Turns turns = times_two_over_pi(static_cast<uint64_t>(fraction * 0x1p53), exponent - 53);

  const bool rounds_up = ((turns.back() >> 29) & 1U) != 0;
  const int quarter_turns = static_cast<int>(turns.back() >> 30) + (rounds_up ? 1 : 0);
  if (rounds_up) {
    for (uint32_t& word : turns) word = ~word;
  }
  turns.back() &= 0x3fffffffU;
  double distance = 0;
  for (const uint32_t word : turns) distance = distance * 0x1p-32 + word;
  distance *= rounds_up ? -0x1p-30 : 0x1p-30;

  const double* half_pi = MathTables<double>::kHalfPi;
  const double rest = std::fma(distance, half_pi[0], distance * half_pi[1]);
  return angle < 0 ? QuarterTurns{-quarter_turns, -rest} : QuarterTurns{quarter_turns, rest};
}

}  // namespace andon::cpu
