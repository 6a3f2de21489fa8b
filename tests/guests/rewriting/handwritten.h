// The assembly behind control_flow.c. None of it has unwind records.
#pragma once

long count_from(long skipped);  // jumps over so many of four increments
long read_own_literal(void);
long crowded_calls(int (*function)(int));  // gives function(0)
long sum_across_call(void);
const char* return_site(void);
long load_or_seven(const long* pointer);
extern const char the_return_site[], the_fault[], after_the_fault[];
extern const unsigned char data_in_text[16], same_data[16];

#define GLOBAL(name) ".globl " #name "\n.hidden " #name "\n" #name ":\n"
#define FUNCTION(name) ".p2align 2\n.type " #name ", %function\n" GLOBAL(name)

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#define LIKE_CODE "mov $60, %eax; syscall; ret; mov $42, %eax; nop; nop; ret\n"
#define COUNT_FROM                                                             \
  "xor %eax, %eax; lea 1f(%rip), %rcx; lea (%rcx, %rdi, 2), %rcx; jmp *%rcx\n" \
  "1: inc %eax; inc %eax; inc %eax; inc %eax; ret\n"
#define READ_OWN_LITERAL "mov 1f(%rip), %rax; jmp 2f; 1: .quad 0x1122334455667788; 2: ret\n"
#define CROWDED_CALLS                                                     \
  "call 1f; push %rdi; call 2f; xor %edi, %edi; call 3f; pop %rcx; ret\n" \
  "1: ret; 2: push %rax; call 1b; pop %rax; ret; 3: call *8(%rsp); ret\n"
#define SUM_ACROSS_CALL                                                           \
  "mov $1, %r11d; mov $2, %ecx; mov $3, %r10d; call 1f; lea (%r11, %rcx), %rax\n" \
  "adc %r10, %rax; add $3, %rax; ret; 1: push %rax; pop %rax; stc; ret\n"
#define RETURN_SITE "call 1f\n" GLOBAL(the_return_site) "ret; 1: mov (%rsp), %rax; ret\n"
#define LOAD_OR_SEVEN                                             \
  "mov $3, %eax\n" GLOBAL(the_fault) "mov (%rdi), %rax\n" GLOBAL( \
      after_the_fault) "add $4, %rax; ret\n"

#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#define LIKE_CODE "mov x8, 93; svc 0; mov x0, 42; ret\n"
#define COUNT_FROM                                        \
  "adr x1, 1f; add x1, x1, x0, lsl 2; mov x0, 0; br x1\n" \
  "1: add x0, x0, 1; add x0, x0, 1; add x0, x0, 1; add x0, x0, 1; ret\n"
#define READ_OWN_LITERAL                                                                        \
  "ldr d0, 1f; ldr x0, 1f; b 2f; 1: .quad 0x1122334455667788; 2: fmov x1, d0; and x0, x0, x1; " \
  "ret\n"
#define CROWDED_CALLS                                                                  \
  "mov x9, x30; bl 1f; mov x30, x9; stp x29, x30, [sp, -16]!; mov x1, x0; mov x0, 0\n" \
  "bl 1f; blr x1; ldp x29, x30, [sp], 16; 1: ret\n"
#define SUM_ACROSS_CALL                                                               \
  "str x30, [sp, -16]!; mov x16, 1; mov x17, 2; mov x9, 3; bl 1f; adc x0, x16, x17\n" \
  "add x0, x0, x9; add x0, x0, 3; ldr x30, [sp], 16; ret\n"                           \
  "1: str x30, [sp, -16]!; cmp x9, x9; ldr x30, [sp], 16; ret\n"
#define RETURN_SITE                      \
  "str x30, [sp, -16]!; bl 1f\n" GLOBAL( \
      the_return_site) "ldr x30, [sp], 16; ret; 1: mov x0, x30; ret\n"
#define LOAD_OR_SEVEN \
  "mov x1, 3\n" GLOBAL(the_fault) "ldr x1, [x0]\n" GLOBAL(after_the_fault) "add x0, x1, 4; ret\n"

#else
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.__gregs[0]
#define LIKE_CODE ".4byte 0x05d00893, 0x00000073, 0x02a00513, 0x00008067\n"
#define COUNT_FROM                                                \
  "lla a1, 1f; slli a0, a0, 1; add a1, a1, a0; li a0, 0; jr a1\n" \
  "1: c.addi a0, 1; c.addi a0, 1; c.addi a0, 1; c.addi a0, 1; ret\n"
#define READ_OWN_LITERAL                                                        \
  "3: auipc a1, %pcrel_hi(1f); j 2f; .p2align 3; 1: .quad 0x1122334455667788\n" \
  "2: ld a0, %pcrel_lo(3b)(a1); ret\n"
#define CROWDED_CALLS                                        \
  "jal t0, 2f; mv a1, a0; jal 1f; li a0, 0; jalr a1; j 3f\n" \
  "1: ret; 2: addi sp, sp, -16; sd ra, 8(sp); jr t0; 3: ld ra, 8(sp); addi sp, sp, 16; ret\n"
#define SUM_ACROSS_CALL                                                                    \
  "addi sp, sp, -16; sd ra, 8(sp); li t1, 1; li t2, 2; li t6, 3; jal 1f; add a0, t1, t2\n" \
  "add a0, a0, t6; addi a0, a0, 4; ld ra, 8(sp); addi sp, sp, 16; ret\n"                   \
  "1: addi sp, sp, -16; sd ra, 8(sp); ld ra, 8(sp); addi sp, sp, 16; ret\n"
#define RETURN_SITE                                  \
  "addi sp, sp, -16; sd ra, 8(sp); jal 1f\n" GLOBAL( \
      the_return_site) "ld ra, 8(sp); addi sp, sp, 16; ret; 1: mv a0, ra; ret\n"
#define LOAD_OR_SEVEN \
  "li a1, 3\n" GLOBAL(the_fault) "ld a1, 0(a0)\n" GLOBAL(after_the_fault) "addi a0, a1, 4; ret\n"
#endif

// clang-format off
__asm__(".pushsection .text\n"
        FUNCTION(count_from) COUNT_FROM
        FUNCTION(read_own_literal) READ_OWN_LITERAL
        ".p2align 2\n" GLOBAL(data_in_text) LIKE_CODE
        FUNCTION(crowded_calls) CROWDED_CALLS
        FUNCTION(sum_across_call) SUM_ACROSS_CALL
        FUNCTION(return_site) RETURN_SITE
        FUNCTION(load_or_seven) LOAD_OR_SEVEN
        ".section .rodata\n.p2align 2\n" GLOBAL(same_data) LIKE_CODE
        ".popsection\n");
// clang-format on
