// The vector state that machine.h leaves out, for each ISA.
//
//   spoil_vectors       overwrites all that a function may, whatever the compiler was told
//   wide_state_survives fills it, makes a call or reads the counter, and compares
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

enum occasion { AT_A_CALL, AT_THE_COUNTER };

static inline void fill_with_pattern(uint8_t* bytes, size_t size) {
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)((i * 37) + (i >> 8) + 1);
}

#define TO_7 "0,1,2,3,4,5,6,7"
#define TO_15 TO_7 ",8,9,10,11,12,13,14,15"
#define FROM_16 "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

#if defined(__x86_64__)
#include <cpuid.h>

static inline unsigned enabled_components(void) {
  static _Atomic unsigned known = ~0U;  // cpuid is slow in a virtual machine
  if (known != ~0U) return known;
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  a = 0;
  if (c & bit_OSXSAVE) __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return known = a & 0xe7;
}

__attribute__((noinline, unused)) static void spoil_vectors(void) {
  const unsigned components = enabled_components();
  __asm__ volatile(".irp n," TO_15 "\n pcmpeqd %xmm\\n, %xmm\\n\n .endr\n fldpi\n fstp %st");
  if (components & 4) {
    __asm__ volatile(".irp n," TO_15 "\n vcmptrueps %ymm\\n, %ymm\\n, %ymm\\n\n .endr");
  }
  if (components & 0x80) {
    __asm__ volatile(".irp n," TO_15 "," FROM_16
                     "\n vpternlogd $255, %zmm\\n, %zmm\\n, %zmm\\n\n .endr\n"
                     ".irp n," TO_7 "\n kxnorw %k\\n, %k\\n, %k\\n\n .endr");
  }
}

// With all of the components in use, and then with only SSE: the others must stay at zero.
static inline int wide_state_survives(enum occasion occasion) {
  static _Alignas(64) uint8_t images[4][2752];  // the caller's, the pattern, before, after
  const unsigned components = enabled_components();
  for (int all = 1; all >= 0; all--) {
    memset(images, 0, sizeof images);
    fill_with_pattern(images[1] + 32, 384);
    fill_with_pattern(images[1] + 576, 2112);
    *(uint16_t*)images[1] = 0x0c7f;  // round to zero, in single precision
    images[1][4] = 0xff;             // a full x87 stack
    *(uint32_t*)(images[1] + 24) = 0xffa0;
    images[1][512] = all ? components : components & 2;
    __asm__ volatile(
        ".macro image op, n\n mov %[components], %%eax\n xor %%edx, %%edx\n test %%eax, %%eax\n"
        "  jz 1f\n \\op 2752*\\n(%[images])\n jmp 2f\n 1: f\\op 2752*\\n(%[images])\n 2:\n .endm\n"
        "image xsave64, 0\n image xrstor64, 1\n image xsave64, 2\n"
        "test %[occasion], %[occasion]\n jnz 3f\n mov %[number], %%eax\n syscall\n jmp 4f\n"
        "3: rdtsc\n 4: image xsave64, 3\n image xrstor64, 0\n .purgem image"
        :
        : [images] "b"(images), [components] "r"(components), [occasion] "r"((int)occasion),
          [number] "i"(SYS_getppid)
        : "rax", "rcx", "rdx", "r11", "memory", "cc");
    // Left out: the x87 unit's last addresses, and the header.
    if (memcmp(images[2], images[3], 5) != 0) return 0;
    if (memcmp(images[2] + 24, images[3] + 24, 392) != 0) return 0;
    if (memcmp(images[2] + 576, images[3] + 576, 2112) != 0) return 0;
  }
  return 1;
}

#elif defined(__aarch64__)

__attribute__((noinline, unused)) static void spoil_vectors(void) {
  __asm__ volatile(".irp n," TO_15 "," FROM_16 "\n movi v\\n\\().16b, 0x5a\n .endr"
                   :
                   :
                   : "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
  if (getauxval(AT_HWCAP) & 1 << 22) {
    __asm__ volatile(".arch_extension sve\n .irp n," TO_15 "\n ptrue p\\n\\().b\n .endr");
  }
}

// Linux clears SVE state at a system call, so only the counter can show its loss.
static inline int wide_state_survives(enum occasion occasion) {
  static _Alignas(16) uint8_t images[2][34 * 256];
  if (occasion == AT_A_CALL || !(getauxval(AT_HWCAP) & 1 << 22)) return 1;
  uint64_t length = 0;
  fill_with_pattern(images[0], sizeof images[0]);
  __asm__ volatile(
      ".arch_extension sve\n .macro image op, at\n"
      "  .irp n," TO_15
      "\n \\op p\\n, [\\at, \\n, mul vl]\n .endr\n addvl x9, \\at, 2\n"
      "  .irp n," TO_15 "," FROM_16
      "\n \\op z\\n, [x9, \\n, mul vl]\n .endr\n .endm\n"
      "image ldr, %1\n mrs x9, cntvct_el0\n image str, %2\n rdvl %0, 1\n .purgem image"
      : "=r"(length)
      : "r"(images[0]), "r"(images[1])
      : "x9", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "memory");
  return memcmp(images[0], images[1], 34 * length) == 0;
}

#elif defined(__riscv)

__attribute__((noinline, unused)) static void spoil_vectors(void) {
  __asm__ volatile(".irp n," TO_7
                   ",10,11,12,13,14,15,16,17,28,29,30,31\n fmv.d.x f\\n, sp\n .endr");
}

// RV64GC has nothing beyond what machine.h covers.
static inline int wide_state_survives(enum occasion occasion) { return 1; }

#endif
