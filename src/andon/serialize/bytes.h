// Numbers and names as they lie in files.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace andon::serialize {

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie");

/// Up to eight bytes, least significant first.
inline uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  return value;
}

inline void append_little_endian(std::string& out, uint64_t value, int width) {
  for (int i = 0; i < width; ++i) out += static_cast<char>(value >> (8 * i));
}

/// Text from a file, made fit for a message: short, and with `?` for all but printable ASCII.
inline std::string printable(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string result(text.substr(0, kLongest));
  for (char& c : result) c = c >= ' ' && c <= '~' ? c : '?';
  return text.size() > kLongest ? result + "..." : result;
}

}  // namespace andon::serialize
