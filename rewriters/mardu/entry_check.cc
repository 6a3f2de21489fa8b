#include "rewriters/mardu/entry_check.h"

#include <numeric>

namespace rewritelab::rewriters {
namespace {

// A family is a function with the cold parts and shared tails that work in its frame.
struct Families {
  Families() = default;
  Families(const Module& module, const Frames& frames);

  std::vector<uint32_t> numbers;  // by function
  uint32_t labeled = 0;           // those with labels come first
  uint32_t first_salt = 0;        // keeps the families of different modules apart
};

// Whether the first change of the stack pointer, in the order of addresses, moves it down.
bool builds_frame(const Listing& listing, const Function& function) {
  const Register stack = listing.architecture.stack_pointer;
  for (Index index = function.begin; index < function.end; ++index) {
    if (!listing[index].changes_frame || isa::is_call(listing[index].flow)) continue;
    const Instruction instruction = listing.decode(index);
    if (instruction.stack_change != 0) return instruction.stack_change < 0;
    if ((instruction.writes & isa::set_of(stack)) == 0) continue;
    return instruction.operation == Operation::kAddImmediate && instruction.source == stack &&
           instruction.immediate < 0;
  }
  return false;
}

bool is_entry(const Module& module, const Function& function, Index index) {
  const Listing& listing = module.listing;
  const Slot& slot = listing[index];
  if (slot.has(kStart | kCalled | kAddressTaken) && module.may_be_entry(index)) return true;
  // An unwind record that need hold only at calls may show the frame from the start, as a cold
  // part's does. But a cold part works in a frame that it did not build.
  if (function.fragment && index == function.begin && slot.has(kAddressTaken) &&
      !slot.has(kLabel | kLandingPad) && builds_frame(listing, function)) {
    return true;
  }
  // A PLT is one function to us. So may be several small ones that nothing describes.
  return listing.is_linkage(listing.address(index)) ||
         (function.open && !function.described && listing.is_orphan(index));
}

Families::Families(const Module& module, const Frames& frames) : numbers(module.functions.size()) {
  const Listing& listing = module.listing;
  std::vector<uint32_t> parents(numbers.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](const Function& function) {
    uint32_t number = module.number_of(function);
    while (parents[number] != number) number = parents[number] = parents[parents[number]];
    return number;
  };
  std::vector<const Function*> with_labels;
  for (const Function& function : module.functions) {
    const auto join = [&](Index target) {
      if (target == kNoIndex || function.holds(target) || !listing[target].has(kReached)) return;
      parents[root_of(*module.function_of(target))] = root_of(function);
    };
    bool has_labels = function.open;
    for (const Index target : function.table_targets) {
      if (listing[target].has(kReached) && !module.may_be_entry(target)) join(target);
    }
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing[index];
      if (!slot.has(kReached)) continue;
      has_labels |= slot.has(kLabel | kAddressTaken) && !is_entry(module, function, index);
      const uint8_t role = frames.roles[index];
      if ((slot.flow == Flow::kJump || slot.flow == Flow::kBranch) &&
          (role & Frames::kEntersFunction) == 0) {
        join(slot.target);
      }
      if (index + 1 == function.end && slot.falls_through() &&
          (role & Frames::kFallsIntoEntry) == 0) {
        join(listing.next(index));
      }
    }
    if (has_labels) with_labels.push_back(&function);
  }

  constexpr uint32_t kUnnumbered = UINT32_MAX;
  std::vector<uint32_t> by_root(numbers.size(), kUnnumbered);
  uint32_t count = 0;
  const auto number_of = [&](const Function& function) {
    uint32_t& number = by_root[root_of(function)];
    return number == kUnnumbered ? number = count++ : number;
  };
  for (const Function* function : with_labels) number_of(*function);
  labeled = count;
  for (const Function& function : module.functions)
    numbers[module.number_of(function)] = number_of(function);
  first_salt = listing.size() * uint64_t{2654435761} % 100000;
}

class EntryCheck final : public Pass {
 public:
  explicit EntryCheck(const PassContext& context)
      : context_(context),
        listing_(context.module.listing),
        thunk_(context.runtime.address_of("call_with_saved_registers")),
        function_(context.runtime.address_of("check_target")) {}

  void prepare() override { families_ = {context_.module, context_.frames}; }

  bool wants(Index index) const override {
    const Flow flow = listing_[index].flow;
    return switches_stack(index) || ((flow == Flow::kIndirectCall || flow == Flow::kIndirectJump) &&
                                     !has_constant_target(index));
  }

  void before(Index index, isa::Label, isa::Assembler& out) const override {
    const Module& module = context_.module;
    const uint32_t family = families_.numbers[module.number_of(*module.function_of(index))];
    isa::TargetCheck check{0, BRANCH_CALLS, thunk_, function_};
    if (listing_[index].flow != Flow::kIndirectCall) {
      check.salt = salt_of(family, families_.labeled, families_.first_salt);
      check.tag = family | (switches_stack(index) ? BRANCH_SWITCHES_STACK : 0);
    }
    // Where it leads, the analysis of temporaries could not follow.
    const isa::Temporaries free = switches_stack(index) ? 0 : context_.free.before(index);
    out.remark("entry check: stops the program unless this branch may reach its target");
    context_.hooks().check_target(listing_.decode(index), check, free, out);
  }

 private:
  // The loader makes the place that holds it read-only before the program starts.
  bool has_constant_target(Index index) const {
    const Elf64_Phdr* sealed = listing_.elf.find_segment(PT_GNU_RELRO);
    if (sealed == nullptr || !listing_[index].pc_relative || !context_.is_dynamic) return false;
    const uint64_t place = listing_.decode(index).access;
    const uint64_t end =
        align_down(sealed->p_vaddr + sealed->p_memsz, listing_.architecture.largest_page_size);
    return place >= sealed->p_vaddr && place + sizeof(uint64_t) <= end;
  }

  bool switches_stack(Index index) const {
    return (context_.frames.roles[index] & Frames::kSwitchesStack) != 0;
  }

  PassContext context_;
  const Listing& listing_;
  uint64_t thunk_, function_;
  Families families_;
};

uint32_t admissions(const Module& module, const Frames& frames, const Function& function,
                    Index index) {
  const Listing& listing = module.listing;
  const Slot& slot = listing[index];
  uint32_t admits = 0;
  if (is_entry(module, function, index)) admits |= ADMITS_CALLS;
  // Nothing need show which function a cold part belongs to.
  if (slot.has(kLabel | kAddressTaken))
    admits |= function.fragment ? ADMITS_JUMPS : ADMITS_OWN_JUMPS;
  if (slot.has(kLandingPad)) admits |= ADMITS_RESUMING;
  if (index > 0 && listing.next(index - 1) == index && isa::is_call(listing[index - 1].flow)) {
    // A helper with a link register of its own returns by a jump, and has no frame.
    const bool by_jump =
        listing.decode(index - 1).destination != listing.architecture.link_register;
    admits |= by_jump ? ADMITS_JUMPS : ADMITS_RESUMING;
    // siglongjmp comes back to such a place in musl. With no frame to be live, it counts as a
    // label.
    if ((frames.roles[index - 1] & Frames::kCallsWithoutFrame) != 0) admits |= ADMITS_OWN_JUMPS;
  }
  return admits;
}

}  // namespace

std::unique_ptr<Pass> make_entry_check(const PassContext& context) {
  return std::make_unique<EntryCheck>(context);
}

void add_entry_tables(const Plan& plan, const Frames& frames, LayoutTables& tables) {
  const Module& module = plan.module;
  const Listing& listing = module.listing;
  const Families families(module, frames);
  std::vector<checked_function> functions;
  std::vector<target> targets;
  for (const Function& function : module.functions) {
    bool moves = false;
    for (Index index = function.begin; index < function.end; ++index) {
      moves |= plan.has(index, Plan::kMoves);
      // Bytes that were not proven to be code still work if they are, so a pointer may lead there.
      const bool unproven =
          !plan.has(index, Plan::kMoves) && listing[index].has(kAddressTaken | kLabel | kCalled);
      if (!plan.has(index, Plan::kPinned) && !unproven) continue;
      if (const uint32_t admits = admissions(module, frames, function, index)) {
        targets.push_back({tables.offset_of(listing.address(index)), admits});
      }
    }
    if (!moves) continue;
    functions.push_back(
        {tables.span_of({listing.address(function.begin), listing.end(function.end - 1)}),
         families.numbers[module.number_of(function)], function.open});
  }
  tables.record.labeled_families = families.labeled;
  tables.record.first_salt = families.first_salt;
  tables.record.functions = tables.add(functions);
  tables.record.targets = tables.add(targets);
}

}  // namespace rewritelab::rewriters
