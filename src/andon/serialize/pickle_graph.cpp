#include "andon/serialize/pickle_graph.h"

#include <bit>
#include <charconv>
#include <unordered_map>

#include "andon/core/error.h"
#include "andon/serialize/bytes.h"
#include "andon/serialize/pickle_opcodes.h"

namespace andon::serialize {

/// Python's stack machine, acting on descriptions of objects.
class PickleParser {
 public:
  using Id = PickleGraph::Id;
  using Kind = PickleGraph::Kind;

  PickleParser(PickleGraph& graph, std::string_view pickle) : graph_(graph), rest_(pickle) {}

  Id run() {
    for (Instruction next = take_instruction(rest_); next.opcode != Opcode::Stop;
         next = take_instruction(rest_)) {
      execute(next.opcode, next.argument);
    }
    return top();
  }

 private:
  static constexpr size_t kMaxObjects = size_t{1} << 28;

  void require(bool condition, const char* complaint) const {
    ANDON_CHECK_AS(Unpickling, condition, "load: the pickle is damaged before byte {}: {}",
                   graph_.pickle_size_ - rest_.size(), complaint);
  }

  void push(Kind kind, uint64_t payload) {
    ANDON_CHECK_AS(Unpickling, graph_.size() < kMaxObjects,
                   "load: a pickle may hold at most {} objects", kMaxObjects);
    stack_.push_back(static_cast<Id>(graph_.size()));
    graph_.nodes_.push_back({kind, payload});
  }

  void push_text(Kind kind, std::string_view text) {
    push(kind, graph_.texts_.size());
    graph_.texts_.push_back(text);
  }

  /// Replaces the top `count` objects with one made from them.
  void combine(Kind kind, size_t count) {
    std::vector<Id> inputs = pop(count);
    push(kind, graph_.parts_.size());
    graph_.parts_.emplace_back().inputs = std::move(inputs);
  }

  void push_global(std::string_view module, std::string_view name) {
    push_text(Kind::String, module);
    push_text(Kind::String, name);
    combine(Kind::Global, 2);
  }

  /// Later protocols have opcodes for what protocol 2 writes as `name(*top)`.
  void call_builtin(std::string_view name, size_t argument_count) {
    combine(Kind::Tuple, argument_count);
    push_global("builtins", name);
    std::swap(stack_.back(), stack_[stack_.size() - 2]);
    combine(Kind::Call, 2);
  }

  void push_signed(std::string_view bytes) {
    if (bytes.size() > 8) return push_text(Kind::BigInt, bytes);
    const size_t spare_bits = (64 - 8 * bytes.size()) % 64;
    push(Kind::Int, static_cast<int64_t>(little_endian(bytes) << spare_bits) >> spare_bits);
  }

  void push_decimal(std::string_view digits) {
    int64_t value = 0;
    const char* end = digits.data() + digits.size();
    const std::from_chars_result parsed = std::from_chars(digits.data(), end, value);
    require(parsed.ec == std::errc() && parsed.ptr == end, "an integer is unreadable");
    push(digits == "00" || digits == "01" ? Kind::Bool : Kind::Int, value);
  }

  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  Id top() const {
    require(available() > 0, "an instruction lacks its operands");
    return stack_.back();
  }

  std::vector<Id> pop(size_t count) {
    require(count <= available(), "an instruction lacks its operands");
    std::vector<Id> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  /// Removes the last mark, and returns the number of objects above it.
  size_t close_mark() {
    require(!marks_.empty(), "a sequence ends that never began");
    const size_t count = available();
    marks_.pop_back();
    return count;
  }

  /// The parts of the top object, which must be a `container` or the result of a call.
  PickleGraph::Parts& target(Kind container) {
    const PickleGraph::Node& node = graph_.nodes_[top()];
    require(node.kind == container || node.kind == Kind::Call || node.kind == Kind::New,
            "something is added to an object that cannot hold it");
    return graph_.parts_[node.payload];
  }

  void add_items(size_t count) {
    const std::vector<Id> added = pop(count);
    std::vector<Id>& items = target(Kind::List).items;
    items.insert(items.end(), added.begin(), added.end());
  }

  void add_entries(size_t count) {
    require(count % 2 == 0, "a key has no value");
    const std::vector<Id> added = pop(count);
    std::vector<Id>& entries = target(Kind::Dict).entries;
    entries.insert(entries.end(), added.begin(), added.end());
  }

  void set_state() {
    const Id state = pop(1)[0];
    std::optional<Id>& slot = target(Kind::Call).state;
    require(!slot, "an object is given its state twice");
    slot = state;
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    require(found != memo_.end(), "it refers to an object that was never stored");
    stack_.push_back(found->second);
  }

  void remember(uint64_t key) { memo_[key] = top(); }

  void execute(Opcode opcode, std::string_view argument);

  PickleGraph& graph_;
  std::string_view rest_;
  std::vector<Id> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Id> memo_;
};

void PickleParser::execute(Opcode opcode, std::string_view argument) {
  switch (opcode) {
    case Opcode::Proto:
      return require(little_endian(argument) <= 5, "its protocol is above 5");
    case Opcode::Frame:
    case Opcode::Stop:
      return;
    case Opcode::Mark:
      return marks_.push_back(stack_.size());
    case Opcode::Pop:
      return static_cast<void>(pop(1));
    case Opcode::PopMark:
      return static_cast<void>(pop(close_mark()));
    case Opcode::BinPut:
    case Opcode::LongBinPut:
      return remember(little_endian(argument));
    case Opcode::Memoize:
      return remember(memo_.size());
    case Opcode::BinGet:
    case Opcode::LongBinGet:
      return recall(little_endian(argument));

    case Opcode::None:
      return push(Kind::None, 0);
    case Opcode::NewTrue:
    case Opcode::NewFalse:
      return push(Kind::Bool, opcode == Opcode::NewTrue ? 1 : 0);
    case Opcode::BinInt1:
    case Opcode::BinInt2:
      return push(Kind::Int, little_endian(argument));
    case Opcode::BinInt:
    case Opcode::Long1:
    case Opcode::Long4:
      return push_signed(argument);
    case Opcode::Int:
      return push_decimal(argument);
    case Opcode::BinFloat:
      return push(Kind::Float, little_endian(std::string(argument.rbegin(), argument.rend())));
    case Opcode::ShortBinUnicode:
    case Opcode::BinUnicode:
    case Opcode::BinUnicode8:
      return push_text(Kind::String, argument);
    case Opcode::ShortBinString:
    case Opcode::BinString:
      return push_text(Kind::OldString, argument);
    case Opcode::ShortBinBytes:
    case Opcode::BinBytes:
    case Opcode::BinBytes8:
      return push_text(Kind::Bytes, argument);
    case Opcode::ByteArray8:
      push_text(Kind::Bytes, argument);
      return call_builtin("bytearray", 1);

    case Opcode::EmptyTuple:
      return combine(Kind::Tuple, 0);
    case Opcode::Tuple1:
      return combine(Kind::Tuple, 1);
    case Opcode::Tuple2:
      return combine(Kind::Tuple, 2);
    case Opcode::Tuple3:
      return combine(Kind::Tuple, 3);
    case Opcode::Tuple:
      return combine(Kind::Tuple, close_mark());
    case Opcode::EmptyList:
      return combine(Kind::List, 0);
    case Opcode::EmptyDict:
      return combine(Kind::Dict, 0);
    case Opcode::EmptySet:
      return call_builtin("set", 0);
    case Opcode::FrozenSet:
      combine(Kind::Tuple, close_mark());
      return call_builtin("frozenset", 1);
    case Opcode::Append:
      return add_items(1);
    case Opcode::Appends:
    case Opcode::AddItems:
      return add_items(close_mark());
    case Opcode::SetItem:
      return add_entries(2);
    case Opcode::SetItems:
      return add_entries(close_mark());

    case Opcode::Global: {
      const size_t newline = argument.find('\n');
      return push_global(argument.substr(0, newline), argument.substr(newline + 1));
    }
    case Opcode::StackGlobal:
      return combine(Kind::Global, 2);
    case Opcode::BinPersId:
      return combine(Kind::PersistentId, 1);
    case Opcode::Reduce:
      return combine(Kind::Call, 2);
    case Opcode::NewObj:
      return combine(Kind::New, 2);
    case Opcode::NewObjEx:
      return combine(Kind::New, 3);
    case Opcode::Build:
      return set_state();
  }
}

PickleGraph::PickleGraph(std::string_view pickle) : pickle_size_(pickle.size()) {
  root_ = PickleParser(*this, pickle).run();
}

uint64_t PickleGraph::payload(Id id, Kind first, Kind last, const char* expected) const {
  ANDON_CHECK_AS(Unpickling, kind(id) >= first && kind(id) <= last,
                 "load: the pickle is damaged: object {} should be {}", id, expected);
  return nodes_[id].payload;
}

int64_t PickleGraph::integer(Id id) const {
  return static_cast<int64_t>(payload(id, Kind::Bool, Kind::Int, "an integer within 64 bits"));
}

double PickleGraph::real(Id id) const {
  return std::bit_cast<double>(payload(id, Kind::Float, Kind::Float, "a float"));
}

std::string_view PickleGraph::text(Id id) const {
  return texts_[payload(id, Kind::BigInt, Kind::Bytes, "a string")];
}

const PickleGraph::Parts& PickleGraph::parts(Id id) const {
  return parts_[payload(id, Kind::Global, Kind::New, "a container")];
}

const std::vector<PickleGraph::Id>& PickleGraph::sequence(Id id) const {
  const Parts& found = parts_[payload(id, Kind::Tuple, Kind::List, "a tuple or a list")];
  return kind(id) == Kind::Tuple ? found.inputs : found.items;
}

std::string PickleGraph::global_name(Id id) const {
  constexpr size_t kLongestName = 1000;
  const Parts& global = parts_[payload(id, Kind::Global, Kind::Global, "a class or a function")];
  const std::string_view module = text(global.inputs[0]);
  const std::string_view name = text(global.inputs[1]);
  ANDON_CHECK_AS(Unpickling, module.size() + name.size() <= kLongestName,
                 "load: the pickle is damaged: a name has more than {} bytes", kLongestName);
  return format("{}.{}", module == "__builtin__" ? "builtins" : module, name);
}

void PickleGraph::check_limits(int depth, uint64_t work) const {
  ANDON_CHECK_AS(Unpickling, depth <= kMaxNesting,
                 "load: objects may nest at most {} deep, but the pickle's go deeper or contain "
                 "themselves",
                 kMaxNesting);
  ANDON_CHECK_AS(Unpickling, work <= work_limit(),
                 "load: a pickle of {} bytes may expand to at most {} objects and bytes, but this "
                 "one repeats its parts beyond that",
                 pickle_size_, work_limit());
}

}  // namespace andon::serialize
