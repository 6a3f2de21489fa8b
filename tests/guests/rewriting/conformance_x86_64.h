// The x86_64 side of conformance.c. Registers are numbered as in instructions.
#pragma once

enum {
  GENERAL_WORDS = 16,
  NOT_REGISTERS = 0,
  VECTOR_WORDS = 32,
  RED_ZONE_WORDS = 16,
  FLAG_BITS = 0xcd5,  // with the direction flag
  RESULT = 0,
  NUMBER = 0,
  SYSCALL_CLOBBERS = 1 << 1 | 1 << 11,
};
static const int arguments[] = {7, 6, 2, 10}, jump_registers[] = {1, 11, 0};

// clang-format off
__asm__(
    ".pushsection .text\n" FUNCTION_MACROS
    ".macro load op, r, at\n \\op state_in+\\at(%rip), %\\r\n .endm\n"
    ".macro store op, r, at\n \\op %\\r, state_out+\\at(%rip)\n .endm\n"
    ".macro each_register move\n .set at, 0\n"
    "  .irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
    "    .ifnc \\r, rsp\n \\move mov, \\r, at\n .endif\n .set at, at + 8\n"
    "  .endr\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n \\move movups, xmm\\n, 256+16*\\n\n .endr\n"
    ".endm\n"
    // The red zone is the probe's, so it lies below the return address.
    ".macro driver name\n begin drive_\\name\n"
    "  .irp r, rbx,rbp,r12,r13,r14,r15\n push %\\r\n .endr\n"
    "  mov %rsp, state_in+32(%rip)\n pushq state_in+896(%rip)\n popfq\n"
    "  .irp n, 0,1,2,3,4,5,6,7\n load movups, xmm0, 768+16*\\n\n"
    "    movups %xmm0, 16*\\n-136(%rsp)\n .endr\n"
    "  each_register load\n call probe_\\name\n each_register store\n store mov, rsp, 32\n"
    "  .irp n, 0,1,2,3,4,5,6,7\n movups 16*\\n-136(%rsp), %xmm0\n"
    "    store movups, xmm0, 768+16*\\n\n .endr\n"
    "  pushfq\n popq state_out+896(%rip)\n cld\n"
    "  .irp r, r15,r14,r13,r12,rbp,rbx\n pop %\\r\n .endr\n"
    "  ret\n finish drive_\\name\n"
    ".endm\n"
    // A store, so that the return needs a check. It writes what is there already.
    ".macro expose\n mov %rbx, state_in+24(%rip)\n .endm\n"
    ".macro indirect n, r\n"
    "  begin probe_indirect_\\n\n expose\n jmp *%\\r\n finish probe_indirect_\\n\n"
    ".endm\n"
    DRIVERS
    "begin probe_leaf\n ret\n finish probe_leaf\n"
    "begin probe_return\n expose\n ret\n finish probe_return\n"
    "begin probe_callee\n expose\n ret\n finish probe_callee\n"
    "begin probe_tail\n expose\n jmp probe_callee\n finish probe_tail\n"
    "indirect 0, rcx\n indirect 1, r11\n indirect 2, rax\n"
    "begin probe_table\n expose\n"
    "  lea table(%rip), %rdx\n movslq (%rdx, %rax, 4), %rax\n lea (%rdx, %rax), %rax\n jmp *%rax\n"
    "  .irp n, 0,1,2,3\n .Lcase\\n: mov $100+\\n, %eax\n jmp 1f\n .endr\n"
    "  1: load mov, rdx, 16\n ret\n finish probe_table\n"
    "begin probe_load\n mov constants(%rip), %rax\n expose\n ret\n finish probe_load\n"
    "begin probe_known_syscall\n expose\n mov $39, %eax\n syscall\n expose\n ret\n"
    "  finish probe_known_syscall\n"
    "begin probe_any_syscall\n expose\n syscall\n expose\n ret\n finish probe_any_syscall\n"
    ".section .rodata\n .balign 4\n"
    "table: .irp n, 0,1,2,3\n .long .Lcase\\n - table\n .endr\n .size table, 16\n"
    ".type table, %object\n .popsection\n");
// clang-format on
