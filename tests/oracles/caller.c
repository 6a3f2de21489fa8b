// Makes system calls in the way that its argument names, and prints "done".
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A function that makes the call whose number it is given. It is data here.
#ifdef __x86_64__
static const uint8_t code[] = {0x48, 0x89, 0xf8, 0x0f, 0x05, 0xc3};
#elif defined(__aarch64__)
static const uint32_t code[] = {0xaa0003e8, 0xd4000001, 0xd65f03c0};
#else
static const uint32_t code[] = {0x00050893, 0x00000073, 0x00008067};
#endif

enum { PAGE = 4096 };

static void run_code(char* writable, char* runnable, long number) {
  memcpy(writable, code, sizeof code);
  __builtin___clear_cache(runnable, runnable + sizeof code);
  for (int i = 0; i < 3; ++i) ((long (*)(long))runnable)(number);
}

// The hook leaves memory alone that is said to be a stack.
static void on_a_stack(void) {
  const int file = memfd_create("stack", 0);
  if (ftruncate(file, PAGE) != 0) abort();
  char* runnable = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_STACK, file, 0);
  run_code(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, file, 0), runnable, SYS_sched_yield);
}

static void generated(void) {
  const int everything = PROT_READ | PROT_WRITE | PROT_EXEC;
  char* page = mmap(NULL, PAGE, everything, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  run_code(page, page, SYS_getppid);
}

static void on_signal(int number) { (void)!write(1, "signal\n", number ? 7 : 0); }

static void* in_thread(void* unused) {
  getuid();
  return unused;
}

static void execute(char** command) {
  const pid_t child = fork();
  if (child == 0) _exit(command[0] != NULL ? execv(command[0], command) : 0);
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) abort();
}

// In musl, this action's call is a case of a switch, three instructions long.
static void spawn(char** command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclose(&actions, 0);
  pid_t child = 0;
  if (posix_spawn(&child, command[0], &actions, NULL, command, environ) != 0) abort();
  waitpid(child, NULL, 0);
}

static void varied(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, NULL);
  pthread_join(thread, NULL);
  execute((char*[]){NULL});
  generated();
}

__attribute__((noinline)) void ask_unheeded(void) {
  syscall(SYS_getpid);
  __asm__ volatile("");
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "stack") == 0) on_a_stack();
  if (strcmp(mode, "varied") == 0) varied();
  if (strcmp(mode, "execute") == 0) execute(argv + 2);
  if (strcmp(mode, "spawn") == 0) spawn(argv + 2);
  if (strcmp(mode, "many") == 0) {
    for (int i = 0; i < 260000; ++i) getppid();
    on_a_stack();
  }
  ask_unheeded();
  close(open("/dev/null", O_RDONLY));
  printf("done as %d\n", (int)getgid());
  return 0;
}
