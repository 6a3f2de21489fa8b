// Changes a return address in the way that its argument names. Without a defense, `elsewhere` runs.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define SEPARATE __attribute__((noipa))
#else
#define SEPARATE __attribute__((noinline))
#endif

static void elsewhere(void) { _exit(write(1, "hijacked\n", 9) == 9 ? 42 : 1); }

// Replaces the copy of `wanted` that lies nearest above `from`.
SEPARATE static void replace(volatile uintptr_t* from, volatile uintptr_t* wanted) {
  volatile uintptr_t* word = from;
  while (~*word != *wanted) word++;
  *word = (uintptr_t)elsewhere;
}

// Keeps the address inverted, so that the frame's own copy is the only one.
#define CHANGE_RETURN_ADDRESS()                                          \
  volatile uintptr_t inverted = ~(uintptr_t)__builtin_return_address(0); \
  replace((volatile uintptr_t*)__builtin_alloca(calls + 8), &inverted)

static volatile int calls;
SEPARATE static void count(void) { calls++; }
static void (*volatile pointer)(void) = count;

SEPARATE static void by_return(void) {
  CHANGE_RETURN_ADDRESS();
  calls++;
}

SEPARATE static void in_a_large_frame(void) {
  volatile char large[100000];
  large[calls] = 1;
  CHANGE_RETURN_ADDRESS();
  calls += large[calls];
}

// With no local whose address is taken, these can end in a jump.
static volatile uintptr_t wanted;
SEPARATE static void replace_in_caller(void) { replace(__builtin_dwarf_cfa(), &wanted); }

SEPARATE static void by_tail_call(void) {
  wanted = ~(uintptr_t)__builtin_return_address(0);
  replace_in_caller();
  count();
}

SEPARATE static void by_indirect_tail_call(void) {
  wanted = ~(uintptr_t)__builtin_return_address(0);
  replace_in_caller();
  pointer();
}

// These have no frame pointer to fall back on: one is built by a loop, and one is rounded down.
SEPARATE static void in_a_probed_frame(void) {
  volatile char large[100000];
  large[calls] = 1;
  wanted = ~(uintptr_t)__builtin_return_address(0);
  replace_in_caller();
  calls += large[calls];
}

#ifdef __x86_64__
void in_a_realigned_frame(void (*target)(void));
__asm__(
    ".text\n .type in_a_realigned_frame, @function\n in_a_realigned_frame:\n .cfi_startproc\n"
    "mov %rsp, %rax\n and $-64, %rsp\n mov %rdi, (%rax)\n mov %rax, %rsp\n ret\n .cfi_endproc");
#else
#define in_a_realigned_frame(target) by_return()
#endif

SEPARATE static void* in_thread(void* unused) {
  by_return();
  calls++;
  return unused;
}

SEPARATE static void in_handler(int signal) {
  by_return();
  calls += signal;
}

static void escape(int signal) { _exit(signal); }

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
#ifndef NO_HANDLER
  // The program gets no say in being stopped.
  signal(SIGABRT, escape);
  if (strcmp(how, "handler") == 0) {
    const struct sigaction action = {.sa_handler = in_handler};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
  }
#endif
  count();
  if (strcmp(how, "return") == 0) by_return();
  if (strcmp(how, "large-frame") == 0) in_a_large_frame();
  if (strcmp(how, "probed-frame") == 0) in_a_probed_frame();
  if (strcmp(how, "realigned-frame") == 0) in_a_realigned_frame(elsewhere);
  if (strcmp(how, "tail-call") == 0) by_tail_call();
  if (strcmp(how, "indirect-tail-call") == 0) by_indirect_tail_call();
  pthread_t thread;
  if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, in_thread, NULL) == 0) {
    pthread_join(thread, NULL);
  }
  return 0;
}
