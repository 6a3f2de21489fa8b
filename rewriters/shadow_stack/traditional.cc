// Each entry pushes its return address, its stack pointer and a tag for its family of functions,
// and each exit pops them. The runtime hears of whatever else changes the stack that a thread runs
// on: switches, and the beginning and end of threads.
#include "rewriters/shadow_stack/traditional.h"

#include <algorithm>

#include "isa/compact_stack.h"
#include "isa/errors.h"
#include "rewriters/analysis/thread_exit.h"
#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

static_assert(isa::kRestarts == DEPTH_RESTARTS);

struct Family {
  bool pushes = false;
  bool is_guessed = false;  // a member may be a piece of some other function
  bool has_labels = false;  // an indirect jump may stay inside
  bool is_untidy = false;   // it may push in mid-frame, or leave without a pop
  uint32_t entries = 0;
};

class TraditionalStack final : public Pass {
 public:
  explicit TraditionalStack(const PassContext& context)
      : context_(context),
        module_(context.module),
        listing_(module_.listing),
        numbers_(listing_.architecture.syscalls),
        code_(isa::compact_stack_of(listing_.architecture.elf_machine)),
        runtime_{context.runtime.address_of("call_with_saved_registers"),
                 context.runtime.address_of("compact_slow_path"),
                 [this](uint32_t number) { return stub(number); }},
        changes_thread_(listing_.size()) {
    for (Index index = 0; index < listing_.size(); ++index) {
      const Slot& slot = listing_[index];
      salt_ = salt_ * 31 + slot.size + slot.target;
      changes_thread_[index] = slot.has(kReached) && code_.changes_thread(listing_.bytes(index));
    }
  }

  void prepare() override {
    families_.assign(module_.functions.size(), {});
    misses_switches_ = false;
    for (const Function& function : module_.functions) find_entries(function);
    for (const Function& function : module_.functions) find_exits(function);
  }

  void check_left(const Function& function) const override {
    for (Index index = function.begin; index < function.end; ++index) {
      misses_switches_ |= has_role(index, Frames::kSwitchesStack);
      const bool calls = listing_[index].flow == Flow::kSyscall && listing_[index].has(kReached);
      const auto number = calls ? number_at(index) : std::nullopt;
      if (number == numbers_.clone || number == numbers_.clone3 ||
          number == numbers_.rt_sigaction || changes_thread_[index]) {
        throw Refusal(listing_.address(index),
                      "a function that cannot move sets up threads or signal handlers, "
                      "which a traditional shadow stack would miss");
      }
    }
  }

  void at_start(isa::Assembler& out) const override { context_.call_runtime("compact_start", out); }

  // The stubs, where an ISA needs them, become execute-only.
  bool protects_pages() const override {
    return std::ranges::any_of(stubs_, [](uint64_t address) { return address != 0; });
  }

  bool wants_entries(const Function& function) const override {
    return context_.frames.leads_to_exposed_exit[module_.number_of(function)];
  }

  void at_entry(Index index, isa::Assembler& out) const override {
    const Function& function = *module_.function_of(index);
    const Slot& slot = listing_[index];
    const bool is_called =
        slot.has(kCalled) || (function.described && slot.has(kStart) && slot.has(kAddressTaken));
    out.remark("shadow stack: pushes the return address, the stack pointer and the function's tag");
    code_.emit({0, tag_of(function), context_.free.before(index), is_called, {}}, runtime_, out);
  }

  bool wants(Index index) const override {
    if (listing_[index].flow == Flow::kSyscall) return !stand_ins(index).empty();
    return changes_thread_[index] || has_role(index, Frames::kSwitchesStack) ||
           operation_at(index) != 0;
  }

  void before(Index index, isa::Label, isa::Assembler& out) const override {
    out.remark("shadow stack: tells the runtime of a thread or a stack that begins or ends");
    if (listing_[index].flow == Flow::kSyscall) return before_call(index, out);
    if (changes_thread_[index]) return context_.call_runtime("compact_part", out);
    if (has_role(index, Frames::kSwitchesStack)) {
      return context_.call_runtime("compact_switch", out);
    }
    const Function& function = *module_.function_of(index);
    const Family& family = families_[family_number(function)];
    uint32_t operation = operation_at(index);
    if (family.is_guessed) operation |= COMPACT_ANY_TAG;
    if (!family.is_guessed && !family.is_untidy && family.entries == 1 && !misses_switches_) {
      operation |= COMPACT_TIDY;
    }
    out.remark(purpose_of(operation));
    code_.emit(
        {operation, tag_of(function), context_.free.before(index), false, listing_.decode(index)},
        runtime_, out);
  }

  std::string_view gap(const Function& function) const override {
    return context_.frames.doubts[module_.number_of(function)];
  }

 private:
  static const char* purpose_of(uint32_t operation) {
    if (operation & COMPACT_CHECKS)
      return "shadow stack: stops the program unless the return address equals this frame's entry";
    if (operation & COMPACT_RESTORES)
      return "shadow stack: replaces the return address by this frame's entry";
    return "shadow stack: pops this frame's entry";
  }

  bool has_role(Index index, unsigned any) const {
    return (context_.frames.roles[index] & any) != 0;
  }
  uint32_t family_number(const Function& function) const {
    return context_.frames.families[module_.number_of(function)];
  }
  uint32_t tag_of(const Function& function) const {
    return 1 + (salt_ + family_number(function)) % ((1U << COMPACT_TAG_BITS) - 1);
  }
  uint64_t stub(uint32_t number) const {
    uint64_t& address = stubs_.at(number);
    if (address == 0) {
      address = context_.runtime.address_of("compact_stub_" + std::to_string(number));
    }
    return address;
  }

  void find_entries(const Function& function) {
    Family& family = families_[family_number(function)];
    family.pushes |= wants_entries(function);
    family.is_guessed |= !function.described && !listing_[function.begin].has(kCalled);
    family.has_labels |= function.open || !function.table_targets.empty();
    family.is_untidy |= !gap(function).empty();
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      if (!slot.has(kReached)) continue;
      if (module_.may_be_entry(index)) ++family.entries;
      family.has_labels |= slot.has(kLabel) || (slot.has(kAddressTaken) && !slot.has(kStart));
      family.is_untidy |= slot.has(kLandingPad) || (slot.has(kLabel) && slot.has(kStart));
    }
  }

  void find_exits(const Function& function) {
    Family& family = families_[family_number(function)];
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      if (!slot.has(kReached)) continue;
      const bool loops_to_entry = (slot.flow == Flow::kBranch || slot.flow == Flow::kJump) &&
                                  !has_role(index, Frames::kEntersFunction) &&
                                  slot.target != kNoIndex && listing_[slot.target].has(kReached) &&
                                  module_.may_be_entry(slot.target);
      const bool runs_out = index + 1 == function.end && slot.falls_through() &&
                            !slot.may_not_return() && !slot.has(kPadding);
      family.is_untidy |=
          loops_to_entry || runs_out || (slot.flow == Flow::kIndirectJump && !surely_leaves(index));
    }
  }

  // What looks like an indirect tail call may be a switch, and the function not yet at its end.
  bool surely_leaves(Index jump) const {
    const Family& family = families_[family_number(*module_.function_of(jump))];
    return !family.has_labels && !family.is_guessed &&
           (listing_[jump].pc_relative || listing_.follows_epilogue(jump));
  }

  // 0 where no frame ends.
  uint32_t operation_at(Index index) const {
    const Flow flow = listing_[index].flow;
    const bool is_exposed = has_role(index, Frames::kExposedExit);
    const bool ends = flow == Flow::kReturn || has_role(index, Frames::kEntersFunction) ||
                      (flow == Flow::kIndirectJump && surely_leaves(index));
    const ShadowForm& form = context_.policy.shadow;
    uint32_t operation = !is_exposed ? 0 : form.overwrites ? COMPACT_RESTORES : COMPACT_CHECKS;
    if (ends && families_[family_number(*module_.function_of(index))].pushes) {
      operation |= form.zeroes ? COMPACT_POPS | COMPACT_ZEROES : COMPACT_POPS;
    }
    return operation;
  }

  std::optional<int64_t> number_at(Index index) const {
    return listing_.constant_before(index, listing_.architecture.syscall_number);
  }

  struct StandIn {
    int number;
    std::string_view function;
  };

  std::vector<StandIn> stand_ins(Index index) const {
    if (frees_own_stack(listing_, index)) return {{numbers_.munmap, "compact_exit"}};
    // After that munmap there is no stack to call the runtime with.
    Index before = std::max<Index>(index, 1) - 1;
    while (before > 0 && listing_[before].flow == Flow::kNext) --before;
    if (listing_[before].flow == Flow::kSyscall && frees_own_stack(listing_, before)) return {};
    std::vector<StandIn> all{{numbers_.clone, "compact_spawn"},
                             {numbers_.clone3, "compact_spawn"},
                             {numbers_.exit, "compact_exit"}};
    if (const auto vfork = code_.vfork()) all.push_back({*vfork, "compact_spawn"});
    if (const auto number = number_at(index)) {
      std::erase_if(all, [&](const StandIn& each) { return each.number != number; });
    }
    return all;
  }

  void before_call(Index index, isa::Assembler& out) const {
    for (const auto& [number, function] : stand_ins(index)) {
      const isa::Label other = out.new_label();
      context_.hooks().jump_unless_syscall(number, other, out);
      context_.call_runtime(function, out);
      out.bind(other);
    }
  }

  PassContext context_;
  const Module& module_;
  const Listing& listing_;
  const decltype(isa::Architecture::syscalls)& numbers_;
  const isa::CompactStack& code_;
  isa::CompactRuntime runtime_;
  std::vector<bool> changes_thread_;  // by slot
  uint32_t salt_ = 0;                 // so that tags differ between modules
  std::vector<Family> families_;      // by the number of one member
  mutable bool misses_switches_ = false;
  mutable std::array<uint64_t, size_t{2} * COMPACT_SPILLED> stubs_{};
};

}  // namespace

std::unique_ptr<Pass> make_traditional_stack(const PassContext& context) {
  return std::make_unique<TraditionalStack>(context);
}

}  // namespace rewritelab::rewriters
