// Each entry pushes a block with the canary, and the function builds its frame below that, just as
// it did. Only what reaches across the block is corrected: stack arguments and unwind rules.
#include "rewriters/canary/pass.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/canary/coverage.h"
#include "rewriters/canary/unwind.h"
#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

using canary::Coverage;

struct Shared {
  explicit Shared(const PassContext& context)
      : context(context),
        coverage(context.module),
        slot(isa::frame_slot_of(context.module.listing.architecture)),
        word(context.runtime.address_of("this_module") + offsetof(module_record, canary)),
        on_mismatch(context.runtime.address_of("canary_mismatch")) {}

  isa::Guard guard(Index index) const { return {word, on_mismatch, coverage.signs(index)}; }

  PassContext context;
  Coverage coverage;
  const isa::FrameSlot& slot;
  uint64_t word, on_mismatch;
};

class Checks final : public Pass {
 public:
  explicit Checks(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  void at_start(isa::Assembler& out) const override {
    shared_->context.call_runtime("canary_start", out);
  }

  // A restart gets no code, but must move: in place it would lead through the entry again.
  bool wants(Index index) const override {
    return shared_->coverage.role(index) != Coverage::kNone;
  }

  void before(Index index, isa::Label after, isa::Assembler& out) const override {
    const auto& [context, coverage, slot, word, on_mismatch] = *shared_;
    if (coverage.role(index) == Coverage::kExit) {
      out.remark("canary: stops the program if the canary has changed, and takes it off the stack");
      slot.check_and_pop(shared_->guard(index), context.free.before(index), out);
    } else if (coverage.role(index) == Coverage::kCrossing) {
      out.remark("canary: stands in for the next instruction, and reaches across the canary");
      out.bytes(slot.reach_across(context.module.listing.decode(index)));
      out.jump(after);
    }
  }

  int32_t releases(Index index) const override {
    return shared_->coverage.role(index) == Coverage::kExit ? isa::kCanaryBlockSize : 0;
  }

 private:
  std::shared_ptr<Shared> shared_;
};

class Blocks final : public Pass {
 public:
  explicit Blocks(std::shared_ptr<Shared> shared)
      : shared_(std::move(shared)), context_(shared_->context), coverage_(shared_->coverage) {}

  void prepare() override { coverage_.reconsider(context_.frames); }
  void check_left(const Function& function) const override { coverage_.stays_in_place(function); }

  bool wants_entries(const Function& function) const override {
    return coverage_.is_entry(function.begin);
  }
  void at_entry(Index index, isa::Assembler& out) const override {
    if (!coverage_.is_entry(index)) return;
    out.remark("canary: puts the secret value between the locals and the return address");
    shared_->slot.push(shared_->guard(index), context_.free.before(index), out);
  }

  // A call that arrives at the original address has no block yet, so there the rules know of none.
  int32_t depth_at(const Function& function, Index index) const override {
    return index == function.begin && coverage_.is_entry(index) ? isa::kCanaryBlockSize : 0;
  }

  // A static program registers its .eh_frame by itself, and unwinders look there first. So each old
  // record is made to cover nothing, and they go on to the index.
  void replace_unwind_records(NewUnwindRecords& replaced, isa::ElfWriter& file) const override {
    const Module& module = context_.module;
    const Listing& listing = module.listing;
    for (const Function& function : module.functions) {
      if (!coverage_.has_block(function)) continue;
      const uint64_t from =
          function.fragment ? listing.address(function.begin) : listing.end(function.begin);
      for (const UnwindRecord* record : coverage_.records(function)) {
        const uint64_t address = replaced.address + replaced.bytes.size();
        const auto bytes = canary::corrected_record(listing, *record, from, address);
        if (!bytes) throw Refusal(record->address, "an unwind record cannot be corrected");
        replaced.bytes.insert(replaced.bytes.end(), bytes->begin(), bytes->end());
        replaced.records[record - module.unwind.records.data()].address = address;
        const Range size = canary::size_field(listing.elf, *record);
        std::ranges::fill(file.patch(size.begin, size.end - size.begin), 0);
      }
    }
  }

  std::string_view gap(const Function& function) const override { return coverage_.gap(function); }

 private:
  std::shared_ptr<Shared> shared_;
  const PassContext& context_;
  Coverage& coverage_;
};

}  // namespace

void add_canary(const PassContext& context, Passes& passes) {
  const auto shared = std::make_shared<Shared>(context);
  passes.insert(passes.begin(), std::make_unique<Checks>(shared));
  passes.push_back(std::make_unique<Blocks>(shared));
}

}  // namespace rewritelab::rewriters
