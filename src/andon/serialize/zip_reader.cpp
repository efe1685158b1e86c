#include <zlib.h>

#include <algorithm>
#include <vector>

#include "andon/core/error.h"
#include "andon/serialize/bytes.h"
#include "andon/serialize/crc.h"
#include "andon/serialize/zip.h"

namespace andon::serialize {
namespace {

constexpr uint64_t kEndBytes = 22;
constexpr uint64_t kLocatorBytes = 20;
constexpr uint64_t kEntryBytes = 46;
constexpr uint64_t kEncrypted = 0x1;
// The most that deflate can achieve, so that a record's claim bounds what is allocated for it.
constexpr uint64_t kMaxInflation = 1032;

template <class... Args>
[[noreturn]] void damaged(const Source& source, const char* pattern, const Args&... args) {
  ANDON_THROW(Runtime, "load: {} is damaged: {}", source.name(), format(pattern, args...));
}

uint64_t field(std::string_view header, size_t offset, size_t width) {
  return little_endian(header.substr(offset, width));
}

struct Directory {
  uint64_t record_count;
  uint64_t size;
  uint64_t offset;
};

Directory find_directory(Source& source) {
  // A comment of up to 64 KiB may follow the end record.
  const uint64_t tail_size = std::min(source.size(), kLocatorBytes + kEndBytes + UINT16_MAX);
  const std::string tail_bytes = source.read(source.size() - tail_size, tail_size);
  const std::string_view tail = tail_bytes;
  const size_t end =
      tail_size < kEndBytes ? std::string::npos : tail.rfind(zip::kEnd, tail_size - kEndBytes);
  ANDON_CHECK(end != std::string::npos,
              "load: {} is truncated: its {} bytes start as a zip archive, but the directory that "
              "ends one is missing. Was a download or a copy cut short?",
              source.name(), source.size());

  if (end < kLocatorBytes || !tail.substr(end - kLocatorBytes).starts_with(zip::kEnd64Locator)) {
    return {field(tail, end + 10, 2), field(tail, end + 12, 4), field(tail, end + 16, 4)};
  }
  const std::string end64 = source.read(field(tail, end - kLocatorBytes + 8, 8), zip::kEnd64Bytes);
  if (!end64.starts_with(zip::kEnd64)) damaged(source, "its Zip64 end record is out of place");
  return {field(end64, 32, 8), field(end64, 40, 8), field(end64, 48, 8)};
}

std::string_view find_extra_field(std::string_view extra, uint64_t id) {
  while (extra.size() >= 4) {
    const std::string_view data = extra.substr(4, field(extra, 2, 2));
    if (field(extra, 0, 2) == id) return data;
    extra.remove_prefix(4 + data.size());
  }
  return {};
}

}  // namespace

ZipReader::ZipReader(Source& source) : source_(source) {
  const Directory directory = find_directory(source_);
  const std::string entries = source_.read(directory.offset, directory.size);
  for (std::string_view rest = entries; !rest.empty();) add_record(rest);
  if (records_.size() != directory.record_count) {
    damaged(source_, "its directory should list {} records, but has {}", directory.record_count,
            records_.size());
  }
  check_no_overlap(directory.offset);
}

void ZipReader::add_record(std::string_view& directory) {
  const std::string_view entry = directory;
  if (entry.size() < kEntryBytes || !entry.starts_with(zip::kDirectoryEntry)) {
    damaged(source_, "entry {} of its directory is unreadable", records_.size());
  }
  const size_t name_size = field(entry, 28, 2);
  const size_t extra_size = field(entry, 30, 2);
  const size_t entry_size = kEntryBytes + name_size + extra_size + field(entry, 32, 2);
  if (entry_size > entry.size()) {
    damaged(source_, "entry {} runs past the end of its directory", records_.size());
  }
  directory.remove_prefix(entry_size);
  const std::string_view name = entry.substr(kEntryBytes, name_size);

  std::string_view zip64 =
      find_extra_field(entry.substr(kEntryBytes + name_size, extra_size), zip::kZip64Field);
  const auto wide_field = [&](size_t offset) {
    uint64_t value = field(entry, offset, 4);
    if (value == zip::kSeeZip64 && zip64.size() >= 8) {
      value = field(zip64, 0, 8);
      zip64.remove_prefix(8);
    }
    return value;
  };
  Record record;
  record.size = wide_field(24);
  record.stored_size = wide_field(20);
  record.header_offset = wide_field(42);
  record.crc = static_cast<uint32_t>(field(entry, 16, 4));
  const uint64_t method = field(entry, 10, 2);
  record.deflated = method == Z_DEFLATED;

  ANDON_CHECK((field(entry, 8, 2) & kEncrypted) == 0, "load: record '{}' of {} is encrypted",
              printable(name), source_.name());
  ANDON_CHECK(method == 0 || record.deflated,
              "load: record '{}' of {} must be stored or deflated, got compression method {}",
              printable(name), source_.name(), method);
  if (record.deflated ? record.size / kMaxInflation > record.stored_size
                      : record.size != record.stored_size) {
    damaged(source_, "record '{}' claims to hold {} bytes in {}", printable(name), record.size,
            record.stored_size);
  }
  if (!records_.emplace(name, record).second) {
    damaged(source_, "it has two records named '{}'", printable(name));
  }
}

// Records that shared bytes would let a small file fill any amount of memory.
void ZipReader::check_no_overlap(uint64_t directory_offset) {
  std::vector<Records::value_type*> last_first;
  last_first.reserve(records_.size());
  for (auto& named : records_) last_first.push_back(&named);
  std::sort(last_first.begin(), last_first.end(), [](const auto* a, const auto* b) {
    return a->second.header_offset > b->second.header_offset;
  });
  uint64_t limit = directory_offset;
  for (auto* named : last_first) {
    Record& record = named->second;
    if (record.header_offset >= limit || record.stored_size > limit - record.header_offset) {
      damaged(source_, "record '{}', of {} bytes at offset {}, overlaps what starts at {}",
              printable(named->first), record.stored_size, record.header_offset, limit);
    }
    record.limit = limit;
    limit = record.header_offset;
  }
}

const ZipReader::Record& ZipReader::record(const std::string& name) const {
  const auto found = records_.find(name);
  if (found == records_.end()) damaged(source_, "record '{}' is missing", printable(name));
  return found->second;
}

uint64_t ZipReader::data_offset(const std::string& name) {
  const Record& found = record(name);
  const std::string header =
      source_.read(found.header_offset, zip::kLocalHeaderBytes + name.size());
  const uint64_t offset = found.header_offset + header.size() + field(header, 28, 2);
  if (!header.starts_with(zip::kLocalHeader) || field(header, 26, 2) != name.size() ||
      !header.ends_with(name) || offset + found.stored_size > found.limit) {
    damaged(source_, "the header of record '{}' disagrees with the directory", printable(name));
  }
  return offset;
}

void ZipReader::check_crc(const std::string& name, uint32_t actual) const {
  const uint32_t expected = record(name).crc;
  // PyTorch writes zero when it is told to skip checksums.
  if (actual != expected && expected != 0) {
    damaged(source_, "record '{}' fails its CRC-32 checksum: expected {}, got {}", printable(name),
            expected, actual);
  }
}

void ZipReader::extract(const std::string& name, uint64_t offset, char* out) {
  const Record& found = record(name);
  if (found.deflated) inflate_record(name, offset, out);
  uint32_t crc = 0;
  for (uint64_t done = 0; done < found.size; done += zip::kChunkBytes) {
    const size_t count = std::min<uint64_t>(zip::kChunkBytes, found.size - done);
    if (!found.deflated) source_.read(offset + done, out + done, count);
    crc = update_crc(crc, out + done, count);
  }
  check_crc(name, crc);
}

void ZipReader::inflate_record(const std::string& name, uint64_t offset, char* out) {
  const Record& found = record(name);
  z_stream stream{};
  ANDON_CHECK_AS(OutOfMemory, inflateInit2(&stream, -MAX_WBITS) == Z_OK,
                 "load: there is no memory to inflate record '{}'", printable(name));
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> guard(&stream, &inflateEnd);

  std::string input;
  uint64_t consumed = 0;
  uint64_t produced = 0;
  int status = Z_OK;
  while (status == Z_OK) {
    if (stream.avail_in == 0) {
      input = source_.read(offset + consumed,
                           std::min<uint64_t>(zip::kChunkBytes, found.stored_size - consumed));
      consumed += input.size();
      stream.next_in = reinterpret_cast<Bytef*>(input.data());
      stream.avail_in = static_cast<uInt>(input.size());
    }
    const auto room = static_cast<uInt>(std::min<uint64_t>(INT32_MAX, found.size - produced));
    stream.next_out = reinterpret_cast<Bytef*>(out + produced);
    stream.avail_out = room;
    status = inflate(&stream, Z_NO_FLUSH);
    produced += room - stream.avail_out;
  }
  if (status != Z_STREAM_END || produced != found.size) {
    damaged(source_, "record '{}' does not inflate to its {} bytes", printable(name), found.size);
  }
}

std::string ZipReader::read_text(const std::string& name) {
  const uint64_t offset = data_offset(name);
  std::string text(record(name).size, '\0');
  extract(name, offset, text.data());
  return text;
}

Storage ZipReader::read_storage(const std::string& name) {
  const Record& found = record(name);
  const uint64_t offset = data_offset(name);
  std::shared_ptr<void> mapping = source_.mapping();
  if (mapping && !found.deflated && offset % zip::kAlignment == 0) {
    char* data = static_cast<char*>(mapping.get()) + offset;
    check_crc(name, update_crc(0, data, found.size));
    return StorageImpl::borrow(data, found.size, kCPU, std::move(mapping));
  }
  Storage storage = StorageImpl::allocate(found.size);
  extract(name, offset, static_cast<char*>(storage->data()));
  return storage;
}

}  // namespace andon::serialize
