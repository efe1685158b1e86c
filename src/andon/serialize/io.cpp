#include "andon/serialize/io.h"

#include <istream>

#include "andon/core/error.h"
#include "andon/core/platform/file.h"

namespace andon::serialize {
namespace {

class FileSource final : public Source {
 public:
  FileSource(const std::string& path, bool mapped) : path_(path), file_("load", path) {
    if (mapped && file_.size() > 0) mapping_ = file_.map();
  }

  std::string name() const override { return format("'{}'", path_); }
  uint64_t size() const override { return file_.size(); }
  std::shared_ptr<void> mapping() const override { return mapping_; }

 private:
  size_t read_some(uint64_t offset, void* data, size_t count) override {
    return file_.read(offset, data, count);
  }

  std::string path_;
  platform::InputFile file_;
  std::shared_ptr<void> mapping_;
};

class StreamSource final : public Source {
 public:
  explicit StreamSource(std::istream& stream) : stream_(stream), start_(stream.tellg()) {
    const std::streamoff end = stream_.seekg(0, std::ios::end).tellg();
    ANDON_CHECK(start_ >= 0 && end >= start_, "load: the stream must be open, good and seekable");
    size_ = static_cast<uint64_t>(end - start_);
  }

  std::string name() const override { return "the stream"; }
  uint64_t size() const override { return size_; }

 private:
  size_t read_some(uint64_t offset, void* data, size_t count) override {
    stream_.seekg(start_ + static_cast<std::streamoff>(offset));
    stream_.read(static_cast<char*>(data), static_cast<std::streamsize>(count));
    return static_cast<size_t>(stream_.gcount());
  }

  std::istream& stream_;
  std::streamoff start_;
  uint64_t size_ = 0;
};

class MemorySource final : public Source {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}

  std::string name() const override { return "the data"; }
  uint64_t size() const override { return bytes_.size(); }

 private:
  size_t read_some(uint64_t offset, void* data, size_t count) override {
    return bytes_.copy(static_cast<char*>(data), count, offset);
  }

  std::string_view bytes_;
};

}  // namespace

void Source::check_range(uint64_t offset, uint64_t count) const {
  ANDON_CHECK(offset <= size() && count <= size() - offset,
              "load: {} is truncated or damaged: it has {} bytes, but {} are expected at offset {}",
              name(), size(), count, offset);
}

void Source::read(uint64_t offset, void* data, size_t count) {
  check_range(offset, count);
  ANDON_CHECK(count == 0 || read_some(offset, data, count) == count,
              "load: {} was truncated while it was being read", name());
}

std::string Source::read(uint64_t offset, uint64_t count) {
  check_range(offset, count);
  std::string bytes(count, '\0');
  read(offset, bytes.data(), bytes.size());
  return bytes;
}

std::unique_ptr<Source> file_source(const std::string& path, bool mapped) {
  return std::make_unique<FileSource>(path, mapped);
}

std::unique_ptr<Source> stream_source(std::istream& stream) {
  return std::make_unique<StreamSource>(stream);
}

std::unique_ptr<Source> memory_source(std::string_view bytes) {
  return std::make_unique<MemorySource>(bytes);
}

}  // namespace andon::serialize
