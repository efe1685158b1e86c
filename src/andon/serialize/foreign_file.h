// Telling the user what a file is when it is not a checkpoint.
#pragma once

#include "andon/serialize/io.h"
#include "andon/serialize/zip.h"

namespace andon::serialize {

/// What a file seems to be, and what to do about it, to follow "it is". `head` is its start.
std::string describe_file(std::string_view head);

/// For a source that has neither of a checkpoint's layouts. `head` is its first 512 bytes.
[[noreturn]] void refuse_foreign_file(const Source& source, std::string_view head);

/// For a zip archive without `data.pkl` in a folder.
[[noreturn]] void refuse_foreign_zip(const Source& source, const ZipReader::Records& records);

}  // namespace andon::serialize
