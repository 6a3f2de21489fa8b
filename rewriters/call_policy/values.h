// What the registers and the frame hold within one function, as far as that is certain.
#pragma once

#include <map>

#include "isa/data_flow.h"
#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

struct Value {
  // The first four are those of guest/tables.h.
  enum Kind : uint8_t {
    kUnknown,
    kConstant,
    kAddress,    // in this module
    kParameter,  // as the function was entered
    kFrame,      // from the stack pointer that the function was entered with
    kSeveral,    // one of a few: `number` is their place in Choices
  };

  Kind kind = kUnknown;
  bool narrow = false;  // only the low 32 bits are known
  int64_t number = 0;

  auto operator<=>(const Value&) const = default;
};

// The sets that stand where paths with different values meet.
class Choices {
 public:
  Value join(Value first, Value second);
  // Empty if it is not known.
  std::vector<Value> members(Value value) const;

 private:
  std::vector<std::vector<Value>> sets_;
  std::map<std::vector<Value>, int64_t> numbers_;
};

using ValueRow = std::array<Value, 8>;

class Values {
 public:
  // Knows nothing.
  Values(const Listing& listing, Choices& choices);
  // A wrapper keeps its parameters in its frame while it asks whether to cancel. In any other
  // function a call may be to setjmp, which returns again after the frame has changed.
  static Values at_entry(const Listing& listing, Choices& choices, bool is_wrapper);

  Value operator[](Register number) const {
    return number < registers_.size() ? registers_[number] : Value{};
  }
  // True if that changed anything. With `only_known`, what `other` does not know is kept.
  bool merge(const Values& other, bool only_known = false);
  void step(const Instruction& instruction, const isa::Movement& movement);

  // Those of the function that a call or a jump is about to enter.
  ValueRow parameters(bool calls) const;
  ValueRow syscall_values() const;

 private:
  struct Word {
    int64_t offset;
    int64_t size;
    Value value;
    bool operator==(const Word&) const = default;
  };

  Value source(Register number, int64_t immediate) const;
  Value result_of(const isa::Movement& movement) const;
  Value word_at(Value address, int64_t offset, int64_t size) const;
  void store(const isa::Movement& movement);
  bool lets_frame_escape(const Instruction& instruction, const isa::Movement& movement) const;

  const isa::Architecture* architecture_;
  const isa::DataFlow* flow_;
  Choices* choices_;
  std::array<Value, 32> registers_{};
  std::vector<Word> words_;
  bool is_wrapper_ = false;
  bool escaped_ = true;  // another thread or a signal handler may write to the frame
};

}  // namespace rewritelab::rewriters
