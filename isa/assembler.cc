#include "isa/assembler.h"

#include "isa/architecture.h"
#include "isa/errors.h"

namespace rewritelab::isa {

Label Assembler::new_label() {
  labels_.emplace_back();
  padded_.push_back(false);
  return static_cast<Label>(labels_.size() - 1);
}

void Assembler::bind(Label label) {
  labels_[static_cast<uint32_t>(label)] = {static_cast<uint32_t>(plain_.size()),
                                           static_cast<uint32_t>(links_.size())};
  if (units_.empty()) return;
  label_units_.resize(labels_.size());
  label_units_[static_cast<uint32_t>(label)] = units_.back().second;
}

Label Assembler::here() {
  const Label label = new_label();
  bind(label);
  return label;
}

void Assembler::set_padded(Label label) { padded_[static_cast<uint32_t>(label)] = true; }

void Assembler::link(Link::Form form, Target target, uint32_t operand) {
  links_.push_back({.target = target.value,
                    .link = {.form = form, .scratch = target.scratch, .operand = operand},
                    .plain = static_cast<uint32_t>(plain_.size()),
                    .to_label = target.is_label});
}

uint64_t Assembler::address_of(Label label) const {
  return address_of(labels_[static_cast<uint32_t>(label)]);
}

uint64_t Assembler::address_of(Target target) const {
  return target.is_label ? address_of(static_cast<Label>(target.value)) : target.value;
}

uint64_t Assembler::destination(const PlacedLink& placed) const {
  return placed.to_label ? address_of(std::bit_cast<Position>(placed.target)) : placed.target;
}

// Until the code is laid out, a fixup has no address.
void Assembler::find_far_links() {
  if (units_.empty()) return;
  label_units_.resize(labels_.size());
  auto next = units_.begin();
  Unit unit = kStationary;
  for (uint32_t number = 0; PlacedLink& placed : links_) {
    for (; next != units_.end() && next->first <= number; ++next) unit = next->second;
    ++number;
    Unit target = placed.to_label ? label_units_[placed.target] : kStationary;
    if (placed.link.form == Link::Form::kHidden) target = kHiddenAddress;
    placed.link.far = target != unit && placed.link.form != Link::Form::kAlign;
    if (placed.link.far) fixups_.push_back({0, target});
  }
}

// Places every link at its present size, then grows those that fall short. True if none did.
bool Assembler::lay_out() {
  uint32_t grown = 0;
  grown_.assign(1, 0);
  for (PlacedLink& placed : links_) {
    if (placed.link.form == Link::Form::kAlign) {
      const uint64_t address = base_ + placed.plain + grown;
      placed.size = align_up(address, placed.link.operand) - address;
    }
    grown_.push_back(grown += placed.size);
  }

  bool settled = true;
  Encoder::Buffer buffer;
  for (size_t number = 0; PlacedLink& placed : links_) {
    const uint64_t from = base_ + placed.plain + grown_[number++];
    if (placed.link.form == Link::Form::kAlign) continue;
    const uint64_t to = destination(placed);
    const size_t size = encoder_.encode(placed.link, from, to, placed.size, buffer);
    if (size == 0) throw Refusal(to, "out of reach of the moved code; the program is too large");
    settled &= size == placed.size;
    placed.size = size;
  }
  return settled;
}

Bytes Assembler::finish(uint64_t base) {
  base_ = base;
  grown_.reserve(links_.size() + 1);
  find_far_links();
  for (PlacedLink& placed : links_) {
    if (!placed.to_label) continue;
    placed.link.may_spill = padded_[placed.target];
    placed.target = std::bit_cast<uint64_t>(labels_[placed.target]);
  }
  while (!lay_out()) {
  }

  Bytes code;
  code.reserve(plain_.size() + grown_.back());
  size_t copied = 0;
  auto fixup = fixups_.begin();
  Encoder::Buffer buffer;
  for (const PlacedLink& placed : links_) {
    code.insert(code.end(), plain_.begin() + copied, plain_.begin() + placed.plain);
    copied = placed.plain;
    const uint64_t from = base + code.size();
    if (placed.link.form == Link::Form::kAlign) {
      code.resize(code.size() + placed.size, placed.target);
      if (placed.target == kWithNoOps) encoder_.fill_with_no_ops(std::span(code).last(placed.size));
      continue;
    }
    encoder_.encode(placed.link, from, destination(placed), placed.size, buffer);
    code.insert(code.end(), buffer.begin(), buffer.begin() + placed.size);
    if (placed.link.far) fixup++->address = from + encoder_.fixup_offset(placed.link, placed.size);
  }
  code.insert(code.end(), plain_.begin() + copied, plain_.end());
  return code;
}

}  // namespace rewritelab::isa
