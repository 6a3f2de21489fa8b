// The riscv64 side of machine.h. Its flags are those of floating point, in fcsr.
#pragma once

#define MACHINE_NAME "riscv64"
enum {
  GENERAL_REGISTERS = 0xffffffe2,  // not zero, sp, gp or tp
  VECTOR_WORDS = 32,
  RED_ZONE_WORDS = 0,
  FLAG_BITS = 0x1f,
  SYSCALL_NUMBER = 17,
  SYSCALL_RESULT = 10,
  SYSCALL_CLOBBERS = 0,
  FIRST_ARGUMENT = 10,
  SECOND_ARGUMENT = 11,
  SCRATCH = 12,
  PRIVILEGE_SIGNAL = SIGILL,
  BREAKPOINT_ADVANCE = 0,
  DIVISION_TRAPS = 0,
};

#define CONTEXT_GENERAL(context) ((uint64_t*)(context)->uc_mcontext.__gregs)
#define CONTEXT_PC(context) (CONTEXT_GENERAL(context)[0])
#define CONTEXT_FLAGS(context) ((context)->uc_mcontext.__fpregs.__d.__fcsr)
#define CONTEXT_VECTOR(context) ((uint64_t*)(context)->uc_mcontext.__fpregs.__d.__f)

#define FROM_5_TO_30 "5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

// clang-format off
__asm__(
    ".pushsection .text\n .balign 4\n"
    ".macro each_register op, base\n"
    "  .irp n, 1," FROM_5_TO_30 "\n \\op x\\n, 8*\\n(\\base)\n .endr\n"
    "  .irp n, 0,1,2,3,4," FROM_5_TO_30 ",31\n f\\op f\\n, 256+8*\\n(\\base)\n .endr\n"
    ".endm\n"
    ".macro enter_state\n"
    "  addi sp, sp, -512\n each_register sd, sp\n"
    "  lla x31, state_in\n ld t0, 896(x31)\n fsflags t0\n each_register ld, x31\n"
    "  ld x31, 248(x31)\n"
    ".endm\n"
    "with_state_syscall: enter_state\n ecall\n j leave_state\n"
    "with_state_load: enter_state\n state_load_site: ld a2, (a0)\n j leave_state\n"
    "with_state_spin: enter_state\n 1: ld a2, (a0)\n beqz a2, 1b\n"
    "leave_state:\n"
    "  sd x31, (sp)\n lla x31, state_out\n each_register sd, x31\n"
    "  ld t0, (sp)\n sd t0, 248(x31)\n frflags t0\n sd t0, 896(x31)\n"
    "  each_register ld, sp\n addi sp, sp, 512\n ret\n"
    "scramble_registers:\n"
    "  .irp n, 0,1,2,3,4,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31\n fmv.d.x f\\n, zero\n .endr\n"
    "  .irp n, 5,6,7,10,11,12,13,14,15,16,17,28,29,30,31\n li x\\n, 0\n .endr\n"
    "  fsflags zero\n ret\n"
    "run_illegal_instruction: unimp\n"
    "run_privileged_instruction: csrr a0, mstatus\n ret\n"
    "run_breakpoint: ebreak\n ret\n"
    // The auipc is split from its use by a call, and that call links through t0.
    "run_odd_code: 1: auipc t1, %pcrel_hi(2f)\n jal t0, 3f\n ld a1, %pcrel_lo(1b)(t1)\n"
    "  add a0, a0, a1\n ret\n .balign 8\n 2: .quad 40\n 3: li a0, 2\n jr t0\n"
    ".popsection\n");
// clang-format on

// Writes a function that returns `value`, below 2048, and gives its size.
static inline size_t write_function(void* where, int value) {
  const uint32_t code[] = {0x513 | value << 20, 0x8067};  // li a0, value; ret
  memcpy(where, code, sizeof code);
  return sizeof code;
}

static inline uint64_t cycle_counter(void) {
  uint64_t count;
  __asm__ volatile("rdtime %0" : "=r"(count));
  return count;
}

static inline int promises(char extension) { return getauxval(AT_HWCAP) >> (extension - 'a') & 1; }

static inline void check_promised_features(void) {
  for (const char* letter = "imafdc"; *letter; letter++) CHECK(promises(*letter));
  uint64_t value = 0xf0, cell = 7;
  __asm__ volatile("amoadd.d %0, %0, (%1); fence.i" : "+r"(value) : "r"(&cell) : "memory");
  CHECK_EQ(value + cell, 7 + 0xf7);
  if (promises('v')) __asm__ volatile(".4byte 0xc0007057");  // vsetivli zero, 0, e8, m1

  enum { HWPROBE = 258, BASE = 3, EXTENSIONS = 4, FD_AND_C = 3, VECTORS = 4 };
  int64_t pairs[][2] = {{BASE, 0}, {EXTENSIONS, 0}, {1 << 20, 9}};
  if (syscall(HWPROBE, pairs, 3, 0, NULL, 0) != 0) {
    CHECK_EQ(errno, ENOSYS);  // before Linux 6.4
    return;
  }
  CHECK_EQ(pairs[0][1], 1);
  CHECK_EQ(pairs[1][1] & (FD_AND_C | VECTORS), FD_AND_C | (promises('v') ? VECTORS : 0));
  CHECK(pairs[2][0] == -1 && pairs[2][1] == 0);
}
