// The zip container, with Zip64, as checkpoints and script archives use it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "andon/core/storage.h"
#include "andon/serialize/io.h"

namespace andon::serialize {

namespace zip {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDataDescriptor = "PK\7\10";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr uint64_t kLocalHeaderBytes = 30;
constexpr uint64_t kEnd64Bytes = 56;
/// A 32-bit field with this value is continued in the extra field `kZip64Field`.
constexpr uint64_t kSeeZip64 = 0xffffffff;
constexpr uint64_t kZip64Field = 1;
/// Where the data of a record starts, so that a mapped file can serve as tensors' memory.
constexpr uint64_t kAlignment = 64;
/// Small enough to be still in cache for its checksum.
constexpr size_t kChunkBytes = size_t{256} << 10;

}  // namespace zip

/// Writes uncompressed, aligned records in one pass, without seeking.
class ANDON_API ZipWriter {
 public:
  /// The sink is borrowed.
  explicit ZipWriter(Sink sink) : sink_(sink) {}

  /// Returns the record's checksum.
  uint32_t add(std::string_view name, std::string_view data);
  /// Writes the directory, without which the output is no archive.
  void finish();

 private:
  uint64_t position() const { return flushed_ + buffer_.size(); }
  void flush();

  Sink sink_;
  std::string buffer_;
  std::string directory_;
  uint64_t flushed_ = 0;
  uint64_t record_count_ = 0;
};

/// Reads stored and deflated records, and checks each against its checksum.
class ANDON_API ZipReader {
 public:
  struct Record {
    uint64_t header_offset = 0;
    uint64_t stored_size = 0;
    uint64_t size = 0;
    /// Where the next record, or the directory, starts.
    uint64_t limit = 0;
    uint32_t crc = 0;
    bool deflated = false;
  };
  using Records = std::map<std::string, Record>;

  /// Reads and checks the directory. The source is borrowed.
  explicit ZipReader(Source& source);

  const Records& records() const { return records_; }
  /// Throws if there is none of that name.
  const Record& record(const std::string& name) const;
  std::string read_text(const std::string& name);
  /// On the CPU. It lies in the source's mapping, if there is one and the record allows.
  Storage read_storage(const std::string& name);

 private:
  void add_record(std::string_view& directory);
  void check_no_overlap(uint64_t directory_offset);
  uint64_t data_offset(const std::string& name);
  void extract(const std::string& name, uint64_t offset, char* out);
  void inflate_record(const std::string& name, uint64_t offset, char* out);
  void check_crc(const std::string& name, uint32_t actual) const;

  Source& source_;
  Records records_;
};

}  // namespace andon::serialize
