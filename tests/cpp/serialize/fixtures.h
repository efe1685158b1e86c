#pragma once

#include <fstream>
#include <sstream>
#include <string>

#include "andon/serialize/checkpoint.h"

namespace andon::fixtures {

inline std::string fixture_path(const char* name) {
  return std::string(ANDON_TESTS_DIR "/serialize/fixtures/") + name;
}

inline std::string fixture_bytes(const char* name) {
  std::ostringstream bytes;
  bytes << std::ifstream(fixture_path(name), std::ios::binary).rdbuf();
  return bytes.str();
}

inline std::string saved(const Value& value) {
  std::ostringstream stream;
  save(value, stream);
  return stream.str();
}

inline Value loaded(const std::string& bytes, std::optional<Device> device = std::nullopt) {
  std::istringstream stream(bytes);
  return load(stream, device);
}

/// The message of the error that `action` throws, or an empty string.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.msg();
  }
  return {};
}

}  // namespace andon::fixtures

#define EXPECT_REFUSED(statement, cause)             \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, cause, \
                      ::andon::fixtures::error_of([&] { statement; }))
