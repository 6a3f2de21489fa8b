// The riscv64 side of conformance.c. Its flags are those of floating point.
#pragma once

enum {
  GENERAL_WORDS = 32,
  NOT_REGISTERS = 1,  // zero
  VECTOR_WORDS = 32,
  RED_ZONE_WORDS = 0,
  FLAG_BITS = 0x1f,
  RESULT = 10,
  NUMBER = 17,
  SYSCALL_CLOBBERS = 0,
};
static const int arguments[] = {10, 11, 12, 13}, jump_registers[] = {6, 7, 15};

#define FROM_5_TO_30 "5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

// Without compression every probe has room for the longest far jump.
// clang-format off
__asm__(
    ".pushsection .text\n .option push\n .option norelax\n .option norvc\n" FUNCTION_MACROS
    ".macro each_register op, base\n"
    "  .irp n, 1," FROM_5_TO_30 "\n \\op x\\n, 8*\\n(\\base)\n .endr\n"
    "  .irp n, 0,1,2,3,4," FROM_5_TO_30 ",31\n f\\op f\\n, 256+8*\\n(\\base)\n .endr\n"
    ".endm\n"
    ".macro store_fixed\n .irp n, 2,3,4\n sd x\\n, 8*\\n(x31)\n .endr\n .endm\n"
    ".macro driver name\n begin drive_\\name\n"
    "  addi sp, sp, -512\n each_register sd, sp\n lla x31, state_in\n store_fixed\n"
    "  lla t0, 1f\n sd t0, 8(x31)\n ld t0, 896(x31)\n fsflags t0\n"
    "  each_register ld, x31\n ld x31, 248(x31)\n jal probe_\\name\n"
    "  1: sd x31, (sp)\n lla x31, state_out\n each_register sd, x31\n store_fixed\n"
    "  ld t0, (sp)\n sd t0, 248(x31)\n frflags t0\n sd t0, 896(x31)\n"
    "  each_register ld, sp\n addi sp, sp, 512\n ret\n finish drive_\\name\n"
    ".endm\n"
    // Takes the return address through memory, so that it needs a check.
    ".macro open_frame\n addi sp, sp, -32\n sd ra, 24(sp)\n .endm\n"
    ".macro close_frame\n ld ra, 24(sp)\n addi sp, sp, 32\n .endm\n"
    ".macro expose\n open_frame\n close_frame\n .endm\n"
    ".macro indirect n, r\n"
    "  begin probe_indirect_\\n\n expose\n jr \\r\n finish probe_indirect_\\n\n"
    ".endm\n"
    DRIVERS
    "begin probe_leaf\n mv a0, a0\n mv a1, a1\n ret\n finish probe_leaf\n"
    "begin probe_return\n expose\n ret\n finish probe_return\n"
    "begin probe_callee\n expose\n ret\n finish probe_callee\n"
    "begin probe_tail\n expose\n j probe_callee\n finish probe_tail\n"
    "indirect 0, t1\n indirect 1, t2\n indirect 2, a5\n"
    "begin probe_table\n open_frame\n"
    "  lla a1, table\n slli a0, a0, 2\n add a0, a0, a1\n lw a0, (a0)\n add a0, a0, a1\n jr a0\n"
    "  .irp n, 0,1,2,3\n .Lcase\\n: li a0, 100+\\n\n j 1f\n .endr\n"
    "  1: ld a1, state_in+88\n close_frame\n ret\n finish probe_table\n"
    "begin probe_load\n ld a0, constants\n expose\n ret\n finish probe_load\n"
    "begin probe_known_syscall\n expose\n li a7, 172\n ecall\n mv a0, a0\n mv a1, a1\n ret\n"
    "  finish probe_known_syscall\n"
    "begin probe_any_syscall\n expose\n ecall\n mv a0, a0\n mv a1, a1\n ret\n"
    "  finish probe_any_syscall\n"
    ".section .rodata\n .balign 4\n"
    "table: .irp n, 0,1,2,3\n .long .Lcase\\n - table\n .endr\n .size table, 16\n"
    ".type table, %object\n .option pop\n .popsection\n");
// clang-format on
