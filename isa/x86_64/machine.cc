// Linux on x86_64, for the emulator.
//
// The CPU is a Westmere, which is x86-64-v2: Unicorn's later models advertise AVX and BMI and then
// compute them wrongly.
#include <elf.h>
#include <sys/mman.h>

#include <cerrno>

#include "isa/x86_64/processor.h"
#include "isa/x86_64/syscall_numbers.h"

namespace rewritelab::isa::x86_64 {
namespace {

constexpr ProcessorModel kModel = {
    .architecture = UC_ARCH_X86,
    .mode = UC_MODE_64,
    .model = UC_CPU_X86_WESTMERE,
    .program_counter = UC_X86_REG_RIP,
    .program_counter_offset = 0x80,
    .stack_pointer = UC_X86_REG_RSP,
    .thread_pointer = UC_X86_REG_FS_BASE,
    .call_number = UC_X86_REG_RAX,
    .call_result = UC_X86_REG_RAX,
    .call_arguments = {UC_X86_REG_RDI, UC_X86_REG_RSI, UC_X86_REG_RDX, UC_X86_REG_R10,
                       UC_X86_REG_R8, UC_X86_REG_R9},
    .call_interrupt = -1,
    .call_code = 0x050f,
    .call_size = 2,
    .instruction_alignment = 1,
};

constexpr uint64_t kAddressLimit = 0x7ffffffff000;

enum Vector : uint8_t {
  kDivide = 0,
  kDebug = 1,
  kBreakpoint = 3,
  kUndefined = 6,
  kProtection = 13,
  kPageFault = 14,
  kFloatingPoint = 16,
  kAlignment = 17,
};

constexpr uint8_t kVdso[] = {
#include "x86_64/vdso.inc"
};

}  // namespace

UserProcessor::UserProcessor(Surroundings& surroundings) : Processor(kModel, surroundings) {}

UserProcessor::~UserProcessor() {
  if (clean_ != nullptr) uc_context_free(clean_);
}

void UserProcessor::enter_user_mode() {
  // sysretq is the one way into ring 3 that needs no descriptor table.
  constexpr uint8_t kSysretThenUndefined[] = {0x48, 0x0f, 0x07, 0x0f, 0x0b};
  constexpr uint32_t kEfer = 0xc0000080;
  constexpr uint32_t kStar = 0xc0000081;
  constexpr uint64_t kSystemCallsEnabled = 1;
  constexpr uint64_t kSseEnabled = 0x600;
  uc_x86_msr features{kEfer, 0};
  uc_reg_read(engine, UC_X86_REG_MSR, &features);
  features.value |= kSystemCallsEnabled;
  uc_reg_write(engine, UC_X86_REG_MSR, &features);
  const uc_x86_msr selectors{kStar, uint64_t{0x23} << 48};
  uc_reg_write(engine, UC_X86_REG_MSR, &selectors);
  set(UC_X86_REG_CR4, get(UC_X86_REG_CR4) | kSseEnabled);
  set(UC_X86_REG_RCX, 3);
  set(UC_X86_REG_R11, 0x202);
  uc_mem_write(engine, 0, kSysretThenUndefined, sizeof kSysretThenUndefined);
  uc_emu_start(engine, 0, 0, 0, 0);
  set(UC_X86_REG_RCX, 0);
  set(UC_X86_REG_R11, 0);
  install_overrides();
  reset_floating_point();
  uc_context_alloc(engine, &clean_);
  uc_context_save(engine, clean_);
  hook_instructions();
}

void UserProcessor::hook_instructions() {
  const uc_cb_insn_syscall_t on_call = [](uc_engine*, void* data) {
    auto& self = *static_cast<UserProcessor*>(data);
    self.set(UC_X86_REG_RCX, self.get(UC_X86_REG_RIP) + kModel.call_size);
    self.set(UC_X86_REG_R11, self.get(UC_X86_REG_RFLAGS));
    self.surroundings_.system_call();
  };
  const uc_cb_insn_cpuid_t on_counter = [](uc_engine*, void* data) {
    auto& self = *static_cast<UserProcessor*>(data);
    const uint64_t cycles = self.surroundings_.cycles();
    self.set(UC_X86_REG_RAX, static_cast<uint32_t>(cycles));
    self.set(UC_X86_REG_RDX, cycles >> 32);
    return 1;
  };
  const uc_cb_insn_cpuid_t on_counter_and_core = [](uc_engine*, void* data) {
    static_cast<UserProcessor*>(data)->set(UC_X86_REG_RCX, 0);
    return 0;  // Unicorn goes on to the hook for rdtsc
  };
  const auto add = [this](auto callback, int instruction) {
    uc_hook hook = 0;
    uc_hook_add(engine, &hook, UC_HOOK_INSN, reinterpret_cast<void*>(callback), this, 1, 0,
                instruction);
  };
  add(on_call, UC_X86_INS_SYSCALL);
  add(on_counter, UC_X86_INS_RDTSC);
  add(on_counter_and_core, UC_X86_INS_RDTSCP);
}

std::optional<Fault> UserProcessor::explain(int interrupt) {
  constexpr uint8_t kIntOpcode = 0xcd;
  const uint64_t at = program_counter();
  if (interrupt == kInvalidInstruction) {
    Fault fault = undefined_instruction(at, ILL_ILLOPN);
    fault.trap = kUndefined;
    return fault;
  }
  forget_exception();
  switch (interrupt) {
    case kDivide: return Fault{SIGFPE, FPE_INTDIV, at, "division by zero or overflow", kDivide};
    case kDebug: return Fault{SIGTRAP, TRAP_TRACE, at, "single step", kDebug};
    case kBreakpoint: return Fault{SIGTRAP, SI_KERNEL, 0, "breakpoint", kBreakpoint};
    case kFloatingPoint:
      return Fault{SIGFPE, FPE_FLTINV, at, "floating-point exception", kFloatingPoint};
    case kAlignment: return Fault{SIGBUS, BUS_ADRALN, 0, "misaligned access", kAlignment};
    default: break;
  }
  // Unicorn steps over `int N`, where a real processor faults on it.
  if (interrupt != kProtection && (surroundings_.fetch(at - 2) & 0xffff) ==
                                      (static_cast<uint32_t>(interrupt) << 8 | kIntOpcode)) {
    set(UC_X86_REG_RIP, at - 2);
    return Fault{SIGSEGV, SI_KERNEL, 0, "software interrupt", kProtection};
  }
  return Fault{SIGSEGV, SI_KERNEL, 0, "privileged instruction or misaligned operand", kProtection};
}

void UserProcessor::describe_access(Fault& fault, int protection) {
  const int64_t high_bits = static_cast<int64_t>(fault.address) >> 47;
  if (high_bits != 0 && high_bits != -1) {
    fault = {SIGSEGV, SI_KERNEL, 0, fault.why, kProtection};
    return;
  }
  enum : uint8_t { kPresent = 1, kWrite = 2, kUser = 4, kFetch = 16 };
  fault.trap = kPageFault;
  fault.syndrome = kUser | (fault.code == SEGV_ACCERR && fault.signal == SIGSEGV ? kPresent : 0) |
                   (protection == PROT_WRITE ? kWrite : 0) | (protection == PROT_EXEC ? kFetch : 0);
}

// arch_prctl
int64_t UserProcessor::own_call(uint64_t first, uint64_t second) {
  enum : uint16_t { kSetGs = 0x1001, kSetFs, kGetFs, kGetGs, kGetCpuid = 0x1011 };
  switch (first) {
    case kSetGs:
    case kSetFs:
      if (second >= kAddressLimit) return -EPERM;
      set(first == kSetFs ? UC_X86_REG_FS_BASE : UC_X86_REG_GS_BASE, second);
      return 0;
    case kGetFs: return write(second, get(UC_X86_REG_FS_BASE)) ? 0 : -EFAULT;
    case kGetGs: return write(second, get(UC_X86_REG_GS_BASE)) ? 0 : -EFAULT;
    case kGetCpuid: return 1;
    default: return -EINVAL;
  }
}

const Machine& machine() {
  static constexpr Machine kMachine = {
      .name = "x86_64",
      .elf_machine = EM_X86_64,
      .calls = kCallNumbers,
      .open_flags = {.directory = 0200000,
                     .no_follow = 0400000,
                     .direct = 040000,
                     .large_file = 0100000},
      .stat = {.size = 144, .mode = 24, .links = 16, .user = 28, .group = 32, .special_device = 40},
      .epoll_event_size = 12,
      .cpu_info =
          "vendor_id\t: GenuineIntel\n"
          "cpu family\t: 6\n"
          "model\t\t: 44\n"
          "model name\t: Westmere\n"
          "cpu MHz\t\t: 1000.000\n"
          "flags\t\t: fpu tsc cx8 cmov clflush mmx fxsr sse sse2 syscall nx lm pni "
          "pclmulqdq ssse3 cx16 sse4_1 sse4_2 popcnt aes lahf_lm\n",
      .address_limit = kAddressLimit,
      .program_base = 0x555555554000,
      .hardware_capabilities = 0x078bfbfd,  // CPUID leaf 1, EDX
      .hardware_capabilities2 = 0,
      .platform = "x86_64",
      .clone_takes_tls_last = true,
      .action_has_restorer = true,
      .smallest_signal_stack = 2048,
      .signal_frame_size = 1440,
      .vdso = kVdso,
      .signal_return_symbol = nullptr,
      .own_call = "arch_prctl",
      .make_processor = [](Surroundings& surroundings) -> std::unique_ptr<Processor> {
        return std::make_unique<UserProcessor>(surroundings);
      },
  };
  return kMachine;
}

}  // namespace rewritelab::isa::x86_64
