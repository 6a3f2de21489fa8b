// The halves of addresses that one routine forms, and that following its values does not pair up.
//
// Compilers keep a high part in a register or the frame, and add the low part far away, perhaps in
// a cold part of the function. They form one for each symbol, so one that has been used is settled.
#pragma once

#include <set>

#include "rewriters/call_policy/propagation.h"

namespace rewritelab::rewriters {

class SplitAddresses {
 public:
  // For each instruction in order. `result` is the address that it leaves in a register, or 0.
  void note(const Step& step, uint64_t result, bool distrusts_values) {
    const auto& [index, instruction, movement, before, after] = step;
    const bool loads = movement.kind == isa::Movement::Kind::kLoad;
    const bool adds = movement.kind == isa::Movement::Kind::kAdd;
    const isa::RegisterSet used =
        instruction.pointers | (adds && movement.immediate != 0 ? isa::set_of(movement.from) : 0);
    std::erase_if(waiting_, [&](const Waiting& each) {
      const bool is_used =
          (used & isa::set_of(each.holder)) != 0 && before[each.holder] == each.value;
      const bool is_gone = (movement.clobbers & isa::set_of(each.holder)) != 0;
      if (is_gone && !is_used) loose_.insert(each.value.number);
      return is_used || is_gone;
    });
    if (result != 0 && instruction.operation == Operation::kHighPart) {
      waiting_.push_back({movement.to, after[movement.to]});
    }

    const Value base = before[loads ? movement.base : movement.from];
    const bool is_lost =
        distrusts_values || base.kind == Value::kUnknown || base.kind == Value::kSeveral;
    if (!is_lost || movement.width != isa::Movement::Width::kFull) return;
    if (loads) loaded.insert(movement.offset);
    if (adds) added.insert(movement.immediate);
  }

  std::set<uint64_t> loose_high_parts() const {
    std::set<uint64_t> parts = loose_;
    for (const Waiting& each : waiting_) parts.insert(each.value.number);
    return parts;
  }

  std::set<int64_t> added, loaded;  // to and through a register whose value is not known

 private:
  struct Waiting {
    Register holder;
    Value value;
  };

  std::vector<Waiting> waiting_;
  std::set<uint64_t> loose_;
};

}  // namespace rewritelab::rewriters
