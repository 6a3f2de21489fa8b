// A constant that changes between its call site and the kernel. The wrapper keeps it in a register
// that the function it calls saves on the stack, where `constants corrupt` overwrites it.
#include <freestanding.h>
#include <freestanding_syscall.h>

enum { MODE = 0604, OTHER_MODE = 0777 };
#ifdef __x86_64__
#define KEPT "rbx"
#elif defined(__aarch64__)
#define KEPT "x19"
#else
#define KEPT "s1"
#endif

static volatile int corrupts;

__attribute__((noinline)) static void overflow(volatile long* buffer) {
  for (int i = -2; corrupts && i < 8; ++i) {
    if (buffer[i] == MODE) buffer[i] = OTHER_MODE;
  }
}

__attribute__((noinline)) static void log_change(void) {
  volatile long buffer[1] = {0};
  __asm__ volatile("" ::: KEPT);
  overflow(buffer);
}

__attribute__((noinline)) long change_mode(long descriptor, long mode) {
  register long kept __asm__(KEPT) = mode;
  __asm__ volatile("" : "+r"(kept));
  log_change();
  __asm__ volatile("" : "+r"(kept));
  return system_call(SYSCALL_FCHMOD, descriptor, kept, 0);
}

int main(int argc, char** argv) {
  (void)argv;
  corrupts = argc > 1;
  change_mode(-1, MODE);
  write(1, "reached\n", 8);
  return 0;
}
