// Linux on riscv64, for the emulator. The CPU is RV64GC, with 48-bit addresses.
//
// Unicorn adds 4 to the PC before it reports any interrupt, whatever the instruction's size.
#include <elf.h>

#include "isa/feature_query.h"
#include "isa/riscv64/processor.h"
#include "isa/riscv64/syscall_numbers.h"

namespace rewritelab::isa::riscv64 {
namespace {

enum Interrupt : uint8_t {
  kMisalignedFetch = 0,
  kMisalignedLoad = 4,
  kMisalignedStore = 6,
  kUserCall = 8,
};

constexpr ProcessorModel kModel = {
    .architecture = UC_ARCH_RISCV,
    .mode = UC_MODE_RISCV64,
    .model = UC_CPU_RISCV64_ANY,
    .program_counter = UC_RISCV_REG_PC,
    .program_counter_offset = 0x200,
    .stack_pointer = UC_RISCV_REG_SP,
    .thread_pointer = UC_RISCV_REG_TP,
    .call_number = UC_RISCV_REG_A7,
    .call_result = UC_RISCV_REG_A0,
    .call_arguments = {UC_RISCV_REG_A0, UC_RISCV_REG_A1, UC_RISCV_REG_A2, UC_RISCV_REG_A3,
                       UC_RISCV_REG_A4, UC_RISCV_REG_A5},
    .call_interrupt = kUserCall,
    .call_code = 0x73,
    .call_size = 4,
    .instruction_alignment = 2,
    .register_outside_context = UC_RISCV_REG_FCSR,
    .link_register = UC_RISCV_REG_RA,
};

constexpr uint8_t kVdso[] = {
#include "riscv64/vdso.inc"
};

constexpr uint64_t extensions(std::string_view letters) {
  uint64_t bits = 0;
  for (const char letter : letters) bits |= uint64_t{1} << (letter - 'a');
  return bits;
}

std::optional<uint64_t> probe_hardware(int64_t key) {
  enum Key : uint8_t { kVendor, kArchitecture, kImplementation, kBase, kExtensions, kMisaligned };
  constexpr uint64_t kIma = 1;
  constexpr uint64_t kFloatingPoint = 1;
  constexpr uint64_t kCompressed = 2;
  switch (key) {
    case kVendor:
    case kArchitecture:
    case kImplementation:
    case kMisaligned: return 0;  // not known
    case kBase: return kIma;
    case kExtensions: return kFloatingPoint | kCompressed;
    default: return std::nullopt;
  }
}

}  // namespace

UserProcessor::UserProcessor(Surroundings& surroundings) : Processor(kModel, surroundings) {}

void UserProcessor::enter_user_mode() {
  constexpr uint64_t kFloatingPointInUse = 0x6000;
  install_overrides();
  set(UC_RISCV_REG_MSTATUS, kFloatingPointInUse);
  set(UC_RISCV_REG_PRIV, 0);
}

std::optional<Fault> UserProcessor::explain(int interrupt) {
  if (interrupt == kInvalidInstruction) {
    return Fault{SIGTRAP, TRAP_BRKPT, program_counter(), "breakpoint"};
  }
  const uint64_t at = program_counter() - 4;
  set(UC_RISCV_REG_PC, at);
  if (interrupt == kMisalignedFetch || interrupt == kMisalignedLoad ||
      interrupt == kMisalignedStore) {
    return Fault{SIGBUS, BUS_ADRALN, at, "misaligned access"};
  }
  return undefined_instruction(at);
}

const Machine& machine() {
  static constexpr Machine kMachine = {
      .name = "riscv64",
      .elf_machine = EM_RISCV,
      .calls = kCallNumbers,
      .open_flags = {.directory = 0200000,
                     .no_follow = 0400000,
                     .direct = 040000,
                     .large_file = 0100000},
      .stat = {.size = 128, .mode = 16, .links = 20, .user = 24, .group = 28, .special_device = 32},
      .epoll_event_size = 16,
      .cpu_info = "isa\t\t: rv64imafdc\nmmu\t\t: sv48\n",
      .address_limit = uint64_t{1} << 47,
      .program_base = 0x555555554000,
      .hardware_capabilities = extensions("imafdc"),
      .hardware_capabilities2 = 0,
      .platform = nullptr,
      .clone_takes_tls_last = false,
      .action_has_restorer = false,
      .smallest_signal_stack = 2048,
      .signal_frame_size = 1088,
      .vdso = kVdso,
      .signal_return_symbol = "__vdso_rt_sigreturn",
      .own_call = "riscv_flush_icache",  // nothing to do: stale code is dropped as it is written
      .make_processor = [](Surroundings& surroundings) -> std::unique_ptr<Processor> {
        return std::make_unique<UserProcessor>(surroundings);
      },
  };
  return kMachine;
}

}  // namespace rewritelab::isa::riscv64

rewritelab::isa::FeatureQuery rewritelab::isa::feature_query() {
  return {"riscv_hwprobe", riscv64::probe_hardware};
}
