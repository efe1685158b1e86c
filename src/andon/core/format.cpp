#include "andon/core/format.h"

#include <charconv>

namespace andon {

std::string to_string(IntArrayRef values) {
  std::string text = "[";
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(values[i]);
  }
  return text + "]";
}

namespace detail {

std::string text_of(int64_t value) { return std::to_string(value); }
std::string text_of(uint64_t value) { return std::to_string(value); }

std::string text_of(double value) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

std::string substitute(std::string_view pattern, ArrayRef<FormatArg> args) {
  std::string text;
  for (const FormatArg& arg : args) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) break;
    text.append(pattern.substr(0, hole)).append(arg.print(arg.value));
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

}  // namespace detail
}  // namespace andon
