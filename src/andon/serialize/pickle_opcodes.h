// A pickle as a sequence of instructions. Protocols 2 to 5 are understood.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "andon/core/function_ref.h"
#include "andon/core/platform/export.h"

namespace andon::serialize {

/// Python's `pickletools` describes each.
enum class Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  Int = 'I',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  Long4 = 0x8b,
  ShortBinUnicode = 0x8c,
  BinUnicode8 = 0x8d,
  BinBytes8 = 0x8e,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  NewObjEx = 0x92,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

struct Instruction {
  Opcode opcode;
  /// Without its length or last newline. For `Global`, the module, a newline and the name.
  std::string_view argument;
};

/// Removes the first instruction from `rest`. Throws `Eof` if it is cut short, and `Unpickling` if
/// it is unknown.
ANDON_API Instruction take_instruction(std::string_view& rest);

/// Gives the `module\nname` to write for another, or an empty string to leave it.
using GlobalRenamer = FunctionRef<std::string(std::string_view module, std::string_view name)>;

/// The same pickle with other names for its classes and functions.
ANDON_API std::string rename_globals(std::string_view pickle, GlobalRenamer rename);

}  // namespace andon::serialize
