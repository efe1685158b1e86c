// The JSON of a safetensors header. Only the syntax: whether it fits the file is checked elsewhere.
#pragma once

#include "andon/serialize/safetensors.h"

namespace andon::safetensors {

constexpr std::string_view kMetadataKey = "__metadata__";

struct Header {
  std::vector<Entry> entries;
  std::optional<Metadata> metadata;
};

/// `file_name` is for messages.
Header parse_header(std::string_view text, const std::string& file_name);
/// As the safetensors package writes it: no spaces, but for padding to a multiple of eight bytes.
std::string print_header(const Header& header);

}  // namespace andon::safetensors
