#include "andon/serialize/foreign_file.h"

#include <algorithm>

#include "andon/core/error.h"
#include "andon/serialize/bytes.h"

namespace andon::serialize {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* description;
};

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer. Fetch the real file with `git lfs pull`"},
    {0, "/annex/objects/", "a git-annex pointer. Fetch the real file with `git annex get`"},
    {8, "{\"", "a safetensors file. End its name in .safetensors, or use andon's safetensors API"},
    {0, "PK\3\4", "a zip archive, as a checkpoint is. Read that with load, under another suffix"},
    {0, "\x1f\x8b", "compressed with gzip. Decompress it first"},
    {0, "BZh", "compressed with bzip2. Decompress it first"},
    {0, "\3757zXZ", "compressed with xz. Decompress it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with Zstandard. Decompress it first"},
    {257, "ustar", "a tar archive. Unpack it first"},
    {0, "\x93NUMPY", "a NumPy array. Read it with numpy.load"},
    {0, "\x89HDF", "an HDF5 file, such as Keras writes"},
    {0, "GGUF", "a GGUF model"},
};

bool is_text(std::string_view head) {
  return std::all_of(head.begin(), head.end(), [](unsigned char c) {
    return c >= ' ' || c == '\t' || c == '\n' || c == '\r';
  });
}

}  // namespace

std::string describe_file(std::string_view head) {
  for (const auto& [offset, bytes, description] : kSignatures) {
    const bool matches = offset <= head.size() && head.substr(offset).starts_with(bytes);
    // Text can match a signature by accident, unless that is at the very start.
    if (matches && (offset == 0 || !is_text(head))) return description;
  }
  if (head.find_first_not_of('\0') == std::string::npos) {
    return "blank: it starts with zeros, as a file does whose writing never finished";
  }
  if (!is_text(head)) {
    return format("damaged or of an unknown format, starting \"{}\"",
                  printable(head.substr(0, 16)));
  }
  head.remove_prefix(std::min(head.size(), head.find_first_not_of(" \t\r\n\xef\xbb\xbf")));
  const char* kind = head.starts_with('<') ? "an HTML or XML page, likely a server's error message"
                     : head.starts_with('{') ? "JSON text"
                                             : "text";
  return format("{}, starting \"{}\"", kind, printable(head.substr(0, head.find('\n'))));
}

// The kinds of error are those that PyTorch raises for the same files.
void refuse_foreign_file(const Source& source, std::string_view head) {
  ANDON_CHECK_AS(Eof, !head.empty(), "load: {} is empty", source.name());
  const bool is_pickle = head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
  constexpr size_t kShortestHeader = 14;
  ANDON_CHECK_AS(Eof,
                 head.size() >= kShortestHeader || (head[0] != '\x80' && head[0] != 'P') ||
                     head.ends_with('.'),
                 "load: {} is truncated: it has only {} bytes", source.name(), head.size());
  ANDON_CHECK(!is_pickle || head.substr(std::min<size_t>(8, head.size())).starts_with("{\""),
              "load: {} is not a checkpoint: it is a plain pickle, without a checkpoint's magic "
              "number. If you trust it, read it with pickle.load",
              source.name());
  ANDON_THROW(Unpickling, "load: {} is not a checkpoint: it is {}", source.name(),
              describe_file(head));
}

void refuse_foreign_zip(const Source& source, const ZipReader::Records& records) {
  const std::string first = records.empty() ? "" : records.begin()->first;
  ANDON_CHECK(!first.ends_with(".npy"),
              "load: {} is not a checkpoint: it is a NumPy .npz archive. Read it with numpy.load",
              source.name());
  ANDON_THROW(Runtime,
              "load: {} is not a checkpoint: it is a zip archive of {} records, such as '{}', "
              "without a folder that holds data.pkl. If a checkpoint is inside, unpack it first",
              source.name(), records.size(), printable(first));
}

}  // namespace andon::serialize
