// The aarch64 side of conformance.c. Word 31 is the stack pointer.
#pragma once

enum {
  GENERAL_WORDS = 32,
  NOT_REGISTERS = 0,
  VECTOR_WORDS = 64,
  RED_ZONE_WORDS = 0,
  FLAG_BITS = 0xf800009f,  // nzcv, and below them fpsr
  RESULT = 0,
  NUMBER = 8,
  SYSCALL_CLOBBERS = 0,
};
static const int arguments[] = {0, 1, 2, 3}, jump_registers[] = {16, 17, 9};

#define FROM_1_TO_30 \
  "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

// clang-format off
__asm__(
    ".pushsection .text\n" FUNCTION_MACROS
    ".macro address r, of\n adrp \\r, \\of\n add \\r, \\r, :lo12:\\of\n .endm\n"
    ".macro each_register op\n"
    "  .irp n, " FROM_1_TO_30 "\n \\op x\\n, [x0, 8*\\n]\n .endr\n"
    "  .irp n, 0," FROM_1_TO_30 ",31\n \\op q\\n, [x0, 256+16*\\n]\n .endr\n"
    ".endm\n"
    ".macro each_saved op\n"
    "  .irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30\n \\op x\\n, [sp, 8*\\n]\n .endr\n"
    "  .irp n, 8,9,10,11,12,13,14,15\n \\op d\\n, [sp, 8*\\n]\n .endr\n"
    ".endm\n"
    ".macro driver name\n begin drive_\\name\n"
    "  sub sp, sp, 256\n each_saved str\n address x0, state_in\n"
    "  adr x1, 1f\n mov x2, sp\n stp x1, x2, [x0, 240]\n"
    "  ldr x1, [x0, 896]\n and x2, x1, 0xf0000000\n msr nzcv, x2\n eor x1, x1, x2\n msr fpsr, x1\n"
    "  each_register ldr\n ldr x0, [x0]\n bl probe_\\name\n"
    "  1: str x0, [sp]\n address x0, state_out\n each_register str\n"
    "  ldr x1, [sp]\n str x1, [x0]\n mov x1, sp\n str x1, [x0, 248]\n"
    "  mrs x1, nzcv\n mrs x2, fpsr\n orr x1, x1, x2\n str x1, [x0, 896]\n"
    "  each_saved ldr\n add sp, sp, 256\n ret\n finish drive_\\name\n"
    ".endm\n"
    // Takes the return address through memory, so that it needs a check.
    ".macro expose\n str x30, [sp, -16]!\n ldr x30, [sp], 16\n .endm\n"
    ".macro indirect n, r\n"
    "  begin probe_indirect_\\n\n expose\n br \\r\n finish probe_indirect_\\n\n"
    ".endm\n"
    DRIVERS
    "begin probe_leaf\n ret\n finish probe_leaf\n"
    "begin probe_return\n expose\n ret\n finish probe_return\n"
    "begin probe_callee\n expose\n ret\n finish probe_callee\n"
    "begin probe_tail\n expose\n b probe_callee\n finish probe_tail\n"
    "indirect 0, x16\n indirect 1, x17\n indirect 2, x9\n"
    "begin probe_table\n str x30, [sp, -16]!\n"
    "  address x1, table\n ldrb w0, [x1, w0, uxtw]\n adr x1, .Lcase0\n add x0, x1, w0, sxtb 2\n"
    "  br x0\n .irp n, 0,1,2,3\n .Lcase\\n: mov x0, 100+\\n\n b 1f\n .endr\n"
    "  1: address x1, state_in\n ldr x1, [x1, 8]\n ldr x30, [sp], 16\n ret\n finish probe_table\n"
    "begin probe_load\n adrp x0, constants\n ldr x0, [x0, :lo12:constants]\n expose\n ret\n"
    "  finish probe_load\n"
    "begin probe_known_syscall\n expose\n mov x8, 172\n svc 0\n ret\n finish probe_known_syscall\n"
    "begin probe_any_syscall\n expose\n svc 0\n ret\n finish probe_any_syscall\n"
    ".section .rodata\n"
    "table: .irp n, 0,1,2,3\n .byte (.Lcase\\n - .Lcase0) / 4\n .endr\n .size table, 4\n"
    ".type table, %object\n .popsection\n");
// clang-format on
