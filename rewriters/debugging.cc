#include "rewriters/debugging.h"

#include <algorithm>
#include <map>
#include <utility>

#include "rewriters/analysis/dwarf.h"
#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

using namespace dwarf;

void add(Bytes& bytes, ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

// The new symbols go last, so that none is renumbered, and there they cannot be local.
void add_symbols(const isa::Elf& elf, const std::vector<ManifestEntry>& functions,
                 isa::ElfWriter& file) {
  const std::vector<isa::Section> sections = elf.sections();
  const auto type_of = [](const isa::Section& section) { return section.header.sh_type; };
  auto table = std::ranges::find(sections, SHT_SYMTAB, type_of);
  if (table == sections.end()) table = std::ranges::find(sections, SHT_DYNSYM, type_of);
  if (table == sections.end() || table->header.sh_link >= sections.size()) return;

  const ByteView old = elf.contents(*table);
  Bytes symbols(old.begin(), old.end() - old.size() % sizeof(Elf64_Sym));
  const size_t size = symbols.size();
  uint16_t section = SHN_UNDEF;
  for (size_t at = 0; at < size; at += sizeof(Elf64_Sym)) {
    const auto symbol = load<Elf64_Sym>(&symbols[at]);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const auto function = std::ranges::lower_bound(
        functions, symbol.st_value, {}, [](const ManifestEntry& f) { return f.original.begin; });
    if (function == functions.end() || function->original.begin != symbol.st_value) continue;
    const auto [begin, end] = function->moved;
    if (begin == end) continue;
    if (section == SHN_UNDEF) section = file.section_at(begin);
    append(symbols, Elf64_Sym{symbol.st_name, ELF64_ST_INFO(STB_WEAK, STT_FUNC), STV_DEFAULT,
                              section, begin, end - begin});
  }
  if (symbols.size() == size) return;
  Elf64_Shdr header = table->header;
  if (header.sh_type == SHT_DYNSYM) {
    // `strip` takes a symbol table's names away with it, so they cannot be the loader's.
    const ByteView names = elf.contents(sections[header.sh_link]);
    header.sh_link = file.set_section(".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1},
                                      {names.begin(), names.end()});
    header.sh_type = SHT_SYMTAB;
    header.sh_flags = header.sh_addr = 0;
  }
  file.set_section(".symtab", header, std::move(symbols));
}

// Reads one entry of .eh_frame. Past its end there are zeros, which are rules that do nothing.
class Entry {
 public:
  Entry() = default;
  explicit Entry(ByteView bytes) : bytes_(bytes) {
    const uint64_t length = fixed(4);
    bytes_ = bytes_.first(std::min(length, bytes_.size()));
  }

  ByteView rest() const { return bytes_; }
  ByteView since(ByteView earlier) const { return earlier.first(earlier.size() - bytes_.size()); }
  void skip(uint64_t size) { bytes_ = bytes_.subspan(std::min(size, bytes_.size())); }

  uint64_t fixed(size_t size) {
    uint64_t value = 0;
    if (size <= bytes_.size()) std::memcpy(&value, bytes_.data(), size);
    skip(size);
    return value;
  }

  uint64_t leb128() {
    uint64_t value = 0;
    for (uint64_t shift = 0, part = 0x80; part >= 0x80 && shift < 64; shift += 7) {
      part = fixed(1);
      value |= (part & 0x7f) << shift;
    }
    return value;
  }

 private:
  ByteView bytes_;
};

// Copies each record's rules, and changes only the places at which they take effect.
class FrameWriter {
 public:
  FrameWriter(const isa::Elf& elf, const NewUnwindRecords& unwind, Bytes earlier)
      : elf_(elf), unwind_(unwind), bytes_(std::move(earlier)) {}

  // Covers the `size` bytes that a note describes. Its addresses count from `base`.
  void cover(const UnwindRecord* record, const map_entry& note, uint64_t size, uint64_t base) {
    const uint64_t moved = base + note.address, original = base + note.original;
    if (record != record_) {
      close();
      if (record != nullptr) open(*record, moved);
    }
    if (record_ == nullptr) return;
    if (note.stack_depth == 0) set_depth(0, moved);
    while (!rules_.rest().empty() && source_ < original + (note.kind == MAP_COPY ? size : 1)) {
      copy_rule(moved + (source_ > original ? source_ - original : 0));
    }
    set_depth(note.stack_depth, moved);
    end_ = moved + size;
  }

  void close() {
    if (record_ == nullptr) return;
    store<uint64_t>(&bytes_[start_ + 16], end_ - load<uint64_t>(&bytes_[start_ + 8]));
    end_entry(start_);
    record_ = nullptr;
  }

  Bytes finish() { return std::move(bytes_); }

 private:
  // Where the frame begins: a register, plus an offset.
  struct Base {
    uint64_t from = UINT64_MAX, offset = 0;
  };
  struct Common {
    uint32_t offset;
    uint64_t code_unit;
    bool augmented;
    Base base;  // from the stack pointer
  };

  void end_entry(size_t start) {
    bytes_.resize(start + align_up(bytes_.size() - start, 8));
    store<uint32_t>(&bytes_[start], bytes_.size() - start - 4);
  }

  Common copy_common(uint64_t address) {
    Entry entry(elf_.bytes_at(address));
    entry.skip(4);
    const uint8_t version = entry.fixed(1);
    uint64_t letter = entry.fixed(1);
    const bool augmented = letter == 'z';
    while (letter != 0) letter = entry.fixed(1);
    Common common{static_cast<uint32_t>(bytes_.size()), entry.leb128(), augmented, {}};
    const ByteView factor_and_register = entry.rest();
    entry.leb128();
    version == 1 ? entry.fixed(1) : entry.leb128();

    // The length, the tag, the version, no augmentation, and a code unit of one byte.
    add(bytes_, Bytes{0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, version, 0, 1});
    add(bytes_, entry.since(factor_and_register));
    if (augmented) entry.skip(entry.leb128());
    add(bytes_, entry.rest());
    end_entry(common.offset);
    const uint8_t rule = entry.fixed(1);
    if (rule == kBase || rule == kBaseRegister) common.base.from = entry.leb128();
    if (rule == kBase) common.base.offset = entry.leb128();
    return common;
  }

  void open(const UnwindRecord& record, uint64_t moved) {
    rules_ = Entry(unwind_.is_new(record.address)
                       ? ByteView(unwind_.bytes).subspan(record.address - unwind_.address)
                       : elf_.bytes_at(record.address));
    const uint64_t address = record.address + 4 - rules_.fixed(4);
    // The start and the size, which linkers write in four bytes each, or else in eight.
    if (rules_.fixed(8) >> 32 != record.code.end - record.code.begin) rules_.skip(8);
    if (!commons_.contains(address)) commons_.emplace(address, copy_common(address));
    common_ = commons_.at(address);
    if (common_.augmented) rules_.skip(rules_.leb128());

    record_ = &record;
    bases_ = {common_.base};
    depth_ = 0;
    source_ = record.code.begin;
    target_ = moved;
    start_ = bytes_.size();
    for (const uint64_t word : {uint64_t{common_.offset} << 32, moved, uint64_t{0}}) {
      append(bytes_, word);
    }
  }

  void advance_to(uint64_t place) {
    if (place - target_ >= kAdvance) {
      bytes_.push_back(kAdvance4);
      append<uint32_t>(bytes_, place - target_);
    } else if (place != target_) {
      bytes_.push_back(kAdvance + (place - target_));
    }
    target_ = place;
  }

  // Inserted code may push registers, and a breakpoint "after the prologue" lands among them.
  void set_depth(int64_t depth, uint64_t place) {
    if (std::exchange(depth_, depth) == depth || bases_.back().from != common_.base.from) return;
    advance_to(place);
    bytes_.push_back(kBaseOffset);
    uint64_t rest = bases_.back().offset + depth;
    for (; rest >= 0x80; rest >>= 7) bytes_.push_back(rest | 0x80);
    bytes_.push_back(rest);
  }

  void follow(uint8_t rule, Entry operands) {
    if (rule == kRemember) bases_.push_back(bases_.back());
    if (rule == kRestore && bases_.size() > 1) bases_.pop_back();
    if (rule == kBase || rule == kBaseRegister) bases_.back().from = operands.leb128();
    if (rule == kBase || rule == kBaseOffset) bases_.back().offset = operands.leb128();
    if (rule == kBaseExpression) bases_.back() = {};
  }

  void copy_rule(uint64_t place) {
    const ByteView from = rules_.rest();
    const uint8_t rule = rules_.fixed(1);
    if (rule >> 6 == kAdvance >> 6) {
      source_ += (rule - kAdvance) * common_.code_unit;
    } else if (rule >= kAdvance1 && rule <= kAdvance4) {
      source_ += rules_.fixed(size_t{1} << (rule - kAdvance1)) * common_.code_unit;
    } else if (rule != 0) {
      advance_to(place);
      follow(rule, rules_);
      for (const char operand : operands_of(rule)) {
        const uint64_t number = rules_.leb128();
        if (operand == 'b') rules_.skip(number);
      }
      add(bytes_, rules_.since(from));
    }
  }

  const isa::Elf& elf_;
  const NewUnwindRecords& unwind_;
  Bytes bytes_;
  std::map<uint64_t, Common> commons_;

  const UnwindRecord* record_ = nullptr;
  Common common_{};
  Entry rules_;
  std::vector<Base> bases_;
  size_t start_ = 0;
  int64_t depth_ = 0;
  uint64_t source_ = 0, target_ = 0, end_ = 0;
};

void add_frames(const Module& module, const std::vector<ManifestEntry>& functions, ByteView map,
                const NewUnwindRecords& unwind, isa::ElfWriter& file) {
  constexpr char kName[] = ".debug_frame";
  const isa::Elf& elf = module.listing.elf;
  Bytes earlier;
  for (const isa::Section& section : elf.sections()) {
    if (section.name != kName) continue;
    if ((section.header.sh_flags & SHF_COMPRESSED) != 0) return;
    add(earlier, elf.contents(section));
  }
  std::vector<UnwindRecord> records = unwind.records;
  const auto start_of = [](const UnwindRecord& record) { return record.code.begin; };
  std::ranges::stable_sort(records, {}, start_of);
  const auto record_at = [&](uint64_t address) -> const UnwindRecord* {
    const auto next = std::ranges::upper_bound(records, address, {}, start_of);
    return next != records.begin() && address < next[-1].code.end ? &next[-1] : nullptr;
  };

  const std::span notes(reinterpret_cast<const map_entry*>(map.data()),
                        map.size() / sizeof(map_entry));
  const uint64_t base = module.listing.image_base();
  FrameWriter frames(elf, unwind, std::move(earlier));
  // Debuggers do not read the index, so they would miss the records that were written anew.
  for (const UnwindRecord& record : records) {
    if (!unwind.is_new(record.address)) continue;
    const auto offset = static_cast<uint32_t>(record.code.begin - base);
    frames.cover(&record, {offset, offset, 0, MAP_COPY}, record.code.end - record.code.begin, base);
    frames.close();
  }
  for (const ManifestEntry& function : functions) {
    if (function.moved.begin == function.moved.end) continue;
    auto note =
        std::ranges::lower_bound(notes, function.moved.begin - base, {}, &map_entry::address);
    // Rules only go forward, so they end where the side entries after the body begin.
    for (uint32_t reached = 0;
         notes.end() - note > 1 && base + note->address < function.moved.end &&
         note->original >= reached;
         reached = note++->original) {
      frames.cover(record_at(base + note->original), *note, note[1].address - note->address, base);
    }
    frames.close();
  }
  if (Bytes bytes = frames.finish(); !bytes.empty()) {
    file.set_section(kName, {.sh_type = SHT_PROGBITS, .sh_addralign = 8}, std::move(bytes));
  }
}

}  // namespace

void describe_moved_code(const Module& module, const std::vector<ManifestEntry>& functions,
                         ByteView address_map, const NewUnwindRecords& unwind,
                         isa::ElfWriter& file) {
  add_symbols(module.listing.elf, functions, file);
  add_frames(module, functions, address_map, unwind, file);
}

}  // namespace rewritelab::rewriters
