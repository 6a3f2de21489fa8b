// The kernel's signal frame on riscv64: siginfo, then a ucontext with the PC in the place of x0.
#include "isa/riscv64/processor.h"

namespace rewritelab::isa::riscv64 {
namespace {

struct Frame {
  uint8_t info[128];
  uint64_t flags;
  uint64_t link;
  SignalStack stack;
  uint64_t mask;
  uint8_t unused[128];
  uint64_t general[32];
  uint64_t floating_point[32];
  uint32_t control;
  uint8_t reserved[268];  // room for quad precision
};
static_assert(sizeof(Frame) == 1088);

}  // namespace

bool UserProcessor::enter_handler(const HandlerCall& call) {
  Frame frame{.stack = call.context.stack, .mask = call.context.mask};
  std::memcpy(frame.info, call.info.data(), sizeof frame.info);
  frame.general[0] = program_counter();
  for (int i = 1; i < 32; ++i) frame.general[i] = get(UC_RISCV_REG_X0 + i);
  for (int i = 0; i < 32; ++i) frame.floating_point[i] = get(UC_RISCV_REG_F0 + i);
  frame.control = get(UC_RISCV_REG_FCSR);
  const uint64_t frame_at = align_down(call.stack_top.value_or(stack_pointer()) - sizeof frame, 16);
  if (!write(frame_at, frame)) return false;
  set(UC_RISCV_REG_A0, call.signal);
  set(UC_RISCV_REG_A1, frame_at);
  set(UC_RISCV_REG_A2, frame_at + offsetof(Frame, flags));
  set(UC_RISCV_REG_RA, call.return_address);
  set(UC_RISCV_REG_SP, frame_at);
  set(UC_RISCV_REG_PC, call.handler);
  return true;
}

std::optional<SignalContext> UserProcessor::leave_handler() {
  Frame frame{};
  if (!read(stack_pointer(), frame)) return std::nullopt;
  set(UC_RISCV_REG_PC, frame.general[0]);
  for (int i = 1; i < 32; ++i) set(UC_RISCV_REG_X0 + i, frame.general[i]);
  for (int i = 0; i < 32; ++i) set(UC_RISCV_REG_F0 + i, frame.floating_point[i]);
  set(UC_RISCV_REG_FCSR, frame.control);
  return SignalContext{frame.mask, frame.stack};
}

}  // namespace rewritelab::isa::riscv64
