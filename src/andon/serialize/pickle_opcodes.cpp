#include "andon/serialize/pickle_opcodes.h"

#include <array>
#include <unordered_map>

#include "andon/core/error.h"
#include "andon/serialize/bytes.h"

namespace andon::serialize {
namespace {

std::string_view take(std::string_view& rest, uint64_t count) {
  ANDON_CHECK_AS(Eof, count <= rest.size(),
                 "load: the pickle is truncated or damaged: it ends in the middle of an object");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::string_view take_counted(std::string_view& rest, int width) {
  return take(rest, little_endian(take(rest, width)));
}

std::string_view take_lines(std::string_view& rest, int count) {
  size_t end = rest.find('\n');
  if (count == 2 && end != std::string::npos) end = rest.find('\n', end + 1);
  const std::string_view lines = take(rest, end);
  rest.remove_prefix(1);
  return lines;
}

std::string_view take_argument(std::string_view& rest, Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case Proto:
    case BinInt1:
    case BinGet:
    case BinPut:
      return take(rest, 1);
    case BinInt2:
      return take(rest, 2);
    case BinInt:
    case LongBinGet:
    case LongBinPut:
      return take(rest, 4);
    case BinFloat:
    case Frame:
      return take(rest, 8);
    case ShortBinBytes:
    case ShortBinString:
    case ShortBinUnicode:
    case Long1:
      return take_counted(rest, 1);
    case BinBytes:
    case BinString:
    case BinUnicode:
    case Long4:
      return take_counted(rest, 4);
    case BinBytes8:
    case BinUnicode8:
    case ByteArray8:
      return take_counted(rest, 8);
    case Int:
      return take_lines(rest, 1);
    case Global:
      return take_lines(rest, 2);
    // clang-format off
    case Mark: case Stop: case Pop: case PopMark: case Memoize: case None: case NewTrue:
    case NewFalse: case EmptyTuple: case Tuple: case Tuple1: case Tuple2: case Tuple3:
    case EmptyList: case Append: case Appends: case EmptyDict: case SetItem: case SetItems:
    case EmptySet: case AddItems: case FrozenSet: case StackGlobal: case Reduce: case NewObj:
    case NewObjEx: case Build: case BinPersId:
      // clang-format on
      return {};
  }
  ANDON_THROW(Unpickling,
              "load: the pickle is damaged, or older than protocol 2: it has the unknown opcode {}",
              static_cast<int>(opcode));
}

/// Follows a pickle far enough to know the operands of `StackGlobal`, which picklers push, or fetch
/// from the memo, just before it.
class RecentStrings {
 public:
  void see(const Instruction& instruction) {
    switch (instruction.opcode) {
      case Opcode::ShortBinUnicode:
      case Opcode::BinUnicode:
        last_ = {last_[1], instruction.argument};
        break;
      case Opcode::BinGet:
      case Opcode::LongBinGet:
        last_ = {last_[1], memo_[little_endian(instruction.argument)]};
        break;
      case Opcode::Memoize:
        if (!last_[1].empty()) memo_[memo_size_] = last_[1];
        ++memo_size_;
        break;
      case Opcode::Frame:
        break;
      default:
        last_ = {};
    }
  }

  std::string_view module() const { return last_[0]; }
  std::string_view name() const { return last_[1]; }

 private:
  std::array<std::string_view, 2> last_;
  std::unordered_map<uint64_t, std::string_view> memo_;
  uint64_t memo_size_ = 0;
};

}  // namespace

Instruction take_instruction(std::string_view& rest) {
  const auto opcode = static_cast<Opcode>(take(rest, 1)[0]);
  return {opcode, take_argument(rest, opcode)};
}

std::string rename_globals(std::string_view pickle, GlobalRenamer rename) {
  std::string out;
  out.reserve(pickle.size());
  RecentStrings recent;
  while (!pickle.empty()) {
    const char* start = pickle.data();
    const Instruction instruction = take_instruction(pickle);
    std::string renamed;
    if (instruction.opcode == Opcode::Global) {
      const size_t newline = instruction.argument.find('\n');
      renamed =
          rename(instruction.argument.substr(0, newline), instruction.argument.substr(newline + 1));
    } else if (instruction.opcode == Opcode::StackGlobal) {
      renamed = rename(recent.module(), recent.name());
      // The old names must still be pushed, since they may be in the memo.
      if (!renamed.empty()) out.append(2, static_cast<char>(Opcode::Pop));
    }
    recent.see(instruction);

    if (!renamed.empty()) {
      out.append(1, static_cast<char>(Opcode::Global)).append(renamed).append(1, '\n');
    } else if (instruction.opcode != Opcode::Frame) {  // Frames are optional, and would be wrong.
      out.append(start, pickle.data());
    }
  }
  return out;
}

}  // namespace andon::serialize
