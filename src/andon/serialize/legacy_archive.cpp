#include "andon/serialize/legacy_archive.h"

#include <algorithm>
#include <map>

#include "andon/serialize/bytes.h"
#include "andon/serialize/pickle_graph.h"
#include "andon/serialize/pickle_opcodes.h"
#include "andon/serialize/value_pickle.h"

namespace andon::serialize {
namespace {

// The instruction that pushes 0x1950a86a20f9469cfc6c.
constexpr std::string_view kMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr int64_t kVersion = 1001;

class LegacyReader final : public ArchiveReader {
 public:
  explicit LegacyReader(Source& source) : source_(source) {
    take_pickle();
    const std::string version_pickle = take_pickle();
    const PickleGraph version(version_pickle);
    ANDON_CHECK(version.integer(version.root()) == kVersion,
                "load: {} is damaged: its format version must be {}, got {}", source_.name(),
                kVersion, version.integer(version.root()));
    take_pickle();  // It describes the writer's machine, but the data is little-endian on all.
    pickle_ = take_pickle();
    find_storages();
  }

  ArchiveFormat archive_format() const override { return ArchiveFormat::Legacy; }
  const std::string& pickle() const override { return pickle_; }
  uint64_t end() const override { return position_; }

  Storage read_storage(const std::string& key, ScalarType dtype, int64_t numel) override {
    const auto found = extents_.find(key);
    ANDON_CHECK(found != extents_.end(), "load: {} is damaged: storage '{}' is missing",
                source_.name(), printable(key));
    const auto [offset, nbytes] = found->second;
    check_storage_size(source_, key, nbytes, dtype, numel);
    Storage storage = StorageImpl::allocate(nbytes);
    source_.read(offset, storage->data(), nbytes);
    return storage;
  }

 private:
  struct Extent {
    uint64_t offset;
    uint64_t nbytes;
  };

  // Nothing states a pickle's length, so read ever more until its end is among the bytes.
  std::string take_pickle() {
    const uint64_t left = source_.size() - position_;
    for (uint64_t window = 4096;; window *= 4) {
      std::string bytes = source_.read(position_, std::min(window, left));
      try {
        std::string_view rest = bytes;
        while (take_instruction(rest).opcode != Opcode::Stop) {
        }
        bytes.resize(bytes.size() - rest.size());
        position_ += bytes.size();
        return bytes;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Eof) throw;
        ANDON_CHECK_AS(Eof, window < left,
                       "load: {} is truncated or damaged: it ends inside the pickle at offset {}",
                       source_.name(), position_);
      }
    }
  }

  // Lengths count elements, whose size only the pickle knows.
  std::map<std::string_view, int64_t> element_sizes() const {
    std::map<std::string_view, int64_t> sizes;
    const PickleGraph graph(pickle_);
    for (PickleGraph::Id id = 0; id < graph.size(); ++id) {
      if (graph.kind(id) != PickleGraph::Kind::PersistentId) continue;
      const auto& fields = graph.sequence(graph.parts(id).inputs[0]);
      if (fields.size() >= 3 && graph.text(fields[0]) == "storage") {
        sizes.emplace(graph.text(fields[2]),
                      element_size(storage_dtype(graph.global_name(fields[1]))));
      }
    }
    return sizes;
  }

  void find_storages() {
    const auto sizes = element_sizes();
    const std::string keys_pickle = take_pickle();
    const PickleGraph keys(keys_pickle);
    for (const PickleGraph::Id id : keys.sequence(keys.root())) {
      const auto found = sizes.find(keys.text(id));
      ANDON_CHECK(found != sizes.end(), "load: {} is damaged: no tensor uses storage '{}'",
                  source_.name(), printable(keys.text(id)));
      const uint64_t numel = little_endian(source_.read(position_, 8));
      position_ += 8;
      const uint64_t left = source_.size() - position_;
      ANDON_CHECK(numel <= left / found->second,
                  "load: {} is truncated or damaged: storage '{}' should have {} elements of {} "
                  "bytes, but {} bytes are left",
                  source_.name(), printable(found->first), numel, found->second, left);
      extents_[std::string(found->first)] = {position_, numel * found->second};
      position_ += numel * found->second;
    }
  }

  Source& source_;
  uint64_t position_ = 0;
  std::string pickle_;
  std::map<std::string, Extent> extents_;
};

}  // namespace

bool is_legacy_archive(std::string_view head) {
  // The protocol comes first, and from protocol 4 on a frame's header.
  return head.starts_with('\x80') && head.find(kMagic) <= 11;
}

std::unique_ptr<ArchiveReader> open_legacy_archive(Source& source) {
  return std::make_unique<LegacyReader>(source);
}

void write_legacy_archive(const ArchiveContents& contents, Sink sink) {
  const Dict machine{{"protocol_version", kVersion},
                     {"little_endian", true},
                     {"type_sizes", Dict{{"short", 2}, {"int", 4}, {"long", 4}}}};
  List keys;
  for (size_t i = 0; i < contents.storages.size(); ++i) keys.emplace_back(format("{}", i));

  sink(format("\x80\x02{}.", kMagic) + pickle(kVersion).pickle + pickle(machine).pickle);
  sink(contents.pickle);
  sink(pickle(keys).pickle);
  for (const auto& [storage, dtype] : contents.storages) {
    const Tensor bytes = bytes_of(storage).cpu();
    std::string length;
    append_little_endian(length, bytes.numel() / element_size(dtype), 8);
    sink(length);
    sink({static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()});
  }
}

}  // namespace andon::serialize
