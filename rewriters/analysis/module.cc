#include "rewriters/analysis/module.h"

#include <algorithm>

#include "rewriters/analysis/functions.h"
#include "rewriters/analysis/jump_tables.h"
#include "rewriters/analysis/pointers.h"
#include "rewriters/analysis/prologues.h"
#include "rewriters/analysis/reachability.h"

namespace rewritelab::rewriters {

// What the file states outright.
struct Module::Facts {
  explicit Facts(const isa::Elf& elf) : unwind(read_unwind_tables(elf)) {
    for (const UnwindRecord& record : unwind.records) {
      if (!record.signal_frame) descriptions.push_back({record.code, record.fragment});
    }
    for (const isa::Symbol& symbol : elf.symbols()) {
      if (!symbol.defined) continue;
      const Range range{symbol.address, symbol.address + symbol.size};
      if (symbol.type == STT_OBJECT) data.push_back(range);
      if (symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC) continue;
      descriptions.push_back({range});
      if (symbol.binding != STB_LOCAL || symbol.size == 0) entries.push_back(symbol.address);
    }
    for (const int64_t tag : {DT_INIT, DT_FINI}) {
      if (const auto address = elf.dynamic_value(tag)) entries.push_back(*address);
    }
    entries.push_back(elf.header().e_entry);
  }

  std::vector<uint64_t> known_code() const {
    std::vector<uint64_t> addresses = entries;
    addresses.insert(addresses.end(), unwind.landing_pads.begin(), unwind.landing_pads.end());
    for (const Description& description : descriptions) addresses.push_back(description.code.begin);
    return addresses;
  }

  std::vector<uint64_t> boundaries() const {
    std::vector<uint64_t> addresses = known_code();
    for (const Description& description : descriptions) addresses.push_back(description.code.end);
    for (const Range& range : data) addresses.insert(addresses.end(), {range.begin, range.end});
    return addresses;
  }

  UnwindTables unwind;
  std::vector<Description> descriptions;
  std::vector<uint64_t> entries;
  std::vector<Range> data;
};

namespace {

std::optional<int64_t> syscall_number(const Listing& listing, Index index) {
  if (listing[index].flow != Flow::kSyscall) return std::nullopt;
  return listing.constant_before(index, listing.architecture.syscall_number);
}

void mark_final_syscalls(Listing& listing) {
  const auto& numbers = listing.architecture.syscalls;
  for (Index index = 0; index < listing.size(); ++index) {
    const auto number = syscall_number(listing, index);
    if (number == numbers.exit || number == numbers.exit_group || number == numbers.rt_sigreturn) {
      listing[index].marks |= kFinal;
    }
  }
}

std::string_view obstacle_at(const Listing& listing, Index index) {
  const Slot& slot = listing[index];
  const isa::Architecture& architecture = listing.architecture;
  if (slot.flow == Flow::kInvalid) return "holds bytes that are no instruction";
  if (slot.has(kData)) return "its code is also read as data";
  if (slot.has(kComputed) && !architecture.jump_fits_anywhere) {
    return "is entered at addresses that are computed at run time";
  }
  if (slot.has(kFinal) && syscall_number(listing, index) == architecture.syscalls.rt_sigreturn) {
    return "returns from a signal handler, and unwinders know it by its bytes";
  }
  if (slot.flow == Flow::kNext || (isa::is_call(slot.flow) && architecture.calls_stay)) return {};
  if (!architecture.encoder.can_relocate(listing.decode(index))) {
    return "holds an instruction that cannot move";
  }
  return {};
}

}  // namespace

Module::Module(const isa::Elf& elf) : Module(elf, Facts(elf)) {}

Module::Module(const isa::Elf& elf, Facts facts) : listing(elf, facts.boundaries()) {
  for (const uint64_t address : facts.entries) listing.mark(address, kCalled);
  for (const uint64_t address : facts.unwind.landing_pads) listing.mark(address, kLandingPad);
  for (const Range& range : facts.data) listing.mark(range.begin, kData);
  mark_pointers_in_data(listing);
  mark_final_syscalls(listing);
  const std::vector<Sum> summed = mark_pointers_in_code(listing);

  mark_uncalled_functions(listing, cut_into_regions(listing, facts.descriptions));
  std::vector<Region> regions = cut_into_regions(listing, facts.descriptions);
  find_jump_tables(listing, regions, summed);
  mark_reached(listing, regions, facts.known_code());
  mark_dead_ends(listing);
  functions = cut_into_functions(listing, regions);
  unwind = std::move(facts.unwind);
  find_obstacles();
  find_stray_edges();
}

const Function* Module::function_of(Index index) const {
  const auto after = std::ranges::upper_bound(functions, index, {}, &Function::begin);
  return after != functions.begin() && after[-1].holds(index) ? &after[-1] : nullptr;
}

bool Module::may_be_entry(Index index) const {
  const Slot& slot = listing[index];
  if (slot.has(kCalled)) return true;
  if (!slot.has(kStart | kAddressTaken)) return false;
  const Function& function = *function_of(index);
  if (function.fragment) return false;
  return slot.has(kStart) || !function.described || !function.jumps_indirectly;
}

void Module::find_obstacles() {
  constexpr std::string_view kOverlap = "a branch leads into the middle of an instruction";
  for (Function& function : functions) {
    bool reached = false;
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing[index];
      if (!slot.has(kReached)) continue;
      reached = true;
      if (function.obstacle.empty()) function.obstacle = obstacle_at(listing, index);
      if (!isa::has_target(slot.flow) || slot.target != kNoIndex) continue;
      const Index split = listing.containing(listing.decode(index).target);
      if (split == kNoIndex) continue;
      function.obstacle = kOverlap;
      if (const Function* other = function_of(split))
        functions[number_of(*other)].obstacle = kOverlap;
    }
    if (!reached) function.obstacle = "is not proven to be code";
  }
}

void Module::find_stray_edges() {
  bool from_entry = false, is_data = false;
  for (Index index = 0; index < listing.size(); ++index) {
    const Slot& slot = listing[index];
    if (slot.has(kReached)) from_entry = is_data = false;
    if (slot.has(kReached | kPadding)) continue;
    is_data = slot.has(kData) || (is_data && !slot.has(kCalled | kAddressTaken));
    // Within a described function, a number that looks like its address makes no new function.
    const bool may_start =
        slot.has(kCalled | kStart) || (slot.has(kAddressTaken) && !function_of(index)->described);
    from_entry = !slot.has(kSuspect) && (from_entry || may_start);
    if (is_data || !listing.looks_clean(index)) continue;

    Index next = slot.falls_through() ? listing.next(index) : kNoIndex;
    while (next != kNoIndex && listing[next].has(kPadding) && !listing[next].has(kReached)) {
      next = listing.next(next);
    }
    for (const Index target : {next, slot.target}) {
      if (target == kNoIndex || !listing[target].has(kReached)) continue;
      stray_edges.push_back({target, from_entry && (target == next || slot.flow != Flow::kCall)});
    }
  }
}

}  // namespace rewritelab::rewriters
