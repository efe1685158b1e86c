// The layout before PyTorch 1.6: five pickles in a row, then each storage's length and bytes.
#pragma once

#include "andon/serialize/archive.h"

namespace andon::serialize {

/// Whether a file that starts with `head` has this layout.
bool is_legacy_archive(std::string_view head);
std::unique_ptr<ArchiveReader> open_legacy_archive(Source& source);
void write_legacy_archive(const ArchiveContents& contents, Sink sink);

}  // namespace andon::serialize
