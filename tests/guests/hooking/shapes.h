// System calls with all kinds of neighbors, in assembly without unwind records. Unless it says
// otherwise, each function asks with its first argument.
#pragma once

#include <stdint.h>

#define EACH_SHAPE(DO) \
  DO(ask_plainly) DO(ask_then_test) DO(ask_then_return) DO(ask_hemmed_in) DO(ask_beside_address)

#define DECLARE(name) long name(long);
EACH_SHAPE(DECLARE)
long ask_twice(long);  // two sites in a row: the first answer is the second's number or argument
// Jumps by arithmetic to the site or, if `skips`, past it; the result is then the argument.
long ask_by_computed_jump(long value, long skips);
long ask_then_load(long value, const long* pointer);
long with_call_in_operand(void);
extern const uint8_t the_load[], the_site[];
extern const uint8_t table_in_text[24], template_in_text[24], same_table[24], same_template[24];

#define GLOBAL(name) ".globl " #name "\n" #name ":\n"
#define FUNCTION(name, code) \
  ".p2align 4\n.type " #name ", %function\n" GLOBAL(name) code "\n.size " #name ", .-" #name "\n"
#define DATA(name, bytes) ".p2align 4\n" GLOBAL(name) bytes "\n.fill 24 - (. - " #name "), 1, 0\n"

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#define PLAINLY "mov $999, %eax; syscall; ret"
#define THEN_TEST "mov $999, %ecx; jmp 1f; 1: mov %ecx, %eax; syscall; cmp $-4096, %rax; ret"
#define THEN_RETURN "mov $999, %ecx; jmp 1f; 1: mov %ecx, %eax; syscall; ret"
#define HEMMED_IN "mov $999, %eax; jmp 1f; 1:" GLOBAL(the_site) "syscall; 2: jrcxz 2b; ret"
#define BESIDE_ADDRESS "mov 1f(%rip), %eax; syscall; ret; 1: .long 999"
#define TWICE "mov $998, %edi; mov $999, %eax; syscall; syscall; ret"
#define COMPUTED                                                                      \
  "lea 1f(%rip), %rcx; lea 4(%rcx, %rsi, 2), %rcx; mov $999, %eax; test %rsi, %rsi\n" \
  "cmovnz %rdi, %rax; js 1f; jmp *%rcx; 1: mov %eax, %eax; mov %eax, %eax; syscall\n" \
  "cmp $-4096, %rax; ret"
#define THEN_LOAD \
  "mov $999, %ecx; jmp 1f; 1: mov %ecx, %eax; syscall\n" GLOBAL(the_load) "add (%rsi), %rax; ret"
#define IN_OPERAND "mov $0x050f050f, %eax; ret"
#define TABLE ".byte 0xb8, 1, 0, 0, 0, 0x0f, 0x05, 0x0f, 0x05, 0x0f, 0x31, 0xc3"
#define STARTS_PLAINLY "push %rbp; mov %rsp, %rbp; lea 1(%rdi), %rax; pop %rbp; ret"
#define STARTS_WITH_BRANCH "test %edi, %edi; jz 1f; lea 1(%rdi), %rax; ret; 1: mov $1, %eax; ret"
#define STARTS_WITH_ADDRESS "mov 1f(%rip), %rax; add %rdi, %rax; ret; 1: .quad 1"
#define STARTS_WITH_LOOP "xor %eax, %eax; 1: inc %eax; cmp %edi, %eax; jle 1b; ret"
#define STARTS_WITH_JUMP "jmp 1f; 2: ret; 1: lea 1(%rdi), %rax; jmp 2b"
// Generated code. The last stores its first argument through its second before it asks.
#define ASKING_CODE {0xb8, 0xe7, 0x03, 0, 0, 0x0f, 0x05, 0xc3}
#define QUIET_CODE {0x48, 0x89, 0xf8, 0x90, 0x90, 0x90, 0x90, 0xc3}
#define STORING_CODE {0x48, 0x89, 0x3e, 0xb8, 0xe7, 0x03, 0, 0, 0x0f, 0x05, 0xc3}
#define ILLEGAL_BYTE "6"
enum { OPERAND = 0x050f050f, SITE_IN_CODE = 5 };
static inline uint64_t read_the_counter(void) { return __builtin_ia32_rdtsc(); }

#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#define PLAINLY "mov x8, 999; svc 0; ret"
#define THEN_TEST "mov x9, 999; b 1f; 1: mov x8, x9; svc 0; cmn x0, 4095; ret"
#define THEN_RETURN "mov x8, 999; mov x16, x30; svc 1; ret x16"
#define HEMMED_IN "mov x8, 999; b 1f; 1:" GLOBAL(the_site) "svc 0; 2: cbz x8, 2b; ret"
#define BESIDE_ADDRESS "ldr w8, 1f; svc 0; ret; 1: .long 999"
#define TWICE "mov x0, 997; mov x8, 999; svc 0; svc 0; ret"
#define COMPUTED \
  "adr x2, 1f; add x2, x2, x1, lsl 2; mov x8, 999; tbnz x1, 63, 1f; br x2; 1: svc 0; ret"
#define THEN_LOAD "mov x8, 999; svc 0\n" GLOBAL(the_load) "ldr x1, [x1]; add x0, x0, x1; ret"
#define IN_OPERAND "ldr w0, 1f; ret; 1: .long 0xd4000001"
#define TABLE ".long 0xd2800028, 0xd4000001, 0xd4000001, 0xd53be040, 0xd65f03c0"
#define STARTS_PLAINLY "hint 25; add x0, x0, 1; hint 29; ret"
#define STARTS_WITH_BRANCH "cbz x0, 1f; add x0, x0, 1; ret; 1: mov x0, 1; ret"
#define STARTS_WITH_ADDRESS "ldr x1, 1f; add x0, x0, x1; ret; 1: .quad 1"
#define STARTS_WITH_LOOP "mov x1, 0; 1: add x1, x1, 1; cmp x1, x0; b.le 1b; mov x0, x1; ret"
#define STARTS_WITH_JUMP "b 1f; 2: ret; 1: add x0, x0, 1; b 2b"
#define ASKING_CODE {0xe8, 0x7c, 0x80, 0xd2, 1, 0, 0, 0xd4, 0xc0, 0x03, 0x5f, 0xd6}
#define QUIET_CODE {0x1f, 0x20, 0x03, 0xd5, 0x1f, 0x20, 0x03, 0xd5, 0xc0, 0x03, 0x5f, 0xd6}
#define STORING_CODE \
  {0x20, 0, 0, 0xf9, 0xe8, 0x7c, 0x80, 0xd2, 1, 0, 0, 0xd4, 0xc0, 0x03, 0x5f, 0xd6}
#define ILLEGAL_BYTE "0"
enum { OPERAND = 0xd4000001, SITE_IN_CODE = 4 };
static inline uint64_t read_the_counter(void) {
  uint64_t value;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
  return value;
}

#else
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.__gregs[0]
#define PLAINLY "li a7, 999; ecall; ret"
#define THEN_TEST "li t0, 999; j 1f; 1: mv a1, a0; mv a2, a0; mv a7, t0; ecall; lui a5, 1; ret"
#define THEN_RETURN "li a7, 999; ecall; add a0, a0, zero; ret"
#define HEMMED_IN "li a7, 999; j 1f; 1:" GLOBAL(the_site) "ecall; 2: beqz a7, 2b; ret"
#define BESIDE_ADDRESS "lw a7, 1f; ecall; ret; .p2align 2; 1: .long 999"
#define TWICE "li a0, 997; li a7, 999; ecall; ecall; ret"
#define COMPUTED \
  "lla a2, 1f; slli a3, a1, 2; add a2, a2, a3; li a7, 999; bltz a1, 1f; jr a2; 1: ecall; ret"
#define THEN_LOAD "li a7, 999; ecall\n" GLOBAL(the_load) "ld a1, 0(a1); add a0, a0, a1; ret"
#define IN_OPERAND "lw a0, 1f; ret; .p2align 2; 1: .long 0x73"
#define TABLE ".long 0x00100893, 0x73, 0x73, 0xc0102573, 0x00008067"
#define STARTS_PLAINLY "addi sp, sp, -16; addi a0, a0, 1; addi sp, sp, 16; ret"
#define STARTS_WITH_BRANCH "beqz a0, 1f; addi a0, a0, 1; ret; 1: li a0, 1; ret"
#define STARTS_WITH_ADDRESS "ld a1, 1f; add a0, a0, a1; ret; .p2align 3; 1: .quad 1"
#define STARTS_WITH_LOOP "li a1, 0; 1: addi a1, a1, 1; ble a1, a0, 1b; mv a0, a1; ret"
#define STARTS_WITH_JUMP "j 1f; 2: ret; 1: addi a0, a0, 1; j 2b"
#define ASKING_CODE {0x93, 0x08, 0x70, 0x3e, 0x73, 0, 0, 0, 0x67, 0x80, 0, 0}
#define QUIET_CODE {0x13, 0, 0, 0, 0x13, 0, 0, 0, 0x67, 0x80, 0, 0}
#define STORING_CODE {0x88, 0xe1, 0x93, 0x08, 0x70, 0x3e, 0x73, 0, 0, 0, 0x67, 0x80, 0, 0}
#define ILLEGAL_BYTE "0"
enum { OPERAND = 0x73, SITE_IN_CODE = 4 };
static inline uint64_t read_the_counter(void) {
  uint64_t value;
  __asm__ volatile("rdtime %0" : "=r"(value));
  return value;
}
#endif

// -DFAR=N puts so many bytes of other code on either side.
#ifndef FAR
#define FAR 0
#endif
#define TEXT_OF(value) #value
#define GAP(size) ".fill " TEXT_OF(size) ", 1, 0\n"

#ifndef SHAPES_ARE_ELSEWHERE
__asm__(".pushsection .text\n" GAP(FAR)                     //
        FUNCTION(ask_plainly, PLAINLY)                      //
        DATA(table_in_text, TABLE)                          //
        FUNCTION(ask_then_test, THEN_TEST)                  //
        FUNCTION(ask_then_return, THEN_RETURN)              //
        FUNCTION(ask_hemmed_in, HEMMED_IN)                  //
        FUNCTION(ask_beside_address, BESIDE_ADDRESS)        //
        FUNCTION(ask_twice, TWICE)                          //
        DATA(template_in_text, PLAINLY)                     //
        FUNCTION(ask_by_computed_jump, COMPUTED)            //
        FUNCTION(ask_then_load, THEN_LOAD)                  //
        FUNCTION(with_call_in_operand, IN_OPERAND)          //
        FUNCTION(starts_plainly, STARTS_PLAINLY)            //
        FUNCTION(starts_with_branch, STARTS_WITH_BRANCH)    //
        FUNCTION(starts_with_address, STARTS_WITH_ADDRESS)  //
        FUNCTION(starts_with_loop, STARTS_WITH_LOOP)        //
        FUNCTION(starts_with_jump, STARTS_WITH_JUMP)        //
        GAP(FAR) ".section .rodata\n" DATA(same_table, TABLE)
            DATA(same_template, PLAINLY) ".popsection\n");
#endif
