// Work that a randomizing runtime could disturb. The argument chooses which.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

SEPARATE static unsigned churn(unsigned value, int rounds) {
  while (rounds-- > 0) value = value * 1664525 + 1013904223;
  return value;
}

static void observe(void) {
  int timer = -1;
  syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &timer);
  printf("timer %d\n", timer);
  for (int size = 1; size <= 32; ++size) {
    unsigned char bytes[32];
    struct timespec now;
    getrandom(bytes, size, 0);
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%x at %ld\n", churn(bytes[0], 100000), now.tv_nsec);
  }
}

static void ask_often(void) {
  for (int i = 0; i < 90000; ++i) getppid();
}

SEPARATE static void generate_code(void) {
#if defined(__x86_64__)
  const unsigned code = 0xc3;
#elif defined(__aarch64__)
  const unsigned code = 0xd65f03c0;
#else
  const unsigned code = 0x8067;
#endif
  char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, &code, sizeof code);
  __builtin___clear_cache(page, page + sizeof code);
  for (int i = 0; i < 5000; ++i) ((void (*)(void))page)();
}

static void report(int signal) {
  // NOLINTNEXTLINE(bugprone-signal-handler): the program sends every signal itself
  dprintf(1, "signal %d\n", signal);
}

static void use_signals(void) {
  struct sigaction once = {.sa_handler = report, .sa_flags = SA_RESETHAND};
  sigaddset(&once.sa_mask, SIGHUP);
  sigaction(SIGUSR1, &once, NULL);
  sigaction(SIGKILL, &once, NULL);
  signal(SIGSEGV, report);
  signal(SIGURG, report);
  sigset_t all, old;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &old);
  raise(SIGUSR1);
  raise(SIGURG);
  sigprocmask(SIG_SETMASK, &old, NULL);
  raise(SIGSEGV);
}

static void lose_children(void) {
  for (int i = 0; i < 3; ++i) {
    if (fork() == 0) i == 0 ? abort() : (void)(*(volatile int*)8 = 0);
    int status;
    wait(&status);
    printf("%d\n", WTERMSIG(status));
  }
  shmctl(shmget(IPC_PRIVATE, 4096, 0600), IPC_RMID, NULL);
}

static void* work(void* seed) {
  int ends[2];
  unsigned value = (size_t)seed;
  if (pipe(ends) != 0) abort();
  for (int i = 0; i < 12; ++i) {
    value = churn(value, 300000);
    if (write(ends[1], &value, 4) != 4 || read(ends[0], &value, 4) != 4) abort();
  }
  return (void*)(size_t)value;
}

static void use_threads(void) {
  pthread_t threads[3];
  for (size_t i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  for (size_t i = 0; i < 3; ++i) {
    void* result;
    pthread_join(threads[i], &result);
    printf("%p\n", result);
  }
}

SEPARATE static void run_long(void) {
  char text[64];
  for (int i = 0; i < 1500; ++i) {
    snprintf(text, sizeof text, "%g %s", strtod("1.5e3", NULL) * i, "text");
    write(1, text, 1);
    read(0, text, 0);
  }
}

static void alternate(void) {
  for (int i = 0; i < 30000; ++i) {
    write(1, "", 0);
    read(0, NULL, 0);
  }
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  if (strcmp(arguments[1], "observe") == 0) observe();
  if (strcmp(arguments[1], "ask-often") == 0) ask_often();
  if (strcmp(arguments[1], "generate") == 0) generate_code();
  if (strcmp(arguments[1], "signals") == 0) use_signals();
  if (strcmp(arguments[1], "children") == 0) lose_children();
  if (strcmp(arguments[1], "threads") == 0) use_threads();
  if (strcmp(arguments[1], "long") == 0) run_long();
  if (strcmp(arguments[1], "endless-layouts") == 0) alternate();
  return 0;
}
