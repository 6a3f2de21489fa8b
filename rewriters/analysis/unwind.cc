#include "rewriters/analysis/unwind.h"

#include <algorithm>

#include "rewriters/analysis/dwarf.h"

namespace rewritelab::rewriters {
namespace {

using namespace dwarf;

// True if the rules move the frame's base before they first advance.
bool starts_in_frame(Cursor cursor, uint64_t end) {
  while (cursor.address() < end) {
    const uint8_t rule = cursor.byte();
    if (rule >> 6 == 1 || (rule >= 0x01 && rule <= 0x04)) return false;  // advance
    if (rule == 0x0e) return cursor.leb128() > 8;                        // def_cfa_offset
    if (rule == 0x0c || rule == 0x0d || rule == 0x0f || rule >> 6 == 2) return true;
    if (rule != 0x00 && rule != 0x2d) return false;  // neither nop nor negate_ra_state
  }
  return false;
}

// Returns the address after the entry, or 0 at the terminator.
uint64_t read_entry(const isa::Elf& elf, uint64_t address, UnwindTables& tables) {
  const Record record = read_record(elf, address);
  if (record.handlers != 0 && record.code.begin != 0) {
    for (const CallSite& site : read_call_sites(elf, record.handlers, record.code.begin)) {
      tables.landing_pads.push_back(site.landing_pad);
    }
  }
  if (record.code.begin != 0 && record.code.end != record.code.begin) {
    tables.records.push_back({address, record.code, record.common.signal_frame,
                              starts_in_frame({elf, record.rules.begin}, record.rules.end)});
  }
  return record.rules.end;
}

bool read_through_index(const isa::Elf& elf, UnwindTables& tables) {
  const Elf64_Phdr* index = elf.find_segment(PT_GNU_EH_FRAME);
  if (index == nullptr || index->p_filesz == 0) return false;
  Cursor cursor(elf, index->p_vaddr);
  cursor.byte();
  const uint8_t address_encoding = cursor.byte(), count_encoding = cursor.byte();
  const uint8_t encoding = cursor.byte();
  tables.address = cursor.pointer(address_encoding);
  if (count_encoding == kOmitted || encoding == kOmitted) return false;
  for (uint64_t count = cursor.pointer(count_encoding); count > 0; --count) {
    cursor.pointer(encoding);
    read_entry(elf, cursor.pointer(encoding), tables);
  }
  return true;
}

}  // namespace

// The C++, C and Rust personality routines share this table.
std::vector<CallSite> read_call_sites(const isa::Elf& elf, uint64_t handlers, uint64_t function) {
  Cursor cursor(elf, handlers);
  const uint8_t base_encoding = cursor.byte();
  const uint64_t base = base_encoding == kOmitted ? function : cursor.pointer(base_encoding);
  if (cursor.byte() != kOmitted) cursor.leb128();
  const uint8_t encoding = cursor.byte();
  const uint64_t size = cursor.leb128();
  std::vector<CallSite> sites;
  for (const uint64_t end = cursor.address() + size; cursor.address() < end;) {
    const uint64_t begin = function + cursor.pointer(encoding);
    const Range code{begin, begin + cursor.pointer(encoding)};
    if (const uint64_t pad = cursor.pointer(encoding)) sites.push_back({code, base + pad});
    cursor.leb128();
  }
  return sites;
}

UnwindTables read_unwind_tables(const isa::Elf& elf) {
  UnwindTables tables;
  if (read_through_index(elf, tables)) return tables;
  uint64_t end = UINT64_MAX;
  for (const isa::Section& section : elf.sections()) {
    if (section.name != ".eh_frame" || section.header.sh_addr == 0) continue;
    tables.address = section.header.sh_addr;
    end = tables.address + section.header.sh_size;
  }
  for (uint64_t at = tables.address; at != 0 && at < end;) at = read_entry(elf, at, tables);
  return tables;
}

std::vector<UnwindRecord> unwind_records_at(const isa::Elf& elf, uint64_t base) {
  std::vector<UnwindRecord> records = read_unwind_tables(elf).records;
  for (UnwindRecord& record : records) {
    record.address += base;
    record.code = {record.code.begin + base, record.code.end + base};
  }
  return records;
}

Bytes unwind_index(uint64_t address, uint64_t eh_frame, std::vector<UnwindRecord> records) {
  std::ranges::stable_sort(records, {},
                           [](const UnwindRecord& record) { return record.code.begin; });
  Bytes index{1, kFromItself | kSigned4, kUnsigned4, kFromIndex | kSigned4};
  append<int32_t>(index, eh_frame - (address + index.size()));
  append<uint32_t>(index, records.size());
  for (const UnwindRecord& record : records) {
    append<int32_t>(index, record.code.begin - address);
    append<int32_t>(index, record.address - address);
  }
  return index;
}

}  // namespace rewritelab::rewriters
