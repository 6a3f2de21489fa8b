// Linux on aarch64, for the emulator.
//
// Pointer authentication and branch targets are switched off, as on a CPU without them: their
// instructions in the hint space do nothing. The counters trap, so that we can answer for them.
#include <elf.h>
#include <sys/mman.h>

#include "isa/aarch64/processor.h"
#include "isa/aarch64/syscall_numbers.h"

namespace rewritelab::isa::aarch64 {
namespace {

enum Interrupt : uint8_t { kUndefined = 1, kSupervisorCall = 2, kDataAbort = 4, kBreakpoint = 7 };

constexpr ProcessorModel kModel = {
    .architecture = UC_ARCH_ARM64,
    .mode = UC_MODE_ARM,
    .model = UC_CPU_ARM64_MAX,
    .program_counter = UC_ARM64_REG_PC,
    .program_counter_offset = 0x140,
    .stack_pointer = UC_ARM64_REG_SP,
    .thread_pointer = UC_ARM64_REG_TPIDR_EL0,
    .call_number = UC_ARM64_REG_X8,
    .call_result = UC_ARM64_REG_X0,
    .call_arguments = {UC_ARM64_REG_X0, UC_ARM64_REG_X1, UC_ARM64_REG_X2, UC_ARM64_REG_X3,
                       UC_ARM64_REG_X4, UC_ARM64_REG_X5},
    .call_interrupt = kSupervisorCall,
    .call_code = 0xd4000001,
    .call_size = 4,
    .instruction_alignment = 4,
    .address_mask = (uint64_t{1} << 56) - 1,  // the top byte is a tag
    .link_register = UC_ARM64_REG_X30,
};

constexpr uint8_t kVdso[] = {
#include "aarch64/vdso.inc"
};

void set_bits(uc_engine* engine, uc_arm64_cp_reg system_register, uint64_t bits) {
  if (uc_reg_read(engine, UC_ARM64_REG_CP_REG, &system_register) != UC_ERR_OK) return;
  system_register.val |= bits;
  uc_reg_write(engine, UC_ARM64_REG_CP_REG, &system_register);
}

}  // namespace

UserProcessor::UserProcessor(Surroundings& surroundings) : Processor(kModel, surroundings) {}

void UserProcessor::configure() {
  install_overrides();
  uc_ctl_set_page_size(engine, 4096);
}

void UserProcessor::enter_user_mode() {
  constexpr uc_arm64_cp_reg kSecureConfiguration{.crn = 1, .crm = 1, .op0 = 3, .op1 = 6};
  constexpr uc_arm64_cp_reg kHypervisorConfiguration{.crn = 1, .crm = 1, .op0 = 3, .op1 = 4};
  constexpr uc_arm64_cp_reg kSystemControl{.crn = 1, .op0 = 3};
  constexpr uint64_t kUserCacheInstructions = 1 << 14 | 1 << 15 | 1 << 26;  // DZE, UCT, UCI
  set_bits(engine, kSecureConfiguration, 1 << 10);  // the levels below are 64-bit
  set_bits(engine, kHypervisorConfiguration, uint64_t{1} << 31);
  set(UC_ARM64_REG_CPACR_EL1, 3 << 20);  // floating point
  set(UC_ARM64_REG_PSTATE, 0);
  // Writing a system register is also what makes Unicorn notice the new exception level.
  set_bits(engine, kSystemControl, kUserCacheInstructions);
}

bool UserProcessor::emulate(uint32_t instruction) {
  constexpr uint32_t kWaitForInterrupt = 0xd503207f;
  constexpr uint32_t kReadFrequency = 0xd53be000;
  constexpr uint32_t kReadCounter = 0xd53be040;
  constexpr uint32_t kZeroRegister = 31;
  if (instruction == kWaitForInterrupt) return true;
  const uint32_t target = instruction & 31;
  const uint32_t operation = instruction - target;
  if (operation != kReadFrequency && operation != kReadCounter) return false;
  const uint64_t value = operation == kReadCounter ? surroundings_.cycles() : 1'000'000'000;
  if (target != kZeroRegister) set(general_register(static_cast<int>(target)), value);
  return true;
}

std::optional<Fault> UserProcessor::explain(int interrupt) {
  const uint64_t at = program_counter();
  if (interrupt == kBreakpoint) return Fault{SIGTRAP, TRAP_BRKPT, at, "breakpoint"};
  if (interrupt == kDataAbort) return Fault{SIGBUS, BUS_ADRALN, 0, "misaligned access"};
  if (interrupt != kUndefined || !emulate(surroundings_.fetch(at)))
    return undefined_instruction(at);
  set(UC_ARM64_REG_PC, at + 4);
  return std::nullopt;
}

void UserProcessor::describe_access(Fault& fault, int protection) {
  constexpr uint64_t kInstructionAbort = 0x82000000;
  constexpr uint64_t kAccessAbort = 0x92000000;
  enum : uint8_t { kTranslation = 0x07, kPermission = 0x0f, kWrite = 0x40 };
  fault.syndrome =
      (protection == PROT_EXEC ? kInstructionAbort : kAccessAbort) |
      (protection == PROT_WRITE ? kWrite : 0) |
      (fault.signal == SIGSEGV && fault.code == SEGV_ACCERR ? kPermission : kTranslation);
}

const Machine& machine() {
  static constexpr Machine kMachine = {
      .name = "aarch64",
      .elf_machine = EM_AARCH64,
      .calls = kCallNumbers,
      .open_flags = {.directory = 040000,
                     .no_follow = 0100000,
                     .direct = 0200000,
                     .large_file = 0400000},
      .stat = {.size = 128, .mode = 16, .links = 20, .user = 24, .group = 28, .special_device = 32},
      .epoll_event_size = 16,
      .cpu_info =
          "BogoMIPS\t: 2000.00\n"
          "Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics\n"
          "CPU implementer\t: 0x00\n"
          "CPU architecture: 8\n",
      .address_limit = uint64_t{1} << 48,
      .program_base = 0xaaaaaaaa0000,
      .hardware_capabilities = 0x1fb,  // the features above
      .hardware_capabilities2 = 0,
      .platform = "aarch64",
      .clone_takes_tls_last = false,
      .action_has_restorer = true,
      .smallest_signal_stack = 5120,
      .signal_frame_size = 4720,
      .vdso = kVdso,
      .signal_return_symbol = "__kernel_rt_sigreturn",
      .own_call = nullptr,
      .make_processor = [](Surroundings& surroundings) -> std::unique_ptr<Processor> {
        return std::make_unique<UserProcessor>(surroundings);
      },
  };
  return kMachine;
}

}  // namespace rewritelab::isa::aarch64
