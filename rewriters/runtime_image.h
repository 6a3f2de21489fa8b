// The guest runtime, which the build compiles for each ISA, placed at an address in a module.
#pragma once

#include "isa/architecture.h"
#include "isa/elf.h"
#include "rewriters/analysis/unwind.h"

namespace rewritelab::rewriters {

class RuntimeImage {
 public:
  RuntimeImage(const isa::Architecture& architecture, uint64_t base);
  // Another image that is laid out as runtime.ld lays out that one.
  RuntimeImage(ByteView image, uint64_t base);

  uint64_t address_of(std::string_view symbol) const;
  std::vector<UnwindRecord> unwind_records() const;

  // The data lies first, so that moved code can follow the runtime's in the same segment.
  struct Part {
    uint64_t address;
    Bytes bytes;
  };
  Part data() const { return part(0); }
  Part code() const { return part(1); }

 private:
  Part part(size_t number) const;

  isa::Elf elf_;
  uint64_t base_;
  std::vector<isa::Symbol> symbols_;
};

}  // namespace rewritelab::rewriters
