// The kernel's signal frame on x86_64, for a CPU without XSAVE: below the red zone comes the
// FXSAVE area, and below that the return address, ucontext and siginfo.
#include "isa/x86_64/processor.h"

namespace rewritelab::isa::x86_64 {
namespace {

constexpr int kGeneral[] = {
    UC_X86_REG_R8,  UC_X86_REG_R9,  UC_X86_REG_R10, UC_X86_REG_R11, UC_X86_REG_R12, UC_X86_REG_R13,
    UC_X86_REG_R14, UC_X86_REG_R15, UC_X86_REG_RDI, UC_X86_REG_RSI, UC_X86_REG_RBP, UC_X86_REG_RBX,
    UC_X86_REG_RDX, UC_X86_REG_RAX, UC_X86_REG_RCX, UC_X86_REG_RSP, UC_X86_REG_RIP};

struct General {
  uint64_t values[std::size(kGeneral)];
  uint64_t flags;
};

struct FloatingPoint {
  uint16_t control;
  uint16_t status;
  uint16_t tags;  // a bit for each register in use
  uint16_t opcode;
  uint64_t instruction;
  uint64_t operand;
  uint32_t mxcsr;
  uint32_t mxcsr_mask;
  uint8_t stack[8][16];
  uint8_t vectors[16][16];
  uint8_t reserved[96];
};
static_assert(sizeof(FloatingPoint) == 512);

struct Context {
  uint64_t flags;
  uint64_t link;
  SignalStack stack;
  General general;
  uint16_t cs, gs, fs, ss;
  uint64_t error;
  uint64_t trap;
  uint64_t old_mask;
  uint64_t fault_address;
  uint64_t floating_point;
  uint64_t reserved[8];
  uint64_t mask;
};

struct Frame {
  uint64_t return_address;
  Context context;
  uint8_t info[128];
};
static_assert(sizeof(Frame) == 440);

constexpr uint64_t kRedZone = 128;
constexpr uint64_t kUserFlags = 0x50dd5;          // those that rt_sigreturn takes from the frame
constexpr uint64_t kClearedForHandler = 0x10500;  // resume, direction, trap

}  // namespace

struct Registers {
  General general;
  FloatingPoint floating_point;
};

Registers UserProcessor::save() const {
  Registers registers{};
  for (size_t i = 0; i < std::size(kGeneral); ++i) registers.general.values[i] = get(kGeneral[i]);
  registers.general.flags = get(UC_X86_REG_RFLAGS);
  FloatingPoint& unit = registers.floating_point;
  unit.control = get(UC_X86_REG_FPCW);
  unit.status = get(UC_X86_REG_FPSW);
  gather_exception_flags();
  unit.mxcsr = get(UC_X86_REG_MXCSR);
  unit.mxcsr_mask = 0xffff;
  const uint64_t tags = get(UC_X86_REG_FPTAG);
  for (int i = 0; i < 8; ++i) {
    if ((tags >> 2 * i & 3) != 3) unit.tags |= 1 << i;
    uc_reg_read(engine, UC_X86_REG_ST0 + i, unit.stack[i]);
  }
  for (int i = 0; i < 16; ++i) uc_reg_read(engine, UC_X86_REG_XMM0 + i, unit.vectors[i]);
  return registers;
}

void UserProcessor::restore(const Registers& registers) {
  for (size_t i = 0; i < std::size(kGeneral); ++i) set(kGeneral[i], registers.general.values[i]);
  set(UC_X86_REG_RFLAGS,
      (get(UC_X86_REG_RFLAGS) & ~kUserFlags) | (registers.general.flags & kUserFlags));
  const FloatingPoint& unit = registers.floating_point;
  set(UC_X86_REG_FPCW, unit.control);
  set(UC_X86_REG_FPSW, unit.status);
  set(UC_X86_REG_MXCSR, unit.mxcsr & 0xffff);
  uint64_t tags = 0;
  for (int i = 0; i < 8; ++i) {
    if ((unit.tags >> i & 1) == 0) tags |= 3 << 2 * i;
    uc_reg_write(engine, UC_X86_REG_ST0 + i, unit.stack[i]);
  }
  set(UC_X86_REG_FPTAG, tags);
  for (int i = 0; i < 16; ++i) uc_reg_write(engine, UC_X86_REG_XMM0 + i, unit.vectors[i]);
}

void UserProcessor::reset_floating_point() {
  restore({save().general, {.control = 0x37f, .mxcsr = 0x1f80}});
}

// The CPU remembers an exception until it has delivered it, which Unicorn never does; the next
// one would be a double fault. Only a whole context clears that memory.
void UserProcessor::forget_exception() {
  const Registers registers = save();
  const uint64_t fs = get(UC_X86_REG_FS_BASE);
  const uint64_t gs = get(UC_X86_REG_GS_BASE);
  uc_context_restore(engine, clean_);
  restore(registers);
  set(UC_X86_REG_FS_BASE, fs);
  set(UC_X86_REG_GS_BASE, gs);
}

bool UserProcessor::enter_handler(const HandlerCall& call) {
  constexpr uint64_t kSavesAndRestoresSs = 6;
  const Registers registers = save();
  const uint64_t top = call.stack_top.value_or(stack_pointer() - kRedZone);
  const uint64_t unit_at = align_down(top - sizeof(FloatingPoint), 64);
  const uint64_t frame_at = align_down(unit_at - sizeof(Frame), 16) - 8;
  Frame frame{call.return_address,
              {.flags = kSavesAndRestoresSs,
               .stack = call.context.stack,
               .general = registers.general,
               .cs = 0x33,
               .ss = 0x2b,
               .old_mask = call.context.mask,
               .floating_point = unit_at,
               .mask = call.context.mask}};
  if (call.fault != nullptr) {
    frame.context.error = call.fault->syndrome;
    frame.context.trap = call.fault->trap;
    if (call.fault->syndrome != 0) frame.context.fault_address = call.fault->address;
  }
  std::memcpy(frame.info, call.info.data(), sizeof frame.info);
  if (!write(unit_at, registers.floating_point) || !write(frame_at, frame)) return false;
  reset_floating_point();
  set(UC_X86_REG_RFLAGS, registers.general.flags & ~kClearedForHandler);
  set(UC_X86_REG_RAX, 0);
  set(UC_X86_REG_RDI, call.signal);
  set(UC_X86_REG_RSI, frame_at + offsetof(Frame, info));
  set(UC_X86_REG_RDX, frame_at + offsetof(Frame, context));
  set(UC_X86_REG_RSP, frame_at);
  set(UC_X86_REG_RIP, call.handler);
  return true;
}

std::optional<SignalContext> UserProcessor::leave_handler() {
  Context context{};
  if (!read(stack_pointer(), context)) return std::nullopt;
  Registers registers{context.general};
  if (context.floating_point != 0 && !read(context.floating_point, registers.floating_point)) {
    return std::nullopt;
  }
  restore(registers);
  if (context.floating_point == 0) reset_floating_point();
  return SignalContext{context.mask, context.stack};
}

}  // namespace rewritelab::isa::x86_64
