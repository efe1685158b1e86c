// Where an archive's bytes come from and go to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

#include "andon/core/function_ref.h"
#include "andon/core/platform/export.h"

namespace andon::serialize {

/// Takes the next bytes of an archive, or throws.
using Sink = FunctionRef<void(std::string_view)>;

/// Bytes of known length, read at any offset.
class ANDON_API Source {
 public:
  virtual ~Source() = default;

  /// What messages call it, such as `'model.pt'`.
  virtual std::string name() const = 0;
  virtual uint64_t size() const = 0;
  /// All the bytes as private memory, or null if they are to be read.
  virtual std::shared_ptr<void> mapping() const { return nullptr; }

  /// Throws unless all `count` bytes are there.
  void read(uint64_t offset, void* data, size_t count);
  std::string read(uint64_t offset, uint64_t count);
  void check_range(uint64_t offset, uint64_t count) const;

 protected:
  /// Returns fewer than `count` bytes only at the end.
  virtual size_t read_some(uint64_t offset, void* data, size_t count) = 0;
};

ANDON_API std::unique_ptr<Source> file_source(const std::string& path, bool mapped = false);
/// From the stream's present position to its end. The stream is borrowed.
ANDON_API std::unique_ptr<Source> stream_source(std::istream& stream);
/// The bytes are borrowed.
ANDON_API std::unique_ptr<Source> memory_source(std::string_view bytes);

}  // namespace andon::serialize
