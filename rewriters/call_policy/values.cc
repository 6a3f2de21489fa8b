#include "rewriters/call_policy/values.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

using isa::Movement;

constexpr size_t kMostChoices = 16, kMostWords = 24;
constexpr int64_t kWord = 8;

int64_t plus(int64_t first, int64_t second) {
  return static_cast<int64_t>(static_cast<uint64_t>(first) + static_cast<uint64_t>(second));
}

Value added(Value value, int64_t amount) {
  if (amount == 0) return value;
  if (value.kind == Value::kUnknown || value.kind == Value::kParameter ||
      value.kind == Value::kSeveral) {
    return {};
  }
  return {value.kind, value.narrow, plus(value.number, amount)};
}

Value cut(Value value, Movement::Width width) {
  if (width == Movement::Width::kFull || value.kind == Value::kUnknown) return value;
  if (value.kind == Value::kFrame) return {};
  if (value.kind != Value::kConstant) return {value.kind, true, value.number};
  const auto low = static_cast<uint32_t>(value.number);
  const bool is_signed = width == Movement::Width::kSignExtended;
  return {value.kind, false, is_signed ? int64_t{static_cast<int32_t>(low)} : int64_t{low}};
}

int64_t size_of(Movement::Width width) { return width == Movement::Width::kFull ? kWord : 4; }

}  // namespace

std::vector<Value> Choices::members(Value value) const {
  if (value.kind == Value::kUnknown || value.kind == Value::kFrame) return {};
  if (value.kind != Value::kSeveral) return {value};
  std::vector<Value> all = sets_[value.number];
  for (Value& member : all) member.narrow |= value.narrow;
  return all;
}

Value Choices::join(Value first, Value second) {
  if (first == second) return first;
  if (first.kind == Value::kUnknown || second.kind == Value::kUnknown) return {};
  std::vector<Value> all = members(first);
  const std::vector<Value> more = members(second);
  if (all.empty() || more.empty()) return {};
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  if (all.size() > kMostChoices) return {};
  const auto [place, is_new] = numbers_.try_emplace(all, sets_.size());
  if (is_new) sets_.push_back(std::move(all));
  return {Value::kSeveral, false, place->second};
}

Values::Values(const Listing& listing, Choices& choices)
    : architecture_(&listing.architecture),
      flow_(&isa::data_flow_of(listing.architecture.elf_machine)),
      choices_(&choices) {}

Values Values::at_entry(const Listing& listing, Choices& choices, bool is_wrapper) {
  Values values(listing, choices);
  values.is_wrapper_ = is_wrapper;
  values.escaped_ = false;
  values.registers_[listing.architecture.stack_pointer] = {Value::kFrame};
  int64_t number = 0, offset = 0;
  for (const Register parameter : values.flow_->parameters) {
    const Value value{Value::kParameter, false, number++};
    if (parameter != isa::kNoRegister) {
      values.registers_[parameter] = value;
    } else {
      values.words_.push_back({offset += kWord, kWord, value});
    }
  }
  return values;
}

bool Values::merge(const Values& other, bool only_known) {
  bool changed = false;
  for (size_t number = 0; number < registers_.size(); ++number) {
    const Value theirs = other.registers_[number];
    if (theirs == registers_[number] || (only_known && theirs.kind == Value::kUnknown)) continue;
    const Value joined = choices_->join(registers_[number], theirs);
    changed |= joined != registers_[number];
    registers_[number] = joined;
  }
  changed |= std::erase_if(words_, [&](const Word& word) {
               return std::ranges::find(other.words_, word) == other.words_.end();
             }) != 0;
  changed |= other.escaped_ && !escaped_;
  escaped_ |= other.escaped_;
  return changed;
}

Value Values::source(Register number, int64_t immediate) const {
  if (number == isa::kNoRegister) return {Value::kConstant, false, immediate};
  return added((*this)[number], immediate);
}

Value Values::word_at(Value address, int64_t offset, int64_t size) const {
  if (address.kind != Value::kFrame) return {};
  const auto word = std::ranges::find(words_, plus(address.number, offset), &Word::offset);
  return word != words_.end() && word->size >= size ? word->value : Value{};
}

Value Values::result_of(const Movement& movement) const {
  using Kind = Movement::Kind;
  switch (movement.kind) {
    case Kind::kConstant: return {Value::kConstant, false, movement.immediate};
    case Kind::kAddress: return {Value::kAddress, false, movement.immediate};
    case Kind::kAdd: return source(movement.from, movement.immediate);
    case Kind::kChoice: return choices_->join(source(movement.from, 0), source(movement.other, 0));
    case Kind::kSum: {
      Value first = source(movement.from, 0), second = source(movement.other, 0);
      if (first.kind == Value::kConstant) std::swap(first, second);
      return second.kind == Value::kConstant ? added(first, second.number) : Value{};
    }
    case Kind::kInsert: {
      const Value old = (*this)[movement.to];
      const uint64_t kept = old.number & ~(uint64_t{0xffff} << movement.offset);
      const auto number =
          static_cast<int64_t>(kept | static_cast<uint64_t>(movement.immediate) << movement.offset);
      return old.kind == Value::kConstant ? Value{old.kind, false, number} : Value{};
    }
    case Kind::kLoad: {
      const Value value = word_at((*this)[movement.base], movement.offset, size_of(movement.width));
      // A parameter that came on the stack is read before its address could be used.
      const bool is_incoming = plus((*this)[movement.base].number, movement.offset) > 0;
      return !escaped_ || (is_incoming && value.kind == Value::kParameter) ? value : Value{};
    }
    default: return {};
  }
}

void Values::store(const Movement& movement) {
  const Value base = (*this)[movement.base];
  if (movement.kind != Movement::Kind::kStore || base.kind != Value::kFrame) {
    // Before its address escapes, only the frame's own registers lead into it.
    if (escaped_ || movement.kind != Movement::Kind::kStore) words_.clear();
    return;
  }
  const Word word{plus(base.number, movement.offset), size_of(movement.width),
                  source(movement.from, movement.immediate)};
  std::erase_if(words_, [&](const Word& old) {
    return plus(old.offset, old.size) > word.offset && plus(word.offset, word.size) > old.offset;
  });
  if (word.value.kind == Value::kUnknown || words_.size() == kMostWords) return;
  words_.push_back(word);
}

bool Values::lets_frame_escape(const Instruction& instruction, const Movement& movement) const {
  const auto is_frame = [&](Register number) { return (*this)[number].kind == Value::kFrame; };
  if (movement.kind == Movement::Kind::kStore) return is_frame(movement.from);
  if (movement.kind == Movement::Kind::kLoad) return false;
  const bool is_own =
      movement.to == architecture_->stack_pointer || movement.to == architecture_->frame_pointer;
  if (is_own && result_of(movement).kind == Value::kFrame) return false;
  return is_frame(instruction.source) || is_frame(instruction.second) || is_frame(movement.from) ||
         is_frame(movement.other);
}

void Values::step(const Instruction& instruction, const Movement& movement) {
  isa::RegisterSet lost = movement.clobbers;
  if (isa::is_call(instruction.flow)) {
    // Millicode, called through another register, keeps to no convention.
    lost |= instruction.destination == architecture_->link_register ? ~flow_->preserved : ~0U;
  }
  escaped_ = escaped_ || lets_frame_escape(instruction, movement);
  const Value result = cut(result_of(movement), movement.width);
  if (movement.stores) store(movement);
  if (instruction.flow != Flow::kNext && instruction.flow != Flow::kBranch &&
      instruction.flow != Flow::kJump) {
    std::erase_if(words_, [&](const Word& word) {
      return !is_wrapper_ || escaped_ || word.value.kind != Value::kParameter;
    });
  }
  Value& stack = registers_[architecture_->stack_pointer];
  stack = added(stack, instruction.stack_change);
  for (; lost != 0; lost &= lost - 1) registers_[std::countr_zero(lost)] = {};
  if (movement.to != isa::kNoRegister && result.kind != Value::kUnknown) {
    registers_[movement.to] = result;
  }
}

ValueRow Values::parameters(bool calls) const {
  ValueRow row;
  int64_t offset = calls ? -kWord : 0;
  for (size_t i = 0; i < row.size(); ++i) {
    const Register parameter = flow_->parameters[i];
    row[i] = parameter != isa::kNoRegister
                 ? registers_[parameter]
                 : word_at(registers_[architecture_->stack_pointer], offset += kWord, kWord);
  }
  return row;
}

ValueRow Values::syscall_values() const {
  ValueRow row;
  size_t next = 0;
  for (const Register argument : flow_->syscall_arguments) row[next++] = registers_[argument];
  row[next] = registers_[architecture_->syscall_number];
  return row;
}

}  // namespace rewritelab::rewriters
