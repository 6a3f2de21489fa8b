// Calls, through a pointer, code whose unwind record shows a frame from its first address on. One
// is a function: LLVM writes such records where they need hold only at calls. The other, taken if
// there is an argument, is a cold part.
#include <stdio.h>

void report(void) { puts("ok"); }

// DW_CFA_def_cfa_offset, spelled out so that the assembler leaves it in this record.
#define DESCRIBED(name, code)                                                         \
  void name(void);                                                                    \
  __asm__(".text; .p2align 4\n" #name ": .cfi_startproc; .cfi_escape 0x0e, 16\n" code \
          "\n"                                                                        \
          ".cfi_endproc\n")

#if defined(__x86_64__)
DESCRIBED(early, "xor %eax, %eax; push %rax; call report; pop %rax; ret");
DESCRIBED(cold, "xor %eax, %eax; call report; ud2");
#elif defined(__aarch64__)
DESCRIBED(early, "mov x0, 0; str x30, [sp, -16]!; bl report; ldr x30, [sp], 16; ret");
DESCRIBED(cold, "mov x0, 0; bl report; brk 0");
#else
DESCRIBED(early,
          "li a0, 0; addi sp, sp, -16; sd ra, 8(sp); call report; ld ra, 8(sp); addi sp, sp, 16;"
          "ret");
DESCRIBED(cold, "li a0, 0; li a1, 0; li a2, 0; li a3, 0; call report; ebreak");
#endif

void (*volatile pointers[])(void) = {early, cold};

int main(int argc, char** argv) {
  (void)argv;
  pointers[argc > 1]();
  return 0;
}
