// Collects code whose address is not known yet.
//
// Code is plain bytes with links between them. A link is whatever depends on a distance: a jump, a
// branch, the forming of an address. Links start at their shortest and only grow, so layout ends.
#pragma once

#include <deque>
#include <functional>
#include <initializer_list>

#include "isa/instruction.h"

namespace rewritelab::isa {

class Encoder;

// A place in new code, as opposed to an address of the original file.
enum class Label : uint32_t {};

struct Target {
  Target() = default;
  Target(uint64_t address, Register scratch = kNoRegister) : value(address), scratch(scratch) {}
  Target(Label label, Register scratch = kNoRegister)
      : value(static_cast<uint32_t>(label)), is_label(true), scratch(scratch) {}

  uint64_t value = 0;
  bool is_label = false;
  Register scratch = kNoRegister;  // dead there, so a far jump may use it
};

struct Link {
  enum class Form : uint8_t {
    kJump,
    kBranch,   // `operand` is the condition, in the ISA's own terms
    kCall,     // returns to the new code
    kAddress,  // register `operand` = target
    kPage,     // the same for a page-aligned target
    kLoad,     // register `operand` = the 8 bytes at target
    kField,    // the distance alone, from the end of an instruction with `operand` more bytes
    kAlign,    // no-ops up to a multiple of `operand`
    kHidden,   // register `operand` = the hidden address, which the guest fills in
  };

  Form form = Form::kJump;
  Register scratch = kNoRegister;
  bool may_spill = false;  // the target has a spill pad
  bool far = false;        // the guest may move either end, so only the longest form will do
  uint32_t operand = 0;
};

// Code that the guest may move as a whole. Unit 0 is all that stays, the original file included.
using Unit = uint32_t;
constexpr Unit kStationary = 0, kHiddenAddress = UINT32_MAX;

// The part of a far link that the guest must mend.
struct Fixup {
  uint64_t address;
  Unit target;
};

class Assembler {
 public:
  explicit Assembler(const Encoder& encoder) : encoder_(encoder) {}

  // What follows belongs to `unit`.
  void enter_unit(Unit unit) { units_.push_back({static_cast<uint32_t>(links_.size()), unit}); }

  Label new_label();
  void bind(Label label);
  Label here();
  // Says that a spill pad stands directly before `label`.
  void set_padded(Label label);

  void bytes(ByteView data) { plain_.insert(plain_.end(), data.begin(), data.end()); }
  void bytes(std::initializer_list<uint8_t> data) { bytes({data.begin(), data.size()}); }
  void word(uint32_t value) { append(plain_, value); }
  void link(Link::Form form, Target target, uint32_t operand = 0);
  void jump(Target target) { link(Link::Form::kJump, target); }
  void align(uint32_t unit) { link(Link::Form::kAlign, kWithNoOps, unit); }
  // For a gap that nothing may run through.
  void align(uint32_t unit, uint8_t filler) { link(Link::Form::kAlign, uint64_t{filler}, unit); }

  // Inserted code reports how far below the program's stack pointer it is, for signal handlers.
  struct StackNote {
    Label label;
    int32_t depth;
  };
  void note_stack_depth(int32_t depth) { stack_notes_.push_back({here(), depth}); }
  std::vector<StackNote> take_stack_notes() { return std::move(stack_notes_); }

  // What the code from here on is for, in words for a reader. None are kept unless asked for.
  enum class Role : uint8_t { kCopied, kAdjusted, kAdded, kSeldom, kOutside };
  struct Remark {
    Label label;
    Role role;
    uint64_t original;  // the instruction at which it stands
    const char* text;
  };
  void keep_remarks() { remarks_.push_back({here(), Role::kOutside, 0, ""}); }
  void remark(Role role, uint64_t original, const char* text = "") {
    if (!remarks_.empty()) remarks_.push_back({here(), role, original, text});
  }
  // For code that is added at the same instruction as the last.
  void remark(const char* text) {
    if (!remarks_.empty() && remarks_.back().role != Role::kOutside)
      remark(Role::kAdded, remarks_.back().original, text);
  }
  const std::vector<Remark>& remarks() const { return remarks_; }

  // Code that seldom runs. Whoever takes it emits it out of the way.
  struct Aside {
    std::function<void(Assembler&)> emit;
    bool stationary = false;   // it leaves its own address on the stack
    const char* purpose = "";  // the remark on the code that it belongs to
  };
  void set_aside(Aside code) {
    if (!remarks_.empty()) code.purpose = remarks_.back().text;
    asides_.push_back(std::move(code));
  }
  std::vector<Aside> take_asides() { return std::move(asides_); }

  // Lays the code out at `base` and returns it. Throws Refusal if a link cannot reach.
  Bytes finish(uint64_t base);
  // These work after `finish`.
  std::vector<Fixup> take_fixups() { return std::move(fixups_); }
  Unit unit_of(Label label) const {
    return label_units_.empty() ? kStationary : label_units_[static_cast<uint32_t>(label)];
  }
  uint64_t address_of(Label label) const;
  uint64_t address_of(Target target) const;

 private:
  static constexpr uint64_t kWithNoOps = 256;

  struct Position {
    uint32_t plain;  // bytes before it that belong to no link
    uint32_t links;  // links before it
  };
  struct PlacedLink {
    uint64_t target;  // an address, or a label; during layout, that label's Position
    Link link;
    uint32_t plain;
    uint32_t size : 31, to_label : 1;
  };

  void find_far_links();
  bool lay_out();
  uint64_t address_of(Position position) const {
    return base_ + position.plain + grown_[position.links];
  }
  uint64_t destination(const PlacedLink& placed) const;

  const Encoder& encoder_;
  uint64_t base_ = 0;
  Bytes plain_;
  std::deque<PlacedLink> links_;
  std::vector<uint32_t> grown_;  // by link: the sizes of all that come before it
  std::deque<Position> labels_;
  std::vector<bool> padded_;
  std::vector<StackNote> stack_notes_;
  std::vector<Aside> asides_;
  std::vector<Remark> remarks_;
  std::vector<std::pair<uint32_t, Unit>> units_;  // each from a link on; empty if nothing may move
  std::vector<Unit> label_units_;
  std::vector<Fixup> fixups_;
};

}  // namespace rewritelab::isa
