#include "rewriters/analysis/temporaries.h"

namespace rewritelab::rewriters {
namespace {

using isa::kAllTemporaries;
using isa::Temporaries;

// Beyond this, only a file that was made to be slow has not settled.
constexpr int kMostPasses = 200;

// A way for one function to run another. `callee` may be the stand-in for all indirect callees.
struct Edge {
  uint32_t caller, callee;
  Temporaries read;      // by the caller, afterwards
  Temporaries returned;  // by the caller, as the callee left them
};

bool grow(Temporaries& set, unsigned more) {
  const Temporaries before = set;
  set |= more & kAllTemporaries;
  return set != before;
}

}  // namespace

FreeTemporaries::FreeTemporaries(const Module& module)
    : module_(module),
      listing_(module.listing),
      futures_(listing_.size()),
      summaries_(module.functions.size() + 1) {
  bool changed = true;
  for (int pass = 0; changed; ++pass) {
    if (pass == kMostPasses) {
      summaries_.assign(summaries_.size(), {.after_return = kAllTemporaries});
      return;
    }
    changed = false;
    for (Index index = listing_.size(); index-- > 0;) {
      const Future future = step(index);
      changed |= future != futures_[index];
      futures_[index] = future;
    }
  }
  for (const Function& function : module.functions) summarize(function);
  follow_calls();
}

bool FreeTemporaries::leaves_module(Index index) const {
  return listing_.is_linkage(listing_.address(index)) ||
         (listing_[index].pc_relative && listing_.is_linkage(listing_.decode(index).access));
}

FreeTemporaries::Future FreeTemporaries::step(Index index) const {
  const Slot& slot = listing_[index];
  const Index next = slot.falls_through() ? listing_.next(index) : kNoIndex;
  const bool ends = slot.may_not_return() && next != kNoIndex &&
                    (slot.has(kDeadEnd) || listing_[next].has(kStart));
  const Future onward = ends ? Future{} : future_of(next), target = future_of(slot.target);
  unsigned read = onward.read | target.read, returned = onward.returned | target.returned;
  if (slot.flow == Flow::kCall) {
    read = target.read | (target.returned & onward.read);
    returned = target.returned & onward.returned;
  } else if (slot.flow == Flow::kReturn) {
    returned = kAllTemporaries;
  } else if (slot.flow == Flow::kIndirectJump || slot.flow == Flow::kIndirectCall) {
    if (slot.flow == Flow::kIndirectJump) returned = kAllTemporaries;
    if (leaves_module(index)) read = returned = 0;
  }
  return {static_cast<Temporaries>(slot.needs | (read & ~slot.replaces)),
          static_cast<Temporaries>(returned & ~slot.replaces)};
}

bool FreeTemporaries::is_switch(const Function& function, Index index) const {
  if (listing_[index].flow != Flow::kIndirectJump || listing_.follows_epilogue(index)) return false;
  const Index writer = listing_.last_write(index, listing_.decode(index).source);
  return !function.table_targets.empty() ||
         (writer != kNoIndex && listing_.decode(writer).operation == Operation::kAdd);
}

void FreeTemporaries::summarize(const Function& function) {
  Summary& summary = summaries_[module_.number_of(function)];
  for (const Index target : function.table_targets) summary.at_cases |= futures_[target].read;
  for (Index index = function.begin; index < function.end; ++index) {
    const Slot& slot = listing_[index];
    summary.written |= slot.replaces;
    if (function.jumps_indirectly && (function.open || slot.has(kAddressTaken | kLabel))) {
      summary.at_cases |= futures_[index].read;
    }
    const bool calls_out = slot.flow == Flow::kIndirectCall ||
                           (slot.flow == Flow::kIndirectJump && leaves_module(index));
    if (calls_out) summary.changed = kAllTemporaries;
  }
  summary.changed |= summary.written;
}

void FreeTemporaries::follow_calls() {
  const auto anyone = static_cast<uint32_t>(module_.functions.size());
  std::vector<Edge> edges;
  for (uint32_t number = 0; const Function& function : module_.functions) {
    const auto add = [&](Index target, Future after) {
      const Function* callee = target == kNoIndex ? nullptr : module_.function_of(target);
      if (callee == nullptr) return;
      edges.push_back(
          {number, static_cast<uint32_t>(module_.number_of(*callee)), after.read, after.returned});
    };
    constexpr Future kTail{0, kAllTemporaries};
    bool pointed_at = false;
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      const Index next = listing_.next(index);
      const Future after = function.holds(next) && !slot.has(kDeadEnd) ? futures_[next] : Future{};
      pointed_at |= slot.has(kAddressTaken);
      if (slot.has(kAddressTaken) && slot.has(kStart | kCalled)) {
        indirect_arguments_ |= futures_[index].read;
      }
      if (slot.flow == Flow::kCall) {
        add(slot.target, after);
      } else if (slot.flow == Flow::kIndirectCall || slot.flow == Flow::kIndirectJump) {
        const Future future = slot.flow == Flow::kIndirectCall ? after : kTail;
        if (!leaves_module(index) && !is_switch(function, index))
          edges.push_back({number, anyone, future.read, future.returned});
      } else if (!function.holds(slot.target)) {
        add(slot.target, kTail);
      }
      if (index + 1 == function.end && slot.falls_through() && !slot.may_not_return()) {
        add(listing_.skip_padding(next), kTail);
      }
    }
    for (const Index target : function.table_targets) {
      if (!function.holds(target)) add(target, kTail);
    }
    if (pointed_at) edges.push_back({anyone, number, 0, kAllTemporaries});
    ++number;
  }

  for (bool changed = true; changed;) {
    changed = false;
    for (const Edge& edge : edges) {
      Summary &caller = summaries_[edge.caller], &callee = summaries_[edge.callee];
      changed |= grow(callee.after_return, edge.read | (edge.returned & caller.after_return));
      if (edge.callee != anyone) changed |= grow(caller.changed, callee.changed);
    }
  }
  // What only the cases of a switch read is a guess, which would soon spread to every function. It
  // counts where a compiler could rely on it: for callees that are known to leave it alone.
  for (bool changed = true; changed;) {
    changed = false;
    for (const Edge& edge : edges) {
      if (edge.caller == anyone || edge.callee == anyone) continue;
      Summary &caller = summaries_[edge.caller], &callee = summaries_[edge.callee];
      changed |= grow(callee.after_return,
                      (caller.at_cases | caller.after_return) & edge.returned & ~callee.changed);
    }
  }
}

Temporaries FreeTemporaries::before(Index index) const {
  const Function& function = *module_.function_of(index);
  const Summary& summary = summaries_[module_.number_of(function)];
  const Future future = futures_[index];
  unsigned live = future.read | (future.returned & (summary.after_return | summary.at_cases));
  // An unknown callee may take an argument in one that this function has set.
  const Flow flow = listing_[index].flow;
  if (flow == Flow::kIndirectCall || flow == Flow::kIndirectJump) {
    const bool in_plt = listing_.is_linkage(listing_.address(index));
    live |= summary.written & (in_plt ? kAllTemporaries : indirect_arguments_);
  }
  return kAllTemporaries & ~live;
}

}  // namespace rewritelab::rewriters
