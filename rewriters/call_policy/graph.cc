// An edge too many only loosens a policy, and one too few stops a sound program. So whatever may be
// an address counts as one.
#include "rewriters/call_policy/graph.h"

#include <algorithm>
#include <set>

#include "rewriters/admission.h"
#include "rewriters/call_policy/propagation.h"
#include "rewriters/call_policy/references.h"
#include "rewriters/call_policy/split_addresses.h"

namespace rewritelab::rewriters {
namespace {

using isa::Movement;

template <typename Key>
class Numbering {
 public:
  explicit Numbering(std::vector<Key>& keys) : keys_(keys) {}
  uint32_t operator[](const Key& key) {
    const auto [place, is_new] = numbers_.try_emplace(key, keys_.size());
    if (is_new) keys_.push_back(key);
    return place->second;
  }

 private:
  std::vector<Key>& keys_;
  std::map<Key, uint32_t> numbers_;
};

class Builder {
 public:
  Builder(const isa::Elf& elf, Graph& graph)
      : module_(elf),
        listing_(module_.listing),
        references_(listing_),
        routines_(module_),
        graph_(graph),
        rows_(graph.rows),
        values_(graph.values),
        names_(graph.names),
        parts_(routines_.size()),
        replaces_return_address_(routines_.size()) {}

  void build() {
    row_of({});
    for (const Routine& routine : routines_) {
      const uint64_t begin = listing_.address(routine.begin);
      const auto size = static_cast<uint32_t>(listing_.end(routine.end - 1) - begin);
      const uint32_t flags =
          (routine.is_open ? Graph::kHasHiddenCases : 0U) | (routine.is_stub ? Graph::kIsStub : 0U);
      graph_.nodes.push_back({begin, size, flags});
    }
    for (from_ = 0; from_ < routines_.size(); ++from_) {
      stub_slot_ = 0;
      propagate_values(listing_, routines_, routines_[from_], choices_,
                       [&](const Step& step) { visit(step); });
    }
    join_parts();
    add_roots();
    add_frame_rules();
    graph_.taken.assign(taken_.begin(), taken_.end());
  }

 private:
  uint32_t row_of(const ValueRow& values) {
    std::array<uint32_t, 8> row{};
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_unknown = values[i].kind == Value::kUnknown && !graph_.values.empty();
      row[i] = is_unknown ? 0 : values_[choices_.members(values[i])];
    }
    return rows_[row];
  }

  void add_edge(Graph::Kind kind, uint32_t to, uint32_t row = 0) {
    graph_.edges.push_back({0, from_, static_cast<int32_t>(to), kind, row, {}});
  }
  void add_place(const Step& step, Graph::Kind kind, uint32_t to, const ValueRow& values) {
    add_edge(kind, to, row_of(values));
    graph_.edges.back().after = step.instruction.end();
    places_.push_back(step.index);
  }

  void visit(const Step& step) {
    const Instruction& instruction = step.instruction;
    const Slot& slot = listing_[step.index];
    switch (slot.flow) {
      case Flow::kSyscall:
        add_place(step, Graph::kCallsKernel, 0, step.before.syscall_values());
        break;
      case Flow::kCall: call(step, listing_.containing(instruction.target)); break;
      case Flow::kJump:
      case Flow::kBranch: jump(step.after, listing_.containing(instruction.target)); break;
      case Flow::kIndirectCall: call_indirectly(step); break;
      case Flow::kIndirectJump: jump_indirectly(step); break;
      default: note_addresses(step);
    }
    if (step.index + 1 == routines_[from_].end && slot.falls_through()) {
      const Index next = listing_.skip_padding(listing_.next(step.index));
      // A call at the end of a function does not return.
      if (!slot.may_not_return() || routines_[from_].function->holds(next)) {
        jump(step.after, routines_.holding(step.index + 1) == kNoRoutine ? next : step.index + 1);
      }
    }
  }

  void call(const Step& step, Index target) {
    const uint32_t to = routines_.holding(target);
    if (to == kNoRoutine) return;
    const bool at_start = routines_[to].begin == target;
    add_place(step, Graph::kCalls, to, at_start ? step.before.parameters(true) : ValueRow{});
  }

  void jump(const Values& values, Index target) {
    const uint32_t to = routines_.holding(target);
    if (to == kNoRoutine || to == from_) return;
    if (routines_[to].begin != target) return add_edge(Graph::kBranches, to);
    add_edge(Graph::kJumps, to, row_of(values.parameters(false)));
  }

  // Where a transfer through a slot of the GOT leads, if that is fixed at load.
  std::optional<uint32_t> bound_to(uint64_t slot) {
    const auto found = references_.slots.find(slot);
    if (found == references_.slots.end() || found->second.is_resolver) return std::nullopt;
    if (!found->second.name.empty()) return ~names_[found->second.name];
    const Index index = listing_.find(found->second.address);
    const uint32_t to = routines_.holding(index);
    if (to != kNoRoutine && routines_[to].begin == index) return to;
    take(found->second.address);
    return std::nullopt;
  }

  void call_indirectly(const Step& step) {
    const auto to = bound_to(step.instruction.access);
    add_place(step, to ? Graph::kCalls : Graph::kCallsIndirectly, to.value_or(0),
              step.before.parameters(true));
  }

  void jump_indirectly(const Step& step) {
    const Routine& routine = routines_[from_];
    const uint64_t slot = step.instruction.access != 0 ? step.instruction.access : stub_slot_;
    if (const auto to = bound_to(slot)) {
      return add_edge(Graph::kJumps, *to, row_of(step.before.parameters(false)));
    }
    const Value stack = step.before[listing_.architecture.stack_pointer];
    if (stack.kind != Value::kFrame || stack.number >= 0) {
      graph_.nodes[from_].flags |= Graph::kJumpsIndirectly;
    }
    if (routine.is_stub) return;
    std::set<uint32_t> cases;
    const Function& function = *module_.function_of(step.index);
    for (const Index target : function.table_targets) cases.insert(routines_.holding(target));
    for (uint32_t to = routines_.holding(function.begin);
         routine.is_open && to < routines_.size() && routines_[to].begin < function.end; ++to) {
      cases.insert(to);
    }
    for (const uint32_t to : cases) {
      if (to != kNoRoutine && to != from_) add_edge(Graph::kBranches, to);
    }
  }

  // The address that a value stands for, or 0.
  uint64_t address_in(Value value) const {
    const bool is_fixed = !listing_.elf.position_independent();
    const bool counts =
        value.kind == Value::kAddress || (is_fixed && value.kind == Value::kConstant);
    return counts ? value.number : 0;
  }

  void note_addresses(const Step& step) {
    const auto& [index, instruction, movement, before, after] = step;
    const uint64_t result = address_in(after[movement.to]);
    const Routine& routine = routines_[from_];
    parts_[from_].note(step, result, routine.is_open || routine.function->fragment);
    if (result != 0 && instruction.operation != Operation::kHighPart) {
      take(result);
      if (!routines_[from_].is_stub) read_slot(result, true);
    }
    if (!listing_.elf.position_independent()) take(instruction.literal);
    if (instruction.access != 0) read_slot(instruction.access, false);

    if (movement.kind == Movement::Kind::kLoad && address_in(before[movement.base]) != 0) {
      read_slot(address_in(before[movement.base]) + movement.offset, false);
    }
    // A retpoline is called, puts its target in place of the return address, and returns.
    if (movement.kind == Movement::Kind::kStore && index == routines_[from_].begin &&
        movement.base == listing_.architecture.stack_pointer && movement.offset == 0 &&
        listing_.architecture.link_register == isa::kNoRegister) {
      replaces_return_address_[from_] = true;
    }
  }

  void read_slot(uint64_t slot, bool is_guess) {
    const auto found = references_.slots.find(slot);
    if (found == references_.slots.end()) return;
    const Referent& referent = found->second;
    if (routines_[from_].is_stub) {
      stub_slot_ = slot;
    } else if (is_guess && referent.only_called) {
      return;
    } else if (!referent.name.empty()) {
      add_edge(Graph::kTakes, ~names_[referent.name]);
    } else {
      take(referent.address);
    }
    read_slots_.insert(slot);
  }

  // The routine that a pointer may start, or kNoRoutine.
  uint32_t pointed_to(uint64_t address) {
    const Index index = listing_.find(address);
    const uint32_t to = routines_.holding(index);
    if (to == kNoRoutine) return to;
    taken_.insert(address);
    const bool starts = routines_[to].begin == index || !routines_[to].function->described;
    return starts ? to : kNoRoutine;
  }

  void take(uint64_t address) {
    if (!listing_.is_executable(address)) return;
    if (const uint32_t to = pointed_to(address); to != kNoRoutine) {
      // Within itself it is a label, or the address of a table of them.
      if (to != from_ || address == graph_.nodes[to].address) add_edge(Graph::kTakes, to);
    } else if (const uint32_t holder = routines_.holding(listing_.find(address));
               holder != kNoRoutine && holder != from_) {
      add_edge(Graph::kMentions, holder);
    }
  }

  void join_parts() {
    std::vector<std::set<uint32_t>> sources(routines_.size());
    for (const Graph::Edge& edge : graph_.edges) {
      if (edge.to < 0) continue;
      if (edge.kind == Graph::kBranches ||
          (edge.kind == Graph::kJumps && !listing_[routines_[edge.to].begin].has(kCalled))) {
        sources[edge.to].insert(edge.from);
      }
    }
    for (from_ = 0; from_ < routines_.size(); ++from_) {
      if (routines_[from_].is_stub) continue;
      std::set<uint64_t> high = parts_[from_].loose_high_parts();
      for (const uint32_t source : sources[from_]) high.merge(parts_[source].loose_high_parts());
      for (const uint64_t part : high) {
        for (const int64_t low : parts_[from_].loaded) read_slot(part + low, true);
        for (const int64_t low : parts_[from_].added) {
          if (starts_routine(part + low)) take(part + low);
        }
      }
    }
  }

  bool starts_routine(uint64_t address) const {
    return std::ranges::binary_search(graph_.nodes, address, {}, &Graph::Node::address);
  }

  void flag(uint32_t node, Graph::Flag flag) {
    if (node != kNoRoutine) graph_.nodes[node].flags |= flag;
  }

  void add_pointer_in_data(const Referent& referent) {
    if (referent.name.empty()) return flag(pointed_to(referent.address), Graph::kInData);
    graph_.names_in_data.push_back(referent.name);
  }

  void add_roots() {
    const isa::Elf& elf = listing_.elf;
    flag(routines_.holding(listing_.find(elf.header().e_entry)), Graph::kEntry);
    for (const int64_t tag : {DT_INIT, DT_FINI}) {
      if (const auto address = elf.dynamic_value(tag)) add_pointer_in_data({*address});
    }
    for (const Referent& referent : references_.in_data) add_pointer_in_data(referent);
    for (const auto& [name, address, is_resolver] : references_.exports) {
      const uint32_t node = routines_.holding(listing_.containing(address));
      if (node != kNoRoutine) graph_.exports.push_back({name, node, is_resolver});
    }

    // What was linked in for a use that we did not see.
    std::vector<bool> is_used(routines_.size()), is_named(graph_.names.size());
    for (Graph::Edge& edge : graph_.edges) {
      if (edge.kind == Graph::kCallsIndirectly || edge.kind == Graph::kCallsKernel) continue;
      if (edge.to < 0) {
        is_named[~edge.to] = true;
      } else {
        is_used[edge.to] = true;
        if (replaces_return_address_[edge.to]) flag(edge.from, Graph::kJumpsIndirectly);
      }
    }
    const std::map<uint64_t, Referent> slots(references_.slots.begin(), references_.slots.end());
    for (const auto& [slot, referent] : slots) {
      if (referent.only_called || read_slots_.contains(slot)) continue;
      const uint32_t name = referent.name.empty() ? kNoRoutine : names_[referent.name];
      const uint32_t node = routines_.holding(listing_.find(referent.address));
      const bool is_called =
          name < is_named.size() ? is_named[name] : node != kNoRoutine && is_used[node];
      if (!is_called) add_pointer_in_data(referent);
    }
    // Go finds its methods by offsets that no analysis of ours reads.
    const bool all_count = is_go(elf);
    for (uint32_t node = 0; node < routines_.size(); ++node) {
      const Slot& start = listing_[routines_[node].begin];
      const bool is_pointed_to = start.has(kAddressTaken | kComputed | kLandingPad);
      if (all_count || (is_pointed_to && !is_used[node] && !routines_[node].is_stub &&
                        elf.position_independent())) {
        flag(node, Graph::kInData);
      }
    }
  }

  void add_frame_rules() {
    const std::vector<FrameRule> rules = find_frame_rules(module_, places_);
    auto rule = rules.begin();
    for (Graph::Edge& edge : graph_.edges) {
      if (edge.after != 0) edge.rule = *rule++;
    }
  }

  Module module_;
  const Listing& listing_;
  References references_;
  Routines routines_;
  Graph& graph_;
  Choices choices_;
  Numbering<std::array<uint32_t, 8>> rows_;
  Numbering<std::vector<Value>> values_;
  Numbering<std::string_view> names_;

  uint32_t from_ = 0;
  uint64_t stub_slot_ = 0;
  std::vector<Index> places_;
  std::vector<SplitAddresses> parts_;
  std::vector<bool> replaces_return_address_;
  std::set<uint64_t> taken_, read_slots_;
};

}  // namespace

Graph build_graph(const isa::Elf& elf) {
  Graph graph;
  Builder(elf, graph).build();
  return graph;
}

}  // namespace rewritelab::rewriters
