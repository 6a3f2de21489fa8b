// A defense, as the relocation engine sees it: code to add at entries and before instructions.
#pragma once

#include <memory>

#include "isa/elf_writer.h"
#include "rewriters/analysis/frames.h"
#include "rewriters/analysis/temporaries.h"
#include "rewriters/randomization/policy.h"
#include "rewriters/runtime_image.h"

namespace rewritelab::rewriters {

struct PassContext {
  const Policy& policy;
  bool is_dynamic;
  const Module& module;
  const RuntimeImage& runtime;
  const FreeTemporaries& free;
  // The engine may find that more functions must stay, and then analyzes again; keep no copy.
  const Frames& frames;

  const isa::Hooks& hooks() const { return module.listing.architecture.hooks; }
  void call_runtime(std::string_view function, isa::Assembler& out) const {
    hooks().call_runtime(runtime.address_of("call_with_saved_registers"),
                         runtime.address_of(function), out);
  }
};

class Pass {
 public:
  virtual ~Pass() = default;

  // Called whenever the frames have been analyzed anew.
  virtual void prepare() {}
  // Throws Refusal if the defense cannot do without this function, which must stay as it is.
  virtual void check_left(const Function&) const {}

  // Runs before any of the module's code; perhaps twice, and for other modules too.
  virtual void at_start(isa::Assembler&) const {}

  virtual bool wants_entries(const Function&) const { return false; }
  // Runs when a call or a tail call arrives; may also run, in mid-frame, at a false entry.
  virtual void at_entry(Index, isa::Assembler&) const {}

  virtual bool wants(Index) const { return false; }
  // Runs before the instruction; before a branch, only if that is taken. To stand in for it, jump
  // to `after`.
  virtual void before(Index, isa::Label /*after*/, isa::Assembler&) const {}

  // Runs after a system call that it wants, unless a pass stood in for that.
  virtual void after_syscall(Index, isa::Assembler&) const {}

  // For a pass that changes frames. How far the stack pointer is below the one that the unwind
  // rules expect on arrival at an instruction, and how much of the stack `before` gives back.
  virtual int32_t depth_at(const Function&, Index) const { return 0; }
  virtual int32_t releases(Index) const { return 0; }
  virtual void replace_unwind_records(NewUnwindRecords&, isa::ElfWriter&) const {}

  // Whether stretches that get no code of its own may go on running where they are.
  virtual bool lets_code_stay() const { return true; }

  // Whether its start changes the protection of the module's pages. Asked once all code is written.
  virtual bool protects_pages() const { return false; }

  // Why a function that moved is still not protected; empty if it is.
  virtual std::string_view gap(const Function&) const { return {}; }
};

using Passes = std::vector<std::unique_ptr<Pass>>;

}  // namespace rewritelab::rewriters
