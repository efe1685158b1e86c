#include "andon/serialize/crc.h"

#include <zlib.h>

#if defined(__x86_64__) && defined(__GNUC__)
#define ANDON_FOLDED_CRC
#include <wmmintrin.h>
#endif

namespace andon::serialize {
namespace {

uint32_t table_crc(uint32_t crc, const void* data, size_t count) {
  // Given a null pointer, zlib would start over.
  if (count == 0) return crc;
  return static_cast<uint32_t>(crc32_z(crc, static_cast<const Bytef*>(data), count));
}

#if defined(ANDON_FOLDED_CRC)

constexpr size_t kBlock = 4 * sizeof(__m128i);

// zlib's tables are slower than the page cache. Multiplying a block by x^512 modulo the polynomial
// moves it onto the next block without changing the checksum, so only the last is left for zlib.
__attribute__((target("pclmul"))) uint32_t folded_crc(uint32_t crc, const void* data,
                                                      size_t blocks) {
  // x^480 and x^544, for a lane's two halves, with their bits reflected.
  const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  const auto* next = static_cast<const __m128i*>(data);
  __m128i lanes[4];
  for (__m128i& lane : lanes) lane = _mm_loadu_si128(next++);
  lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128(static_cast<int>(~crc)));
  for (size_t block = 1; block < blocks; ++block) {
#pragma GCC unroll 4
    for (__m128i& lane : lanes) {
      const __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lane, powers, 0x00),
                                          _mm_clmulepi64_si128(lane, powers, 0x11));
      lane = _mm_xor_si128(moved, _mm_loadu_si128(next++));
    }
  }
  return table_crc(~0U, lanes, kBlock);
}

#endif

}  // namespace

uint32_t update_crc(uint32_t crc, const void* data, size_t count) {
#if defined(ANDON_FOLDED_CRC)
  if (count >= 2 * kBlock && __builtin_cpu_supports("pclmul")) {
    const size_t folded = count / kBlock * kBlock;
    return table_crc(folded_crc(crc, data, count / kBlock), static_cast<const char*>(data) + folded,
                     count - folded);
  }
#endif
  return table_crc(crc, data, count);
}

}  // namespace andon::serialize
