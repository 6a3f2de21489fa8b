// What a file's unwind tables say about its code.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

struct UnwindRecord {
  uint64_t address;  // of the record itself
  Range code;
  bool signal_frame;  // describes a sigreturn stub, and starts a byte early
  bool fragment;      // starts with a frame already built: a cold part, not a function
};

struct UnwindTables {
  uint64_t address = 0;  // of .eh_frame; 0 if there is none
  std::vector<UnwindRecord> records;
  std::vector<uint64_t> landing_pads;
};

// A module's records, of which some have been written anew into `bytes`.
struct NewUnwindRecords {
  std::vector<UnwindRecord> records;
  uint64_t address;
  Bytes bytes;

  bool is_new(uint64_t record) const { return record - address < bytes.size(); }
};

struct CallSite {
  Range code;
  uint64_t landing_pad;
};

// From the table at `handlers`, of the function that starts at `function`.
std::vector<CallSite> read_call_sites(const isa::Elf& elf, uint64_t handlers, uint64_t function);

// Throws Refusal for tables that cannot be read.
UnwindTables read_unwind_tables(const isa::Elf& elf);

// The records of a file that is to lie at `base`.
std::vector<UnwindRecord> unwind_records_at(const isa::Elf& elf, uint64_t base);

// The contents of an .eh_frame_hdr at `address`: the index through which unwinders find records.
Bytes unwind_index(uint64_t address, uint64_t eh_frame, std::vector<UnwindRecord> records);

}  // namespace rewritelab::rewriters
