// The one Unicorn engine of a run, on which all threads take turns.
//
// It stops only between blocks, at a system call or at a fault, so registers are always exact.
// No exception may cross Unicorn's frames: each callback keeps what it catches for `run` to throw.
#pragma once

#include <exception>
#include <functional>

#include "emu/cpu/call_stack.h"
#include "emu/cpu/overrides.h"
#include "emu/cpu/profile.h"
#include "emu/cpu/trail.h"
#include "emu/kernel/clock.h"
#include "emu/memory/address_space.h"
#include "isa/processor.h"

namespace rewritelab::emu {

struct SavedRegisters {
  explicit SavedRegisters(uc_engine* engine) { uc_context_alloc(engine, &context); }
  SavedRegisters(const SavedRegisters&) = delete;
  SavedRegisters& operator=(const SavedRegisters&) = delete;
  ~SavedRegisters() { uc_context_free(context); }

  void set(int name, uint64_t value) const { uc_context_reg_write(context, name, &value); }

  uc_context* context = nullptr;
  uint64_t outside_context = 0;
};

class Cpu final : public MemoryCaches, public isa::Surroundings {
 public:
  // `profile` may be null.
  Cpu(const isa::Machine& machine, Frames& frames, Clock& clock, Profile* profile);
  Cpu(const Cpu&) = delete;
  Cpu& operator=(const Cpu&) = delete;
  ~Cpu() override;

  isa::Processor& processor() const { return *processor_; }
  const isa::ProcessorModel& model() const { return processor_->model; }

  // Saves the registers of whoever had the CPU, and gives it to another.
  void load(const std::shared_ptr<SavedRegisters>& registers, AddressSpace& memory);
  std::shared_ptr<SavedRegisters> copy_registers() const;
  std::shared_ptr<SavedRegisters> starting_registers(uint64_t entry, uint64_t stack) const;

  // Runs up to this many blocks, and takes from the count those that ran.
  std::optional<isa::Fault> run(int64_t& blocks);
  // For `on_call`: stops once the call's instruction is complete.
  void stop();
  // For `on_call`: counts the call as this many blocks.
  static void charge(int64_t blocks) { Overrides::blocks_left -= blocks; }
  std::function<void()> on_call;
  // From now on keeps `call_stack`, that of whoever has the CPU, up to date. It is slow.
  void follow_calls();
  CallStack* call_stack = nullptr;
  // Likewise for `trail`. The extents must outlive the CPU.
  void follow_trails(const std::vector<Options::Extent>& extents);
  Trail* trail = nullptr;
  std::unique_ptr<Relays> relays;  // null until then
  // From now on asks before each instruction, by its address, whether to stop. It is slow.
  void stop_before(std::function<bool(uint64_t)> question);

  // For a host signal handler. If Unicorn failed while translating, this does not return, and the
  // guest gets SIGILL at the instruction to blame.
  void recover_from_crash();

  // For overrides.cc.
  const Internals& internals() const { return internals_; }
  void* find_code(void* state, uint64_t address);
  void end_slice(uintptr_t caller);
  bool fill_tlb(void* core, uint64_t address, int size, int access, int mode, bool probe,
                uintptr_t caller);
  void* translate(void* core, uint64_t address, uint64_t base, uint32_t flags, int options);

  void forget_code(Frame frame) override;
  void forget_page(uint64_t address) override;
  void forget_addresses() override;

  bool read(uint64_t address, std::span<uint8_t> bytes) override;
  bool write(uint64_t address, ByteView bytes) override;
  uint32_t fetch(uint64_t address) override;
  uint64_t cycles() override { return clock_.read(); }
  void system_call() override;

 private:
  enum class Stop : uint8_t { none, access, interrupt, misaligned, untranslatable };

  void add_hooks();
  void save(SavedRegisters& registers) const;
  void abandon_block(Stop reason, uintptr_t caller);
  Translation look_up(uint64_t address, Access access);
  std::optional<isa::Fault> explain(uc_err error);
  isa::Fault access_fault();

  Frames& frames_;
  Clock& clock_;
  Profile* profile_;
  Internals internals_;
  std::unique_ptr<isa::Processor> processor_;
  uc_engine* engine_ = nullptr;
  void* core_ = nullptr;
  std::shared_ptr<SavedRegisters> starting_;
  std::shared_ptr<SavedRegisters> loaded_;
  AddressSpace* memory_ = nullptr;
  uint64_t memory_identity_ = 0;

  std::function<bool(uint64_t)> stops_before_;
  Stop stop_ = Stop::none;
  int interrupt_ = 0;
  uint64_t failed_address_ = 0;
  Access failed_access_ = Access::read;
  Denial denial_ = Denial::none;
  std::exception_ptr exception_;

  // Both are in Unicorn's buffer of translated code, which it fills upward and then starts anew.
  const void* first_block_ = nullptr;
  const void* latest_block_ = nullptr;
  bool translating_ = false;
  // Set to find the exact instruction at which translating a whole block failed.
  bool one_at_a_time_ = false;
  bool saw_tagged_address_ = false;
  uint64_t fills_ = 0;
  uint64_t fills_before_growing_;
};

}  // namespace rewritelab::emu
