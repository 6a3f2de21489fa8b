// The aarch64 side of machine.h.
#pragma once

#define MACHINE_NAME "aarch64"
enum {
  GENERAL_REGISTERS = 0x7fffffff,
  VECTOR_WORDS = 64,
  RED_ZONE_WORDS = 0,
  FLAG_BITS = 0xf0000000,
  SYSCALL_NUMBER = 8,
  SYSCALL_RESULT = 0,
  SYSCALL_CLOBBERS = 0,
  FIRST_ARGUMENT = 0,
  SECOND_ARGUMENT = 1,
  SCRATCH = 2,
  PRIVILEGE_SIGNAL = SIGILL,
  BREAKPOINT_ADVANCE = 0,
  DIVISION_TRAPS = 0,
};

#define CONTEXT_GENERAL(context) ((uint64_t*)(context)->uc_mcontext.regs)
#define CONTEXT_PC(context) ((context)->uc_mcontext.pc)
#define CONTEXT_FLAGS(context) ((context)->uc_mcontext.pstate)
#define CONTEXT_VECTOR(context) \
  ((uint64_t*)((struct fpsimd_context*)(context)->uc_mcontext.__reserved)->vregs)

#define FROM_1_TO_30 \
  "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

// clang-format off
__asm__(
    ".pushsection .text\n .balign 4\n"
    ".macro each_register op\n"
    "  .irp n, " FROM_1_TO_30 "\n \\op x\\n, [x0, 8*\\n]\n .endr\n"
    "  .irp n, 0," FROM_1_TO_30 ",31\n \\op q\\n, [x0, 256+16*\\n]\n .endr\n"
    ".endm\n"
    ".macro each_saved op\n"
    "  .irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30\n \\op x\\n, [sp, 8*\\n]\n .endr\n"
    "  .irp n, 8,9,10,11,12,13,14,15\n \\op d\\n, [sp, 8*\\n]\n .endr\n"
    ".endm\n"
    ".macro enter_state\n"
    "  sub sp, sp, 256\n each_saved str\n"
    "  adrp x0, state_in\n add x0, x0, :lo12:state_in\n"
    "  ldr x1, [x0, 896]\n msr nzcv, x1\n each_register ldr\n ldr x0, [x0]\n"
    ".endm\n"
    "with_state_syscall: enter_state\n svc 0\n b leave_state\n"
    "with_state_load: enter_state\n state_load_site: ldr x2, [x0]\n b leave_state\n"
    "with_state_spin: enter_state\n 1: ldr x2, [x0]\n cbz x2, 1b\n"
    "leave_state:\n"
    "  str x0, [sp]\n adrp x0, state_out\n add x0, x0, :lo12:state_out\n each_register str\n"
    "  ldr x1, [sp]\n str x1, [x0]\n mrs x1, nzcv\n str x1, [x0, 896]\n"
    "  each_saved ldr\n add sp, sp, 256\n ret\n"
    "scramble_registers:\n"
    "  .irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    movi v\\n\\().16b, 0\n .endr\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18\n mov x\\n, 0\n .endr\n"
    "  msr nzcv, xzr\n ret\n"
    "run_illegal_instruction: udf 0\n"
    "run_privileged_instruction: mrs x0, sctlr_el1\n ret\n"
    "run_breakpoint: brk 0\n ret\n"
    // The adrp is in another block than its use, and the return goes through x17.
    "run_odd_code: adrp x16, 2f\n ldr x0, 1f\n b 3f\n .balign 8\n 1: .quad 40\n 2: .quad 2\n"
    "  3: ldr x1, [x16, :lo12:2b]\n add x0, x0, x1\n mov x17, x30\n br x17\n"
    ".popsection\n");
// clang-format on

// Writes a function that returns `value`, below 2048, and gives its size.
static inline size_t write_function(void* where, int value) {
  const uint32_t code[] = {0x52800000 | value << 5, 0xd65f03c0};  // mov w0, value; ret
  memcpy(where, code, sizeof code);
  return sizeof code;
}

static inline uint64_t cycle_counter(void) {
  uint64_t count;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
}

#define GIVES(expected, code)                                                            \
  do {                                                                                   \
    uint64_t value = 0xf0, cell = 7;                                                     \
    __asm__ volatile(".arch armv8.5-a+crypto+fp16+sha3+sve+rng\n" code "\n.arch armv8-a" \
                     : "+r"(value)                                                       \
                     : "r"(&cell)                                                        \
                     : "x9", "v0", "memory");                                            \
    CHECK_EQ(value, expected);                                                           \
  } while (0)
#define IN_V0(code) "fmov d0, %0\n" code "\nfmov %0, d0"

static inline void check_promised_features(void) {
  const unsigned long has = getauxval(AT_HWCAP);
  CHECK_EQ(has & (HWCAP_FP | HWCAP_ASIMD), HWCAP_FP | HWCAP_ASIMD);
  GIVES(4, IN_V0("cnt v0.8b, v0.8b"));
  GIVES(0xf0, "mrs x9, ctr_el0\n mrs x9, dczid_el0\n mrs x9, cntfrq_el0");
  if (has & HWCAP_AES) GIVES(0x6363636363636363, IN_V0("aese v0.16b, v0.16b"));
  if (has & HWCAP_PMULL) GIVES(0x5500, IN_V0("pmull v0.1q, v0.1d, v0.1d"));
  if (has & HWCAP_SHA1) GIVES(0x3c, IN_V0("sha1h s0, s0"));
  if (has & HWCAP_SHA2) GIVES(0xf0, "sha256su0 v0.4s, v0.4s");
  if (has & HWCAP_SHA3) GIVES(0xf0, IN_V0("eor3 v0.16b, v0.16b, v0.16b, v0.16b"));
  if (has & HWCAP_CRC32) GIVES(0, "crc32b %w0, %w0, %w0");
  if (has & HWCAP_ATOMICS) GIVES(0xf7, "ldadd %0, x9, [%1]\n ldr %0, [%1]");
  if (has & HWCAP_FPHP) GIVES(0x1e0, "ucvtf h0, %0\n fadd h0, h0, h0\n fcvtzu %0, h0");
  if (has & HWCAP_ASIMDDP) GIVES(0xe1f0, IN_V0("udot v0.2s, v0.8b, v0.8b"));
  if (has & HWCAP_LRCPC) GIVES(7, "ldapr %0, [%1]");
  if (has & HWCAP_CPUID) GIVES(0xf0, "mrs x9, midr_el1\n mrs x9, id_aa64isar0_el1");
  if (has & HWCAP_PACA) GIVES(0xf0, "paciza %0\n autiza %0");
  if (has & HWCAP_SVE) GIVES(0xf0, "cntb x9");
  if (getauxval(AT_HWCAP2) & HWCAP2_RNG) GIVES(0xf0, "mrs x9, rndr");
}
