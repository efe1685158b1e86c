// What a pickle describes, found without running any of it. Both languages build from this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "andon/core/platform/export.h"

namespace andon::serialize {

/// How deeply objects may nest. It bounds all recursion over them, hashing and destruction too.
constexpr int kMaxNesting = 500;

/// The objects lie in flat arrays and name each other by index, so they may be shared or cyclic.
/// Parsing takes time and memory in proportion to the pickle, which the graph borrows.
class ANDON_API PickleGraph {
 public:
  using Id = uint32_t;

  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    // These have `text`.
    BigInt,     // In two's complement, least significant byte first.
    String,     // UTF-8, unchecked.
    OldString,  // Python 2's `str`, in an unstated encoding.
    Bytes,
    // These have `parts`.
    Global,        // `inputs`: the module and the name, both strings.
    PersistentId,  // `inputs`: the id.
    Tuple,         // `inputs`: the items.
    List,
    Dict,
    Call,  // `inputs`: a callable and its tuple of arguments. Sets are calls too.
    New,   // The same for `cls.__new__`, and perhaps a dict of keywords.
  };

  struct Parts {
    /// What the object is made from.
    std::vector<Id> inputs;
    /// What is added afterwards: appended, set as keys and values in turn, and given as state.
    std::vector<Id> items;
    std::vector<Id> entries;
    std::optional<Id> state;
  };

  /// Throws `Unpickling` or `Eof` if the pickle is malformed.
  explicit PickleGraph(std::string_view pickle);

  Id root() const { return root_; }
  size_t size() const { return nodes_.size(); }
  Kind kind(Id id) const { return nodes_[id].kind; }

  // Each throws `Unpickling` if the object is of another kind.

  /// Of a bool or an int.
  int64_t integer(Id id) const;
  double real(Id id) const;
  std::string_view text(Id id) const;
  const Parts& parts(Id id) const;
  /// The items of a tuple or a list.
  const std::vector<Id>& sequence(Id id) const;
  /// A global's `module.name`, with Python 2's `__builtin__` as `builtins`.
  std::string global_name(Id id) const;

  /// How many objects and bytes a builder may copy or hash. Shared objects would otherwise let a
  /// few hundred bytes ask for more work than could ever be done.
  uint64_t work_limit() const { return (uint64_t{1} << 22) + 64 * pickle_size_; }
  /// Throws if a builder has gone too deep or done too much.
  void check_limits(int depth, uint64_t work) const;

 private:
  friend class PickleParser;

  struct Node {
    Kind kind;
    /// A number's bits, or a position in `texts_` or `parts_`.
    uint64_t payload;
  };

  uint64_t payload(Id id, Kind first, Kind last, const char* expected) const;

  std::vector<Node> nodes_;
  std::vector<std::string_view> texts_;
  std::vector<Parts> parts_;
  uint64_t pickle_size_;
  Id root_ = 0;
};

}  // namespace andon::serialize
