#include <algorithm>

#include "andon/core/error.h"
#include "andon/serialize/bytes.h"
#include "andon/serialize/crc.h"
#include "andon/serialize/zip.h"

namespace andon::serialize {
namespace {

constexpr uint64_t kHasDescriptor = 0x8;
constexpr uint64_t kUtf8Name = 0x800;
constexpr uint64_t kVersionWithZip64 = 45;
// 1 January 1980, the earliest that there is: equal contents give equal files.
constexpr uint64_t kDate = 0x21;

struct Field {
  uint64_t value;
  int width;
};

void append(std::string& out, std::initializer_list<Field> fields) {
  for (const Field& field : fields) append_little_endian(out, field.value, field.width);
}

uint64_t capped(uint64_t value) { return std::min(value, zip::kSeeZip64); }

/// Empty if everything fits in 32 bits.
std::string zip64_field(uint64_t size, uint64_t offset) {
  std::string values;
  if (size >= zip::kSeeZip64) append(values, {{size, 8}, {size, 8}});
  if (offset >= zip::kSeeZip64) append(values, {{offset, 8}});
  std::string field;
  if (!values.empty()) append(field, {{zip::kZip64Field, 2}, {values.size(), 2}});
  return field + values;
}

/// An extra field which, written at `position`, ends on an aligned offset.
std::string padding_field(uint64_t position) {
  const uint64_t length = (0 - (position + 4)) % zip::kAlignment;
  std::string field = "FB";
  append(field, {{length, 2}});
  return field.append(length, 'Z');
}

}  // namespace

// PyTorch can compute a record's offset instead of looking it up, so every optional part appears
// exactly where its own writer would put one.
uint32_t ZipWriter::add(std::string_view name, std::string_view data) {
  ANDON_CHECK(name.size() <= UINT16_MAX, "save: a record's name has at most 65535 bytes, got {}",
              name.size());
  const uint64_t offset = position();
  const uint64_t size = data.size();
  const std::string zip64 = zip64_field(size, offset);
  const std::string extra =
      zip64 + padding_field(offset + zip::kLocalHeaderBytes + name.size() + zip64.size());
  std::string common;  // The version needed, flags, method, time and date.
  append(common, {{zip64.empty() ? 20 : kVersionWithZip64, 2},
                  {size > 0 ? kUtf8Name | kHasDescriptor : kUtf8Name, 2},
                  {0, 2},
                  {0, 2},
                  {kDate, 2}});

  buffer_.append(zip::kLocalHeader).append(common);
  append(buffer_, {{0, 4}, {0, 4}, {0, 4}, {name.size(), 2}, {extra.size(), 2}});
  buffer_.append(name).append(extra);

  // The checksum is of the copy, so it is right even if another thread is changing the tensor.
  uint32_t crc = 0;
  while (!data.empty()) {
    const size_t count = std::min(data.size(), zip::kChunkBytes);
    buffer_.append(data.substr(0, count));
    crc = update_crc(crc, buffer_.data() + buffer_.size() - count, count);
    data.remove_prefix(count);
    if (buffer_.size() >= zip::kChunkBytes) flush();
  }
  if (size > 0) {
    const int width = zip64.empty() ? 4 : 8;
    append(buffer_.append(zip::kDataDescriptor), {{crc, 4}, {size, width}, {size, width}});
  }

  append(directory_.append(zip::kDirectoryEntry), {{kVersionWithZip64, 2}});
  append(directory_.append(common), {{crc, 4}, {capped(size), 4}, {capped(size), 4}});
  append(directory_, {{name.size(), 2}, {zip64.size(), 2}});
  directory_.append(10, '\0');  // No comment, the first disk, no attributes.
  append(directory_, {{capped(offset), 4}});
  directory_.append(name).append(zip64);
  ++record_count_;
  return crc;
}

void ZipWriter::finish() {
  const uint64_t offset = position();
  const uint64_t size = directory_.size();
  const uint64_t short_count = std::min<uint64_t>(record_count_, UINT16_MAX);
  buffer_.append(directory_).append(zip::kEnd64);
  append(buffer_, {{zip::kEnd64Bytes - 12, 8}, {kVersionWithZip64, 2}, {kVersionWithZip64, 2}});
  append(buffer_, {{0, 8}, {record_count_, 8}, {record_count_, 8}, {size, 8}, {offset, 8}});
  append(buffer_.append(zip::kEnd64Locator), {{0, 4}, {offset + size, 8}, {1, 4}});
  append(buffer_.append(zip::kEnd), {{0, 4}, {short_count, 2}, {short_count, 2}});
  append(buffer_, {{capped(size), 4}, {capped(offset), 4}, {0, 2}});
  flush();
}

void ZipWriter::flush() {
  sink_(buffer_);
  flushed_ += buffer_.size();
  buffer_.clear();
}

}  // namespace andon::serialize
