#include "rewriters/canary/registers.h"

#include <optional>

#include "isa/bits.h"

namespace rewritelab::rewriters::canary {
namespace {

using isa::Operation;
using isa::Register;
using isa::set_of;

Value plus(Value value, int64_t distance) {
  if (value.kind == Value::kLost || distance == 0) return value;
  if (value.kind != Value::kConstant && !value.is_in_stack()) return {};
  if (!isa::fits_signed(distance, 32) || !isa::fits_signed(value.number + distance, 32)) {
    return {value.is_in_stack() ? Value::kLost : Value::kOther};
  }
  return {value.kind, static_cast<int32_t>(value.number + distance)};
}

Value constant(int64_t number) { return plus({Value::kConstant}, number); }

Value sum(Value first, Value second) {
  if (first.kind == Value::kLost || second.kind == Value::kLost) return {Value::kLost};
  if (second.is_in_stack()) std::swap(first, second);
  if (second.kind == Value::kConstant) return plus(first, second.number);
  if (second.is_in_stack()) {
    return {first.may_be_above() || second.may_be_above() ? Value::kLost : Value::kOther};
  }
  return first.is_in_stack() ? Value{Value::kIndexed, first.number} : Value{};
}

// Nothing if the operation is not one that is followed.
std::optional<Value> result(const Registers& before, const Step& step) {
  const isa::Instruction& instruction = step.instruction;
  const isa::Movement& movement = step.movement;
  const Value first = before[instruction.source];
  Value second = before[instruction.second];
  if (step.use.scales && second.kind == Value::kConstant) second = {};
  switch (instruction.operation) {
    case Operation::kAddImmediate: return plus(first, instruction.immediate);
    case Operation::kAdd: return plus(sum(first, second), step.use.addend);
    case Operation::kSubtract:
      if (second.kind == Value::kConstant) return plus(first, -int64_t{second.number});
      // From the frame it can only lead further down, or be the distance between two locals.
      return second.is_in_stack() || !first.may_be_above() ? Value{} : sum(first, second);
    default: break;
  }
  if (movement.kind == isa::Movement::Kind::kConstant ||
      (instruction.operation == Operation::kConstant && !instruction.pc_relative)) {
    const bool is_cut = movement.width == isa::Movement::Width::kZeroExtended;
    return constant(is_cut ? static_cast<uint32_t>(movement.immediate) : movement.immediate);
  }
  const Value old = before[instruction.destination];
  if (movement.kind == isa::Movement::Kind::kInsert && old.kind == Value::kConstant &&
      old.number >= 0 && movement.offset <= 16) {
    return constant((old.number & ~(int64_t{0xffff} << movement.offset)) | movement.immediate
                                                                               << movement.offset);
  }
  return std::nullopt;
}

void follow_return_address(const Registers& before, const Step& step, Registers& next) {
  const Value address = Evaluator::address(before, step);
  if (address.kind != Value::kExact) return;
  const int64_t into = int64_t{before.return_slot} - address.number;
  if (step.use.stores && into > -8 && into < step.use.size) next.return_slot = Registers::kNotSaved;
  for (int32_t place = address.number; const Register word : step.use.words) {
    if (step.use.stores) {
      if (before[word].kind == Value::kReturnAddress && next.return_slot == Registers::kNotSaved) {
        next.return_slot = place;
      }
    } else if (word < 32 && place == before.return_slot) {
      next.values[word] = {Value::kReturnAddress};
    }
    place += 8;
  }
}

}  // namespace

Evaluator::Evaluator(const isa::Architecture& architecture)
    : architecture(architecture),
      slot(isa::frame_slot_of(architecture)),
      flow_(isa::data_flow_of(architecture.elf_machine)) {}

Step Evaluator::step(const isa::Instruction& instruction) const {
  if (instruction.flow == isa::Flow::kInvalid) return {instruction, {}, {}};
  return {instruction, slot.address_use(instruction), flow_.movement(instruction)};
}

Registers Evaluator::at_entry() const {
  Registers registers;
  registers.values[architecture.stack_pointer] = {Value::kExact, 0};
  registers.values[architecture.frame_pointer] = {Value::kCallersFrame};
  if (architecture.link_register != isa::kNoRegister) {
    registers.values[architecture.link_register] = {Value::kReturnAddress};
  }
  return registers;
}

Value Evaluator::address(const Registers& before, const Step& step) {
  const isa::AddressUse& use = step.use;
  Value address = before[use.base];
  if (use.index != isa::kNoRegister || use.is_vague) {
    const Value index = before[use.index];
    address = sum(address, index.kind == Value::kConstant ? Value{} : index);
  }
  return plus(address, use.offset);
}

Registers Evaluator::after(const Registers& before, const Step& step) const {
  const isa::Instruction& instruction = step.instruction;
  if (instruction.padding) return before;
  const Register sp = architecture.stack_pointer;
  const bool calls = isa::is_call(instruction.flow);
  Registers next = before;
  for (Register number = 0; number < 32; ++number) {
    Value& value = next.values[number];
    if ((step.movement.clobbers & set_of(number)) != 0) {
      value = {};
    } else if (calls && (flow_.preserved & set_of(number)) == 0) {
      // A compiler that can see the callee may count on it to leave this alone.
      value = {value.may_be_above() ? Value::kLost : Value::kOther};
    }
  }
  if (instruction.destination < 32 && instruction.flow == isa::Flow::kNext) {
    next.values[instruction.destination] = result(before, step).value_or(Value{});
  }
  next.values[sp] = plus(next[sp], instruction.stack_change);
  if (next[sp].kind == Value::kIndexed && next[sp].number < 0) next.values[sp] = {};
  follow_return_address(before, step, next);
  next.had_frame |= next[sp] != Value{Value::kExact, 0};
  return next;
}

bool Evaluator::has_frame_pointer(const Registers& registers) const {
  const Value value = registers[architecture.frame_pointer];
  return value.kind == Value::kExact && (slot.reserves_frame_pointer || value.number >= -8);
}

Registers Evaluator::joined(const Registers& first, const Registers& second) const {
  Registers both = first;
  const bool is_anchored = has_frame_pointer(first) || has_frame_pointer(second);
  for (Register number = 0; number < 32; ++number) {
    if (first[number] == second[number]) continue;
    const bool matters = first[number].may_be_above() || second[number].may_be_above() ||
                         (number == architecture.frame_pointer && is_anchored);
    both.values[number] = {matters ? Value::kLost : Value::kOther};
  }
  if (first.return_slot != second.return_slot) both.return_slot = Registers::kNotSaved;
  both.had_frame &= second.had_frame;
  return both;
}

isa::RegisterSet Evaluator::escaping(const Registers& before, const Step& step) const {
  const isa::Instruction& instruction = step.instruction;
  isa::RegisterSet registers = step.use.compares ? 0 : step.use.reads;
  if (instruction.destination < 32 && result(before, step)) registers = 0;
  if (instruction.flow == isa::Flow::kSyscall) {
    for (const Register each : flow_.syscall_arguments) registers |= set_of(each);
  } else if (isa::is_call(instruction.flow)) {
    for (const Register each : flow_.parameters) registers |= set_of(each);
  }
  // A pointer that steps on by itself.
  const Register base = step.use.base;
  if (base != instruction.destination && base != step.use.words[1]) {
    registers |= instruction.writes & set_of(base);
  }
  return registers;
}

}  // namespace rewritelab::rewriters::canary
