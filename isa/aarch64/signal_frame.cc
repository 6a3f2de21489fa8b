// The kernel's signal frame on aarch64: siginfo, then a ucontext that ends in a list of tagged
// records. Above it lies a frame record, so that a walk of frame pointers passes through.
#include "isa/aarch64/processor.h"

namespace rewritelab::isa::aarch64 {
namespace {

constexpr uint32_t kVectorTag = 0x46508001;
constexpr uint32_t kSyndromeTag = 0x45535201;
constexpr uint64_t kConditionFlags = 0xf0000000;

struct VectorRecord {
  uint32_t tag;
  uint32_t size;
  uint32_t status;
  uint32_t control;
  uint8_t vectors[32][16];
};

struct SyndromeRecord {
  uint32_t tag;
  uint32_t size;
  uint64_t syndrome;
};

struct Frame {
  uint8_t info[128];
  uint64_t flags;
  uint64_t link;
  SignalStack stack;
  uint64_t mask;
  uint8_t unused[128];
  uint64_t fault_address;
  uint64_t general[31];
  uint64_t stack_pointer;
  uint64_t program_counter;
  uint64_t state;
  uint64_t padding;
  VectorRecord vector;
  SyndromeRecord syndrome;
  uint8_t reserved[4096 - sizeof(VectorRecord) - sizeof(SyndromeRecord)];
};
static_assert(sizeof(Frame) == 4688);

}  // namespace

bool UserProcessor::enter_handler(const HandlerCall& call) {
  Frame frame{.stack = call.context.stack,
              .mask = call.context.mask,
              .stack_pointer = stack_pointer(),
              .program_counter = program_counter(),
              .state = get(UC_ARM64_REG_PSTATE) & kConditionFlags,
              .vector = {kVectorTag, sizeof(VectorRecord)}};
  std::memcpy(frame.info, call.info.data(), sizeof frame.info);
  for (int i = 0; i < 31; ++i) frame.general[i] = get(general_register(i));
  frame.vector.status = get(UC_ARM64_REG_FPSR);
  frame.vector.control = get(UC_ARM64_REG_FPCR);
  for (int i = 0; i < 32; ++i) uc_reg_read(engine, UC_ARM64_REG_Q0 + i, frame.vector.vectors[i]);
  if (call.fault != nullptr && call.fault->syndrome != 0) {
    frame.fault_address = call.fault->address;
    frame.syndrome = {kSyndromeTag, sizeof(SyndromeRecord), call.fault->syndrome};
  }
  const std::array<uint64_t, 2> record = {frame.general[29], frame.general[30]};
  const uint64_t record_at =
      align_down(call.stack_top.value_or(frame.stack_pointer) - sizeof record, 16);
  const uint64_t frame_at = record_at - sizeof frame;
  if (!write(record_at, record) || !write(frame_at, frame)) return false;
  set(UC_ARM64_REG_X0, call.signal);
  set(UC_ARM64_REG_X1, frame_at);
  set(UC_ARM64_REG_X2, frame_at + offsetof(Frame, flags));
  set(UC_ARM64_REG_X29, record_at);
  set(UC_ARM64_REG_X30, call.return_address);
  set(UC_ARM64_REG_SP, frame_at);
  set(UC_ARM64_REG_PC, call.handler);
  return true;
}

std::optional<SignalContext> UserProcessor::leave_handler() {
  Frame frame{};
  if (stack_pointer() % 16 != 0 || !read(stack_pointer(), frame)) return std::nullopt;
  if (frame.vector.tag != kVectorTag || frame.vector.size != sizeof(VectorRecord))
    return std::nullopt;
  for (int i = 0; i < 31; ++i) set(general_register(i), frame.general[i]);
  for (int i = 0; i < 32; ++i) uc_reg_write(engine, UC_ARM64_REG_Q0 + i, frame.vector.vectors[i]);
  set(UC_ARM64_REG_FPSR, frame.vector.status);
  set(UC_ARM64_REG_FPCR, frame.vector.control);
  set(UC_ARM64_REG_PSTATE, frame.state & kConditionFlags);
  set(UC_ARM64_REG_SP, frame.stack_pointer);
  set(UC_ARM64_REG_PC, frame.program_counter);
  return SignalContext{frame.mask, frame.stack};
}

}  // namespace rewritelab::isa::aarch64
