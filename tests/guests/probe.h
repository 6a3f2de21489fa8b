// Lets a guest touch memory that may fault, and see what the kernel said.
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "check.h"

enum { PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static sigjmp_buf after_fault;
static siginfo_t last_fault;

static inline void on_fault(int number, siginfo_t* info, void* context) {
  last_fault = *info;
  siglongjmp(after_fault, 1);
}

// The signal that `action(argument)` raises, or 0. Its details are in `last_fault`.
static inline int signal_from(void (*action)(void*), void* argument) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  const struct sigaction catching = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  for (int i = 0; i < 5; i++) CHECK_OK(sigaction(faults[i], &catching, NULL));
  last_fault.si_signo = 0;
  if (sigsetjmp(after_fault, 1) == 0) action(argument);
  for (int i = 0; i < 5; i++) signal(faults[i], SIG_DFL);
  return last_fault.si_signo;
}

static inline void reading(void* address) { (void)*(volatile char*)address; }
static inline void writing(void* address) { *(volatile char*)address = 1; }
static inline void calling(void* address) { ((void (*)(void))address)(); }

static inline char* map_pages(size_t count, int protection) {
  return (char*)CHECK_OK(mmap(NULL, count * PAGE, protection, ANONYMOUS, -1, 0));
}

static inline int memory_file(size_t size) {
  const int file = CHECK_OK(memfd_create("pages", 0));
  CHECK_OK(ftruncate(file, size));
  return file;
}
