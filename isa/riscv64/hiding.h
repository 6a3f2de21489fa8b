// How C code inside a program keeps an address out of the program's memory, on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

// No register will do: the C library uses all of them, or signal frames hold them.
enum { HIDES_IN_REGISTER = 0 };

static inline void hide_pointer(void* pointer) { (void)pointer; }
static inline void* hidden_pointer(void) { return 0; }

static inline void clear_scratch_registers(void) {
  __asm__ volatile(
      ".irp name, a0, a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6\n"
      "li \\name, 0\n.endr" ::
          : "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "t0", "t1", "t2", "t3", "t4", "t5",
            "t6", "memory");
}
