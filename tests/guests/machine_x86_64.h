// The x86_64 side of machine.h.
#pragma once

#include <cpuid.h>

#define MACHINE_NAME "x86_64"
enum {
  GENERAL_REGISTERS = 0x7fff,
  VECTOR_WORDS = 32,
  RED_ZONE_WORDS = 16,
  FLAG_BITS = 0x8d5,
  SYSCALL_NUMBER = REG_RAX,
  SYSCALL_RESULT = REG_RAX,
  SYSCALL_CLOBBERS = 1 << REG_RCX | 1 << REG_R11,
  FIRST_ARGUMENT = REG_RDI,
  SECOND_ARGUMENT = REG_RSI,
  SCRATCH = REG_RCX,
  PRIVILEGE_SIGNAL = SIGSEGV,
  BREAKPOINT_ADVANCE = 1,
  DIVISION_TRAPS = 1,
};

#define CONTEXT_GENERAL(context) ((uint64_t*)(context)->uc_mcontext.gregs)
#define CONTEXT_PC(context) (CONTEXT_GENERAL(context)[REG_RIP])
#define CONTEXT_FLAGS(context) (CONTEXT_GENERAL(context)[REG_EFL])
#define CONTEXT_VECTOR(context) ((uint64_t*)(context)->uc_mcontext.fpregs->_xmm)

__asm__(
    ".pushsection .text\n"
    ".macro each_register move\n"
    "  .set at, 0\n"
    "  .irp r, r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax,rcx\n"
    "    \\move mov, \\r, at\n .set at, at + 8\n"
    "  .endr\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n \\move movups, xmm\\n, 256+16*\\n\n .endr\n"
    ".endm\n"
    ".macro load op, r, at\n \\op state_in+\\at(%rip), %\\r\n .endm\n"
    ".macro store op, r, at\n \\op %\\r, state_out+\\at(%rip)\n .endm\n"
    ".macro enter_state\n"
    "  .irp r, rbx,rbp,r12,r13,r14,r15\n push %\\r\n .endr\n"
    "  pushq state_in+896(%rip)\n popfq\n"
    "  .irp n, 0,1,2,3,4,5,6,7\n load movups, xmm0, 768+16*\\n\n"
    "    movups %xmm0, 16*\\n-128(%rsp)\n .endr\n"
    "  each_register load\n"
    ".endm\n"
    "with_state_syscall: enter_state\n syscall\n jmp leave_state\n"
    "with_state_load: enter_state\n state_load_site: mov (%rdi), %rcx\n jmp leave_state\n"
    "with_state_spin: enter_state\n 1: mov (%rdi), %rcx\n jrcxz 1b\n"
    "leave_state:\n"
    "  each_register store\n"
    "  .irp n, 0,1,2,3,4,5,6,7\n movups 16*\\n-128(%rsp), %xmm0\n"
    "    store movups, xmm0, 768+16*\\n\n .endr\n"
    "  pushfq\n popq state_out+896(%rip)\n"
    "  .irp r, r15,r14,r13,r12,rbp,rbx\n pop %\\r\n .endr\n"
    "  ret\n"
    "scramble_registers:\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %xmm\\n, %xmm\\n\n .endr\n"
    "  .irp r, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n xor %\\r, %\\r\n .endr\n"
    "  ret\n"
    "run_illegal_instruction: ud2\n"
    "run_privileged_instruction: hlt\n ret\n"
    "run_breakpoint: int3\n ret\n"
    // The second jump lands inside the mov, whose operand is `add $2, %eax; ret`.
    "run_odd_code: mov 1f(%rip), %rax\n jmp 2f\n 1: .quad 40\n"
    "  2: jmp 3f+1\n 3: mov $0xc302c083, %eax\n ud2\n"
    ".popsection\n");

// Writes a function that returns `value`, below 2048, and gives its size.
static inline size_t write_function(void* where, int value) {
  const uint8_t code[] = {0xb8, value & 0xff, value >> 8, 0, 0, 0xc3};  // mov $value, %eax; ret
  memcpy(where, code, sizeof code);
  return sizeof code;
}

static inline uint64_t cycle_counter(void) { return __builtin_ia32_rdtsc(); }

#define GIVES(expected, code)                                         \
  do {                                                                \
    uint64_t value = 0xf0;                                            \
    __asm__ volatile("" code : "+a"(value) : : "rcx", "rdx", "xmm0"); \
    CHECK_EQ(value, expected);                                        \
  } while (0)
#define IN_XMM0(code) "movq %0, %%xmm0; " code "; movq %%xmm0, %0"

static inline void check_promised_features(void) {
  unsigned a = 0, b = 0, c = 0, d = 0;
  CHECK(__get_cpuid(1, &a, &b, &c, &d));
  // Loaders built for x86-64-v2 demand these.
  const unsigned level2 =
      bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B;
  CHECK_EQ(c & level2, level2);
  GIVES(4, "popcnt %0, %0");
  GIVES(0x10, IN_XMM0("pabsb %%xmm0, %%xmm0"));
  GIVES(0xe100, IN_XMM0("pmulld %%xmm0, %%xmm0"));
  GIVES(0, "crc32b %%al, %%eax");
  if (c & bit_PCLMUL) GIVES(0x5500, IN_XMM0("pclmulqdq $0, %%xmm0, %%xmm0"));
  if (c & bit_AES) GIVES(0x636363636363637c, IN_XMM0("aesenclast %%xmm0, %%xmm0"));
  if (c & bit_RDRND) GIVES(0xf0, "rdrand %%rcx");
  if (c & bit_OSXSAVE) GIVES(3, "xor %%ecx, %%ecx; xgetbv; and $3, %0");
  if (c & bit_AVX) GIVES(0x1e0, IN_XMM0("vpaddq %%xmm0, %%xmm0, %%xmm0"));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return;
  if (b & bit_BMI) GIVES(4, "tzcnt %0, %0");
  if (b & bit_BMI2) GIVES(0xf, "pext %0, %0, %0");
  if (b & bit_AVX2) GIVES(0x1e0, IN_XMM0("vpaddq %%ymm0, %%ymm0, %%ymm0; vzeroupper"));
  if (b & bit_ADX) GIVES(0x1e0, "clc; adcx %0, %0");
}
