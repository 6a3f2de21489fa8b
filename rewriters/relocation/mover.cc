#include "rewriters/relocation/mover.h"

#include <utility>

#include "rewriters/analysis/liveness.h"

namespace rewritelab::rewriters {
namespace {

using Role = isa::Assembler::Role;

constexpr auto kNoLabel = static_cast<isa::Label>(UINT32_MAX);
constexpr uint32_t kFunctionAlignment = 16;
constexpr const char* kRestores = "restores the register that a far jump to here had to borrow";

}  // namespace

Mover::Mover(const Plan& plan, const Passes& passes, const Frames& frames)
    : plan_(plan),
      passes_(passes),
      frames_(frames),
      listing_(plan.module.listing),
      encoder_(listing_.architecture.encoder),
      out_(encoder_),
      map_(listing_.image_base()),
      bodies_(listing_.size(), kNoLabel),
      extents_(plan.module.functions.size(), {kNoLabel, kNoLabel}) {
  make_doors();
}

Bytes Mover::assemble(uint64_t base, uint64_t next) {
  const Placement& placement = plan_.placement;
  const auto start_part = [&] {
    map_.note(out_, MAP_ORIGINAL, listing_.image_base());
    if (placement.scatters) out_.enter_unit(isa::kStationary);
    if (placement.has_own_pages)
      out_.align(listing_.architecture.largest_page_size, listing_.architecture.trap_byte);
    return out_.here();
  };
  if (!placement.scatters) emit_starter(next);
  bodies_begin_ = start_part();
  for (const Function& function : plan_.module.functions) emit_function(function);
  map_.note(out_, MAP_ORIGINAL, listing_.image_base());
  out_.align(kFunctionAlignment, listing_.architecture.trap_byte);
  units_.push_back(out_.here());
  bodies_end_ = start_part();
  if (placement.scatters) emit_starter(next);
  emit_asides(stubs_);
  out_.remark(Role::kOutside, 0);
  emit_hops();
  map_.note(out_, MAP_ORIGINAL, listing_.image_base());
  Bytes code = out_.finish(base);
  fixups_ = out_.take_fixups();
  return code;
}

std::vector<uint64_t> Mover::unit_bounds() const {
  std::vector<uint64_t> bounds;
  bounds.reserve(units_.size());
  for (const isa::Label label : units_) bounds.push_back(out_.address_of(label));
  return bounds;
}

isa::Label Mover::body(Index index) {
  if (bodies_[index] == kNoLabel) bodies_[index] = out_.new_label();
  return bodies_[index];
}

bool Mover::needs_pad(const Door& door) const {
  return listing_.architecture.scratch_registers != 0 && door.scratch == isa::kNoRegister;
}

void Mover::make_doors() {
  for (Index index = 0; index < listing_.size(); ++index) {
    if (!plan_.has(index, Plan::kMoves)) continue;
    if (listing_[index].has(kBranchTarget | kCalled)) body(index);
    if (!plan_.has(index, Plan::kPinned | Plan::kCrossTarget)) continue;
    Door door{body(index), body(index), dead_register(listing_, index)};
    if (needs_pad(door)) door.entering = door.plain = out_.new_label();
    if (plan_.has(index, Plan::kEntryHooks)) door.entering = out_.new_label();
    doors_.emplace(index, door);
  }
}

isa::Target Mover::target_of(const Function& from, Index index, uint64_t address, bool entering) {
  if (!plan_.has(index, Plan::kMoves)) return {address, plan_.scratch_for_unmoved(index)};
  if (!entering && from.holds(index)) return body(index);
  const Door& door = doors_.at(index);
  return {entering ? door.entering : door.plain, door.scratch};
}

void Mover::note_inserted(uint64_t original, const char* purpose) {
  out_.remark(Role::kAdded, original, purpose);
  map_.note(out_, MAP_INSERTED, original);
  copying_ = false;
}

void Mover::set_depth(int32_t depth) {
  if (depth == map_.depth()) return;
  map_.set_depth(out_, depth);
  copying_ = false;
}

void Mover::emit_starter(uint64_t next) {
  map_.note(out_, MAP_JUMP, next);
  out_.remark(Role::kOutside, 0);
  starter_ = out_.here();
  encoder_.accept_indirect_branches(out_);
  for (const auto& pass : passes_) pass->at_start(out_);
  out_.jump(target_of({}, listing_.find(next), next, true));
}

// Emitting one may add more.
void Mover::emit_asides(std::vector<Aside>& asides) {
  while (!asides.empty()) {
    for (const auto& [original, emit, depth, purpose] : std::exchange(asides, {})) {
      set_depth(depth);
      note_inserted(original);
      out_.remark(Role::kSeldom, original, purpose);
      emit(out_);
      set_depth(0);
    }
  }
}

void Mover::bind_padded(isa::Label label) {
  encoder_.spill_pad(out_);
  out_.set_padded(label);
  out_.bind(label);
}

void Mover::emit_hops() {
  constexpr uint64_t kLongestTrampoline = 16;
  for (Index index = 0; !plan_.placement.readable.empty() && index < listing_.size(); ++index) {
    const uint64_t address = listing_.address(index);
    if (!plan_.has(index, Plan::kPinned) ||
        !plan_.placement.is_readable(address, address + kLongestTrampoline)) {
      continue;
    }
    const Door& door = doors_.at(index);
    const isa::Label hop = hops_[index] = out_.new_label();
    map_.note(out_, MAP_JUMP, address);
    needs_pad(door) ? bind_padded(hop) : out_.bind(hop);
    out_.jump({door.entering, door.scratch});
  }
}

void Mover::emit_function(const Function& function) {
  Index first = function.begin;
  while (first < function.end && !plan_.has(first, Plan::kMoves)) ++first;
  if (first == function.end) return;

  auto& [begin, end] = extents_[plan_.module.number_of(function)];
  map_.note(out_, MAP_ORIGINAL, listing_.image_base());  // padding stands for nothing
  out_.align(kFunctionAlignment, listing_.architecture.trap_byte);
  if (plan_.placement.scatters) out_.enter_unit(units_.size() + 1);
  begin = out_.here();
  units_.push_back(begin);
  copying_ = false;
  if (first == function.begin) emit_door(first, true);
  for (Index index = first; index < function.end; ++index) {
    if (plan_.has(index, Plan::kMoves)) emit_slot(function, index);
  }
  emit_side_doors(function);
  emit_asides(asides_);
  end = out_.here();
  out_.remark(Role::kOutside, 0);
}

// Ends where the slot's own code must follow.
void Mover::emit_door(Index index, bool entering) {
  const Door& door = doors_.at(index);
  const isa::Label label = entering ? door.entering : door.plain;
  if (label == body(index)) return;
  note_inserted(listing_.address(index), kRestores);
  needs_pad(door) ? bind_padded(label) : out_.bind(label);
  if (!entering || !plan_.has(index, Plan::kEntryHooks)) return;
  for (const auto& pass : passes_) {
    if (pass->wants_entries(*plan_.module.function_of(index))) pass->at_entry(index, out_);
  }
  keep_asides(index);
}

void Mover::emit_side_doors(const Function& function) {
  for (Index index = function.begin; index < function.end; ++index) {
    if (!plan_.has(index, Plan::kPinned | Plan::kCrossTarget)) continue;
    const Door& door = doors_.at(index);
    const auto emit = [&](bool entering) {
      emit_door(index, entering);
      out_.remark("a way in from elsewhere: goes on at this instruction's copy");
      out_.jump(body(index));
    };
    if (index != function.begin && door.entering != body(index)) emit(true);
    if (door.plain != door.entering && door.plain != body(index)) emit(false);
  }
}

void Mover::emit_slot(const Function& function, Index index) {
  const Slot& slot = listing_[index];
  const uint64_t address = listing_.address(index);
  // Padding is made anew, so that loops stay aligned.
  if (index > function.begin && listing_[index - 1].has(kPadding) && slot.has(kBranchTarget)) {
    note_inserted(address, "padding, so that the loop stays aligned");
    out_.align(std::min<uint64_t>(address & -address, kFunctionAlignment));
  }
  if (bodies_[index] != kNoLabel) out_.bind(bodies_[index]);

  if (slot.flow == Flow::kSyscall && plan_.placement.scatters && !plan_.has(index, Plan::kStays)) {
    send_to_stub(index);
    if (slot.falls_through()) emit_continuation(function, index);
    return;
  }

  for (const auto& pass : passes_) set_depth(map_.depth() + pass->depth_at(function, index));
  std::optional<isa::Label> after;
  if (plan_.has(index, Plan::kHooks)) {
    after = out_.new_label();
    note_inserted(address);
    if (slot.flow != Flow::kBranch) emit_hooks(index, *after);
  }

  const bool dropped = slot.has(kPadding) && slot.flow == Flow::kNext;
  if (plan_.has(index, Plan::kStays)) {
    note_inserted(address, isa::is_call(slot.flow)
                               ? "goes to the call in its old place, so that the return address "
                                 "is one that the program knows"
                               : "goes to the instruction in its old place");
    out_.jump({address, plan_.scratch_for_unmoved(index)});
  } else if (dropped || slot.pc_relative || slot.flow == Flow::kIndirectCall ||
             slot.flow == Flow::kIndirectJump) {
    const Instruction instruction = listing_.decode(index);
    note_inserted(address);
    out_.remark(Role::kAdjusted, address);
    const bool entering =
        slot.flow == Flow::kCall || (frames_.roles[index] & Frames::kEntersFunction) != 0;
    isa::Target target = isa::has_target(slot.flow)
                             ? target_of(function, slot.target, instruction.target, entering)
                             : isa::Target{};
    if (after && slot.flow == Flow::kBranch) target = detour(index, *after, target);
    if (!dropped) encoder_.relocate(instruction, target, out_);
  } else {
    if (!copying_) map_.note(out_, MAP_COPY, address);
    out_.remark(Role::kCopied, address);
    out_.bytes(listing_.bytes(index));
    copying_ = slot.flow == Flow::kNext || slot.flow == Flow::kSyscall;
  }

  set_depth(0);
  if (after) out_.bind(*after);
  const bool runs_on = !isa::is_call(slot.flow) && !plan_.has(index, Plan::kStays);
  if ((runs_on || after) && slot.falls_through()) emit_continuation(function, index);
}

void Mover::emit_hooks(Index index, isa::Label after) {
  for (const auto& pass : passes_) {
    if (!pass->wants(index)) continue;
    pass->before(index, after, out_);
    if (const int32_t released = pass->releases(index)) {
      set_depth(map_.depth() - released);
      note_inserted(listing_.address(index));
    }
  }
  keep_asides(index);
}

void Mover::keep_asides(Index index) {
  for (auto& [emit, stationary, purpose] : out_.take_asides()) {
    (stationary ? stubs_ : asides_)
        .push_back({listing_.address(index), std::move(emit), map_.depth(), purpose});
  }
}

// A thread may sleep in a system call while the bodies move, and on some ISAs the call leaves its
// own address in a register.
void Mover::send_to_stub(Index index) {
  const isa::Label stub = out_.new_label(), back = out_.new_label();
  note_inserted(listing_.address(index),
                "goes to a stub that never moves, where the system call is made");
  out_.jump(stub);
  note_inserted(listing_.end(index), kRestores);
  bind_padded(back);
  stubs_.push_back({listing_.address(index), [=, this](isa::Assembler& out) {
                      out.remark(kRestores);
                      bind_padded(stub);
                      emit_syscall(index);
                      out.remark("goes back to the body, wherever that is by now");
                      out.jump(back);
                    }});
}

void Mover::emit_syscall(Index index) {
  const isa::Label after = out_.new_label();
  emit_hooks(index, after);
  map_.note(out_, MAP_COPY, listing_.address(index));
  out_.remark(Role::kCopied, listing_.address(index));
  out_.bytes(listing_.bytes(index));
  map_.note(out_, MAP_JUMP, listing_.end(index));
  for (const auto& pass : passes_) {
    if (pass->wants(index)) pass->after_syscall(index, out_);
  }
  out_.bind(after);
}

// Gives a branch a new target, where its hooks run on the way to the old one.
isa::Label Mover::detour(Index branch, isa::Label after, isa::Target target) {
  const isa::Label taken = out_.new_label();
  asides_.emplace_back(listing_.address(branch), [=, this](isa::Assembler& out) {
    out.bind(taken);
    emit_hooks(branch, after);
    out.remark("goes on to the branch's own target");
    out.jump(target);
  });
  return taken;
}

// What follows in the original may not follow here.
void Mover::emit_continuation(const Function& function, Index index) {
  const Index next = listing_.next(index);
  if (function.holds(next) && plan_.has(next, Plan::kMoves)) return;
  note_inserted(listing_.end(index), "goes on with what followed in the original");
  out_.jump(target_of(function, next, listing_.end(index),
                      (frames_.roles[index] & Frames::kFallsIntoEntry) != 0));
}

std::vector<Explanation> Mover::explanations() const {
  std::vector<Explanation> all;
  for (const auto& [label, role, original, text] : out_.remarks())
    all.push_back({out_.address_of(label), role, original, text});
  return all;
}

Range Mover::moved_range(const Function& function) const {
  const auto [begin, end] = extents_[plan_.module.number_of(function)];
  return begin == kNoLabel ? Range{} : Range{out_.address_of(begin), out_.address_of(end)};
}

Mover::Arrival Mover::arrival(Index pin) const {
  const Door& door = doors_.at(pin);
  const auto hop = hops_.find(pin);
  const isa::Label label = hop == hops_.end() ? door.entering : hop->second;
  const isa::Unit unit = out_.unit_of(label);
  return {{.scratch = door.scratch, .may_spill = needs_pad(door), .far = unit != isa::kStationary},
          out_.address_of(label),
          unit};
}

}  // namespace rewritelab::rewriters
