// How C code inside a program keeps an address out of the program's memory, on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include "freestanding_syscall.h"

// The base of `gs`, unless a stacked defense has that. What it points to starts with its address.
#ifdef REGISTER_IS_TAKEN
enum { HIDES_IN_REGISTER = 0 };
#else
enum { HIDES_IN_REGISTER = 1 };
#endif

static inline void hide_pointer(void* pointer) {
  enum { SYSCALL_ARCH_PRCTL = 158, ARCH_SET_GS = 0x1001 };
  system_call(SYSCALL_ARCH_PRCTL, ARCH_SET_GS, (long)pointer, 0);
}

static inline void* hidden_pointer(void) {
  void* pointer;
  __asm__ volatile("mov %%gs:0, %0" : "=r"(pointer));
  return pointer;
}

static inline void clear_scratch_registers(void) {
  __asm__ volatile(
      ".irp name, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
      "xor %%\\name, %%\\name\n.endr" ::
          : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
}
