// How C code inside a program keeps an address out of the program's memory, on aarch64.
// SPDX-License-Identifier: MIT
#pragma once

// No register will do: the C library uses all of them, or signal frames hold them.
enum { HIDES_IN_REGISTER = 0 };

static inline void hide_pointer(void* pointer) { (void)pointer; }
static inline void* hidden_pointer(void) { return 0; }

static inline void clear_scratch_registers(void) {
  __asm__ volatile(
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18\n"
      "mov x\\n, xzr\n.endr" ::
          : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
            "x14", "x15", "x16", "x17", "x18", "memory");
}
