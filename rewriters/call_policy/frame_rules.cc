// Compilers' unwind rules are right, and those of assembly are often missing or stale; following
// the code fails on loops that probe the stack. So each stands in where the other has no answer.
#include "rewriters/call_policy/frame_rules.h"

#include "rewriters/call_policy/frame_comparison.h"
#include "rewriters/call_policy/frame_following.h"
#include "rewriters/call_policy/frame_tables.h"

namespace rewritelab::rewriters {
namespace {

// Of two places that hold a value, `stated` is taken if it is one, and else the safer.
int32_t place_of(FrameLayout::Kept kept, Register own, int32_t stack, int32_t stated) {
  const bool in_register = (kept.registers & isa::set_of(own)) != 0;
  if (kept.slot == FrameLayout::kNoSlot) {
    return in_register ? FrameRule::kInItsRegister : FrameRule::kNotKept;
  }
  const bool popped = FrameLayout::is_known(stack) && kept.slot < stack;
  const bool prefers_register = popped || stated == FrameRule::kInItsRegister;
  return in_register && prefers_register ? FrameRule::kInItsRegister : kept.slot;
}

FrameRule rule_of(const FrameLayout& layout, const isa::Architecture& architecture,
                  const FrameRule& stated) {
  if (layout.outermost) return {FrameRule::kOutermost};
  const bool is_stated = stated.kind != FrameRule::kUnknown;
  FrameRule rule{
      .return_address = place_of(layout.return_address, architecture.link_register, layout.stack,
                                 is_stated ? stated.return_address : FrameRule::kNotKept),
      .frame_pointer = place_of(layout.frame_pointer, architecture.frame_pointer, layout.stack,
                                is_stated ? stated.frame_pointer : FrameRule::kNotKept)};
  const bool has_stack = FrameLayout::is_known(layout.stack);
  if (rule.return_address == FrameRule::kNotKept) {
    const bool is_child = has_stack && layout.past_syscall && layout.stack >= 0;
    return {is_child ? FrameRule::kOutermost : FrameRule::kUnknown};
  }
  if (layout.past_clone || layout.stack == FrameLayout::kForeign) {
    // Restoring the stack pointer after a variable-length array leaves the frame pointer good.
    if (layout.past_clone || layout.frame_pointer.slot == FrameLayout::kNoSlot) return {};
  }
  if (FrameLayout::is_known(layout.frame) &&
      (!has_stack || stated.kind == FrameRule::kAboveFramePointer)) {
    rule.kind = FrameRule::kAboveFramePointer;
    rule.distance = -layout.frame;
  } else if (has_stack) {
    rule.kind = FrameRule::kAboveStackPointer;
    rule.distance = -layout.stack;
  } else {
    return {};
  }
  return rule;
}

FrameRule choose(FrameRule stated, const FrameRule& followed, const FrameLayout& layout,
                 const isa::Architecture& architecture, bool is_syscall) {
  if (stated.kind == FrameRule::kUnknown || followed.kind == FrameRule::kOutermost) return followed;
  if (stated.kind == FrameRule::kOutermost) return stated;
  if (followed.kind == FrameRule::kUnknown) {
    const bool on_another_stack =
        layout.past_clone ||
        (layout.stack == FrameLayout::kForeign && stated.kind == FrameRule::kAboveStackPointer);
    // Assembly may put a register to other uses without saying so, as swapcontext does.
    const auto is_stale = [](int32_t place, FrameLayout::Kept kept, Register own) {
      return place == FrameRule::kInItsRegister && (kept.registers & isa::set_of(own)) == 0;
    };
    if (is_stale(stated.frame_pointer, layout.frame_pointer, architecture.frame_pointer)) {
      stated.frame_pointer = FrameRule::kNotKept;
    }
    const bool is_lost =
        is_stale(stated.return_address, layout.return_address, architecture.link_register);
    return on_another_stack || is_lost ? FrameRule{} : stated;
  }
  if (stated.kind != followed.kind || stated.distance != followed.distance ||
      stated.return_address != followed.return_address) {
    return is_syscall ? followed : FrameRule{};
  }
  // Assembly may use the frame pointer's register without saying where it went.
  return stated.frame_pointer == FrameRule::kInItsRegister ? followed : stated;
}

}  // namespace

std::vector<FrameOpinions> compare_frame_rules(const Module& module,
                                               std::span<const Index> places) {
  const Listing& listing = module.listing;
  const auto stated = stated_frame_rules(module, places);
  const auto layouts = follow_frames(module, places);
  std::vector<FrameOpinions> opinions(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    FrameOpinions& opinion = opinions[i];
    const bool is_syscall = listing[places[i]].flow == Flow::kSyscall;
    opinion.stated = stated[i];
    // A call overwrites the link register, whatever the tables say.
    if (!is_syscall && opinion.stated.kind != FrameRule::kOutermost &&
        opinion.stated.return_address == FrameRule::kInItsRegister) {
      opinion.stated = {};
    }
    opinion.chosen = opinion.stated;
    if (const auto& layout = layouts[i]) {
      opinion.followed = rule_of(*layout, listing.architecture, opinion.stated);
      opinion.chosen =
          choose(opinion.stated, opinion.followed, *layout, listing.architecture, is_syscall);
    }
  }
  return opinions;
}

std::vector<FrameRule> find_frame_rules(const Module& module, std::span<const Index> places) {
  std::vector<FrameRule> rules;
  rules.reserve(places.size());
  for (const FrameOpinions& opinion : compare_frame_rules(module, places)) {
    rules.push_back(opinion.chosen);
  }
  return rules;
}

}  // namespace rewritelab::rewriters
