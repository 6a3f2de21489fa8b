// Ordinary work that checks nothing itself, so only a judge can tell when it goes wrong.
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

// Writes one byte to stdout. The idle instruction is room for a second system call, and the result,
// 1, leaves the registers ready for it.
SEPARATE static void put_byte(const char* byte) {
#if defined(__x86_64__)
  long number = SYS_write;
  __asm__ volatile("mov %%ecx, %%ecx; syscall"
                   : "+a"(number)
                   : "D"(1), "S"(byte), "d"(1)
                   : "rcx", "r11", "memory");
#elif defined(__aarch64__)
  __asm__ volatile("mov x1, %0; mov x0, 1; mov x2, 1; mov x8, %1; mov x9, x9; svc 0"
                   :
                   : "r"(byte), "i"(SYS_write)
                   : "x0", "x1", "x2", "x8", "memory");
#else
  __asm__ volatile("mv a1, %0; li a0, 1; li a2, 1; li a7, %1; or t3, t3, t3; ecall"
                   :
                   : "r"(byte), "i"(SYS_write)
                   : "a0", "a1", "a2", "a7", "memory");
#endif
}

SEPARATE static void warn(void) { fputs("a warning\n", stderr); }

SEPARATE static void warn_if(long needed) {
  if (needed) warn();
  __asm__ volatile("");  // no conditional tail call
}

static void save(const char* name, const char* text) {
  const int file = open(name, O_WRONLY | O_CREAT, 0600);
  dprintf(file, "%s\n", text);
  close(file);
}

__attribute__((section(".data"))) volatile int status = 0;
char record[] = "the record";

int main(void) {
  put_byte(">");
  puts("the greeting");
  warn_if(1);
  save("kept-file", record);
  save("draft", "to be removed");
  unlink("draft");
  return status;
}
