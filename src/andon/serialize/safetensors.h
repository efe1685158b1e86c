// The safetensors format: a JSON header, then each tensor's bytes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "andon/serialize/io.h"
#include "andon/serialize/value.h"

namespace andon::safetensors {

/// The format's own limit.
constexpr uint64_t kLargestHeaderBytes = 100'000'000;

/// Free text in UTF-8, which nothing interprets.
using Metadata = std::map<std::string, std::string>;

/// What the header says about one tensor.
struct Entry {
  std::string name;
  /// The format's name, such as "F32". It may be one that andon has no dtype for.
  std::string dtype;
  Shape shape;
  /// Byte offsets from the end of the header.
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// Reads tensors one at a time, onto the CPU. The constructors check the whole header against the
/// file's size, so no read allocates more than the file holds.
class ANDON_API Reader {
 public:
  /// With `mapped`, aligned tensors lie in a private mapping of the file instead of in copies.
  explicit Reader(const std::string& path, bool mapped = false);
  explicit Reader(std::unique_ptr<serialize::Source> source);

  /// In the order of their bytes in the file.
  const std::vector<Entry>& entries() const { return entries_; }
  /// Throws if the file has no such tensor.
  const Entry& entry(const std::string& name) const;
  const std::optional<Metadata>& metadata() const { return metadata_; }

  Tensor read(const std::string& name) const;
  /// Rows [first, last) of the first dim, without touching the others.
  Tensor read_rows(const std::string& name, int64_t first, int64_t last) const;
  serialize::Dict read_all(Device device = kCPU) const;

 private:
  Tensor read_part(const Entry& entry, uint64_t skipped_bytes, IntArrayRef shape) const;

  std::unique_ptr<serialize::Source> source_;
  uint64_t data_start_ = 0;
  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;
  std::optional<Metadata> metadata_;
};

/// A dict from names to tensors, as `load_state_dict` takes.
ANDON_API serialize::Dict load_file(const std::string& path, Device device = kCPU);
ANDON_API serialize::Dict load(std::string_view bytes, Device device = kCPU);

/// Replaces the file atomically. Each tensor is written by itself, in row-major order, whatever its
/// strides and whatever it shares memory with.
ANDON_API void save_file(const serialize::Dict& tensors, const std::string& path,
                         const std::optional<Metadata>& metadata = std::nullopt);
/// The bytes that `save_file` writes.
ANDON_API std::string save(const serialize::Dict& tensors,
                           const std::optional<Metadata>& metadata = std::nullopt);

}  // namespace andon::safetensors
