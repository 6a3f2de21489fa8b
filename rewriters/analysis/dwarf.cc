#include "rewriters/analysis/dwarf.h"

namespace rewritelab::rewriters::dwarf {
namespace {

Common read_common(Cursor cursor) {
  const uint64_t length = cursor.fixed(4), end = cursor.address() + length;
  cursor.fixed(4);  // the tag
  const uint8_t version = cursor.byte();
  std::string letters;
  while (const char letter = static_cast<char>(cursor.byte())) letters += letter;

  Common common{.augmented = letters.starts_with('z')};
  common.code_unit = cursor.leb128();
  common.data_unit = cursor.leb128(true);
  common.return_column = version == 1 ? cursor.byte() : cursor.leb128();
  const uint64_t extra = common.augmented ? cursor.leb128() : 0;
  common.rules = {cursor.address() + extra, end};
  for (const char letter : letters) {
    if (letter == 'R') common.code_encoding = cursor.byte();
    if (letter == 'L') common.handlers_encoding = cursor.byte();
    if (letter == 'P') cursor.pointer(cursor.byte());
    if (letter == 'S') common.signal_frame = true;
  }
  return common;
}

}  // namespace

Record read_record(const isa::Elf& elf, uint64_t address) {
  Cursor cursor(elf, address);
  const uint64_t length = cursor.fixed(4);
  if (length == 0) return {};
  const uint64_t end = cursor.address() + length;
  const uint64_t distance = cursor.fixed(4);
  if (distance == 0) return {.rules = {end, end}};

  Record record{read_common({elf, address + 4 - distance})};
  const Common& common = record.common;
  record.code.begin = cursor.pointer(common.code_encoding);
  record.code.end = record.code.begin + cursor.pointer(common.code_encoding & 0x0f);
  const uint64_t extra = common.augmented ? cursor.leb128() : 0;
  record.rules = {cursor.address() + extra, end};
  if (extra != 0 && common.handlers_encoding != kOmitted) {
    record.handlers = cursor.pointer(common.handlers_encoding);
  }
  return record;
}

std::string_view operands_of(uint8_t rule) {
  constexpr std::string_view kStandard[] = {"",   "",   "",   "",  "",   "nn", "n", "n",
                                            "n",  "nn", "",   "",  "nn", "n",  "n", "b",
                                            "nb", "ns", "ns", "s", "nn", "ns", "nb"};
  if (rule < std::size(kStandard)) return kStandard[rule];
  if (rule >> 6 == kSaved >> 6 || rule == kArgumentsSize) return "n";
  return rule == kSavedNegative ? "nn" : "";
}

}  // namespace rewritelab::rewriters::dwarf
