// Writes the tables that layout.h describes, and the facts for the report.
#pragma once

#include "isa/elf_writer.h"
#include "rewriters/randomization/pages.h"
#include "rewriters/relocation/mover.h"

namespace rewritelab::rewriters {

class LayoutTables {
 public:
  // Appends to `tables`, which will lie at `address`.
  LayoutTables(const Policy& policy, const Module& module, const RuntimeImage& runtime,
               uint64_t address, Bytes& tables);

  uint32_t offset_of(uint64_t address) const { return address - module_.listing.image_base(); }
  span span_of(Range range) const { return {offset_of(range.begin), offset_of(range.end)}; }

  template <typename Entry>
  span add(const std::vector<Entry>& entries) {
    tables_.resize(align_up(tables_.size(), 8));
    const uint64_t begin = address_ + tables_.size();
    for (const Entry& entry : entries) append(tables_, entry);
    return span_of({begin, address_ + tables_.size()});
  }
  void add_pages(const CodePages& pages);
  // Puts the record into the runtime's `code`. Throws Refusal if there is no room for the region.
  void finish(Mover& mover, RuntimeImage::Part& code);
  // Call it after the tables' segment has been added.
  void describe(isa::ElfWriter& file) const;

  layout_record record{};

 private:
  void add_units(Mover& mover);
  void choose_region();

  const Policy& policy_;
  const Module& module_;
  const RuntimeImage& runtime_;
  uint64_t address_;
  Bytes& tables_;
  uint32_t unit_count_ = 0, units_size_ = 0, code_bytes_ = 0, readable_code_bytes_ = 0;
};

}  // namespace rewritelab::rewriters
