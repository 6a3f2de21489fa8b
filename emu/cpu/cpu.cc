#include "emu/cpu/cpu.h"

#include <algorithm>
#include <utility>

#include "isa/errors.h"

namespace rewritelab::emu {
namespace {

constexpr uint64_t kFirstTlbSize = 256;
constexpr uint64_t kLargestTlbSize = 1 << 20;
constexpr uint32_t kCodeBufferSize = 96 << 20;

void check(uc_err error) {
  if (error != UC_ERR_OK) throw std::runtime_error(std::string("Unicorn: ") + uc_strerror(error));
}

std::string name_page(const Region* region, Denial denial) {
  if (region == nullptr) return "unmapped memory";
  if (denial == Denial::past_end_of_file) return "mapped page past the end of its file";
  switch (region->protection) {
    case PROT_NONE: return "inaccessible page";
    case PROT_EXEC: return "execute-only page";
    default: return "read-only page";
  }
}

}  // namespace

Cpu::Cpu(const isa::Machine& machine, Frames& frames, Clock& clock, Profile* profile)
    : frames_(frames),
      clock_(clock),
      profile_(profile),
      internals_(machine),
      processor_(machine.make_processor(*this)),
      fills_before_growing_(kFirstTlbSize) {
  Overrides::cpu = this;
  Overrides::blocks_left = kNever;
  Overrides::program_counter_offset = model().program_counter_offset;
  check(uc_open(model().architecture, model().mode, &engine_));
  processor_->engine = engine_;
  check(uc_ctl_set_cpu_model(engine_, model().model));
  processor_->configure();
  check(uc_ctl_set_tcg_buffer_size(engine_, kCodeBufferSize));
  check(uc_ctl_tlb_mode(engine_, UC_TLB_VIRTUAL));
  check(uc_ctl_exits_enable(engine_));
  check(uc_mem_map_ptr(engine_, 0, frames.arena_size(), UC_PROT_ALL, frames.arena()));
  processor_->enter_user_mode();
  starting_ = copy_registers();
  add_hooks();
  frames.attach(this);
}

Cpu::~Cpu() {
  frames_.attach(nullptr);
  uc_close(engine_);
}

void Cpu::add_hooks() {
  const uc_cb_hookintr_t on_interrupt = [](uc_engine*, uint32_t number, void* data) {
    auto& self = *static_cast<Cpu*>(data);
    if (static_cast<int>(number) == self.model().call_interrupt) return self.system_call();
    self.stop_ = Stop::interrupt;
    self.interrupt_ = static_cast<int>(number);
    self.stop();
  };
  uc_hook hook = 0;
  check(
      uc_hook_add(engine_, &hook, UC_HOOK_INTR, reinterpret_cast<void*>(on_interrupt), this, 1, 0));
  if (profile_ == nullptr) return;
  const uc_cb_hookcode_t on_block = [](uc_engine* engine, uint64_t address, uint32_t, void* data) {
    auto& self = *static_cast<Cpu*>(data);
    // A block that finds its slice used up starts again later.
    if (Overrides::blocks_left <= 0 || self.profile_->count_again(*self.memory_, address)) return;
    uc_tb block{};
    uc_ctl_request_cache(engine, address, &block);
    self.profile_->count(*self.memory_, address, block.size, block.icount);
  };
  check(uc_hook_add(engine_, &hook, UC_HOOK_BLOCK, reinterpret_cast<void*>(on_block), this, 1, 0));
}

void Cpu::follow_calls() {
  const uc_cb_hookcode_t on_block = [](uc_engine*, uint64_t address, uint32_t size, void* data) {
    auto& self = *static_cast<Cpu*>(data);
    if (Overrides::blocks_left <= 0) return;
    const uint64_t stack = self.processor_->stack_pointer();
    uint64_t link = 0;
    if (const int name = self.model().link_register) {
      link = self.processor_->get(name);
    } else if (self.memory_->resident(stack)) {
      self.memory_->peek(Buffer{stack}, {reinterpret_cast<uint8_t*>(&link), sizeof link});
    }
    self.call_stack->enter_block(address, size, stack, link,
                                 self.model().link_register != 0 ? self.memory_ : nullptr);
  };
  uc_hook hook = 0;
  check(uc_hook_add(engine_, &hook, UC_HOOK_BLOCK, reinterpret_cast<void*>(on_block), this, 1, 0));
}

void Cpu::follow_trails(const std::vector<Options::Extent>& extents) {
  Bytes call;
  append(call, model().call_code);
  call.resize(model().call_size);
  relays = std::make_unique<Relays>(extents, std::move(call), model().instruction_alignment);
  const uc_cb_hookcode_t on_block = [](uc_engine*, uint64_t address, uint32_t size, void* data) {
    auto& self = *static_cast<Cpu*>(data);
    if (Overrides::blocks_left > 0)
      self.relays->enter_block(*self.trail, *self.memory_, address, size);
  };
  uc_hook hook = 0;
  check(uc_hook_add(engine_, &hook, UC_HOOK_BLOCK, reinterpret_cast<void*>(on_block), this, 1, 0));
}

void Cpu::stop_before(std::function<bool(uint64_t)> question) {
  stops_before_ = std::move(question);
  // Translated code calls a lone hook directly, so the return address tells Unicorn where it is.
  const uc_cb_hookcode_t on_code = [](uc_engine*, uint64_t address, uint32_t, void* data) {
    auto& self = *static_cast<Cpu*>(data);
    try {
      if (!self.stops_before_(address)) return;
    } catch (...) {
      self.exception_ = std::current_exception();
    }
    self.end_slice(reinterpret_cast<uintptr_t>(__builtin_return_address(0)));
  };
  uc_hook hook = 0;
  check(uc_hook_add(engine_, &hook, UC_HOOK_CODE, reinterpret_cast<void*>(on_code), this, 1, 0));
}

void Cpu::save(SavedRegisters& registers) const {
  uc_context_save(engine_, registers.context);
  if (const int name = model().register_outside_context)
    registers.outside_context = processor_->get(name);
}

void Cpu::load(const std::shared_ptr<SavedRegisters>& registers, AddressSpace& memory) {
  if (registers != loaded_) {
    if (loaded_.use_count() > 1) save(*loaded_);
    uc_context_restore(engine_, registers->context);
    if (const int name = model().register_outside_context)
      processor_->set(name, registers->outside_context);
    loaded_ = registers;
  }
  memory_ = &memory;
  if (memory.identity() != memory_identity_) {
    memory_identity_ = memory.identity();
    frames_.forget_addresses();
  }
}

std::shared_ptr<SavedRegisters> Cpu::copy_registers() const {
  auto registers = std::make_shared<SavedRegisters>(engine_);
  save(*registers);
  return registers;
}

std::shared_ptr<SavedRegisters> Cpu::starting_registers(uint64_t entry, uint64_t stack) const {
  auto registers = std::make_shared<SavedRegisters>(engine_);
  std::memcpy(static_cast<void*>(registers->context), starting_->context, uc_context_size(engine_));
  registers->set(model().program_counter, entry);
  registers->set(model().stack_pointer, stack);
  return registers;
}

std::optional<isa::Fault> Cpu::run(int64_t& blocks) {
  // The TLB grows only when it is flushed while nearly full.
  if (fills_ > 2 * fills_before_growing_) frames_.forget_addresses();
  Overrides::blocks_left = blocks;
  uc_err error = UC_ERR_OK;
  for (one_at_a_time_ = false;; one_at_a_time_ = true) {
    stop_ = Stop::none;
    translating_ = false;
    error = uc_emu_start(engine_, processor_->program_counter(), 0, 0, 0);
    if (!translating_ || one_at_a_time_ || exception_) break;
  }
  translating_ = false;
  blocks = std::max<int64_t>(Overrides::blocks_left, 0);
  if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
  return explain(error);
}

std::optional<isa::Fault> Cpu::explain(uc_err error) {
  switch (stop_) {
    case Stop::access: return access_fault();
    case Stop::interrupt: return processor_->explain(interrupt_);
    case Stop::misaligned:
      return isa::Fault{SIGBUS, BUS_ADRALN, processor_->program_counter(), "misaligned jump"};
    case Stop::untranslatable: return isa::undefined_instruction(processor_->program_counter());
    case Stop::none: break;
  }
  if (error == UC_ERR_INSN_INVALID) return processor_->explain(isa::kInvalidInstruction);
  check(error);
  return std::nullopt;
}

isa::Fault Cpu::access_fault() {
  const Region* region = memory_->region_at(failed_address_);
  isa::Fault fault{SIGSEGV, region != nullptr ? SEGV_ACCERR : SEGV_MAPERR, failed_address_};
  if (denial_ == Denial::past_end_of_file) fault = {SIGBUS, BUS_ADRERR, failed_address_};
  const std::string page = name_page(region, denial_);
  switch (failed_access_) {
    case Access::read: fault.why = "read of " + page; break;
    case Access::write: fault.why = "write to " + page; break;
    case Access::execute:
      fault.why = "execution of " + (denial_ == Denial::forbidden ? "non-executable page" : page);
      break;
  }
  fault.why += " at " + hex(failed_address_);
  processor_->describe_access(fault, static_cast<int>(failed_access_));
  return fault;
}

void Cpu::stop() { uc_emu_stop(engine_); }

void Cpu::system_call() {
  try {
    on_call();
  } catch (...) {
    exception_ = std::current_exception();
    stop();
  }
}

void Cpu::abandon_block(Stop reason, uintptr_t caller) {
  stop_ = reason;
  stop();
  internals_.leave_block(core_, caller);
}

void Cpu::end_slice(uintptr_t caller) { abandon_block(Stop::none, caller); }

void Cpu::recover_from_crash() {
  if (translating_) abandon_block(Stop::untranslatable, 0);
}

void* Cpu::translate(void* core, uint64_t address, uint64_t base, uint32_t flags, int options) {
  constexpr int kInstructionCount = 0x7fff;
  core_ = core;
  if (address % model().instruction_alignment != 0) abandon_block(Stop::misaligned, 0);
  if (one_at_a_time_) options = (options & ~kInstructionCount) | 1;
  if (profile_ != nullptr) profile_->forget_address(address);
  translating_ = true;
  void* block = internals_.translate(core, address, base, flags, options);
  translating_ = false;
  if (block < latest_block_) Overrides::jumps.clear();
  if (first_block_ == nullptr) first_block_ = block;
  latest_block_ = block;
  return block;
}

void* Cpu::find_code(void* state, uint64_t address) {
  void* code = internals_.find_code(state);
  // What lies before the first block is the way back to the main loop, for code yet to be made.
  if (code > first_block_) Overrides::jumps.add(address, code);
  return code;
}

Translation Cpu::look_up(uint64_t address, Access access) {
  try {
    return memory_->translate(address, access);
  } catch (...) {
    exception_ = std::current_exception();
    return {.denial = Denial::unmapped};
  }
}

bool Cpu::fill_tlb(void* core, uint64_t address, int size, int access, int mode, bool probe,
                   uintptr_t caller) {
  core_ = core;
  if (memory_ == nullptr)
    return internals_.fill_tlb(core, address, size, access, mode, probe, caller);
  const auto wanted = static_cast<Access>(1 << access);
  const uint64_t plain = wanted == Access::execute ? address : address & model().address_mask;
  const Translation found = look_up(plain, wanted);
  if (found.denial != Denial::none) {
    if (probe) return false;
    failed_address_ = plain;
    failed_access_ = wanted;
    denial_ = found.denial;
    abandon_block(Stop::access, caller);
  }
  saw_tagged_address_ |= plain != address;
  ++fills_;
  internals_.set_page(core, align_down(address, kPageSize), uint64_t{found.frame} << kPageShift,
                      found.allowed, mode, kPageSize);
  return true;
}

void Cpu::forget_code(Frame frame) {
  const uint64_t start = uint64_t{frame} << kPageShift;
  Overrides::jumps.clear();
  internals_.invalidate_code(engine_, start, start + kPageSize);
}

void Cpu::forget_page(uint64_t address) {
  if (core_ == nullptr) return;
  if (saw_tagged_address_) return frames_.forget_addresses();
  Overrides::jumps.clear();
  internals_.flush_page(core_, address);
}

void Cpu::forget_addresses() {
  if (core_ != nullptr) internals_.flush_tlb(core_);
  saw_tagged_address_ = false;
  Overrides::jumps.clear();
  fills_before_growing_ =
      std::clamp(fills_, kFirstTlbSize, std::min(2 * fills_before_growing_, kLargestTlbSize));
  fills_ = 0;
}

bool Cpu::read(uint64_t address, std::span<uint8_t> bytes) {
  try {
    memory_->read(Buffer{address}, bytes);
    return true;
  } catch (const Errno&) {
    return false;
  }
}

bool Cpu::write(uint64_t address, ByteView bytes) {
  try {
    memory_->write(Buffer{address}, bytes);
    return true;
  } catch (const Errno&) {
    return false;
  }
}

uint32_t Cpu::fetch(uint64_t address) {
  uint8_t bytes[4] = {};
  memory_->peek(Buffer{address}, bytes);
  return rewritelab::load<uint32_t>(bytes);
}

}  // namespace rewritelab::emu
