// A program whose twin, one byte away, behaves as if a defense's runtime had been added to it. The
// runtime makes its calls from anonymous memory. The first argument names what it does.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef long Gate(long first, long second, long third, long fourth, long number);
Gate gate;
__asm__(
    ".text; .balign 4; gate:\n"
#if defined(__x86_64__)
    "mov %rcx, %r10; mov %r8, %rax; syscall; ret"
#elif defined(__aarch64__)
    "mov x8, x4; svc 0; ret"
#else
    "mv a7, a4; ecall; ret"
#endif
);

static const volatile char side[] = "SIDE=0";
static const char* mode;
static int is_twin;
static Gate* added = gate;
static int sink;
static int jobs;
static volatile int ticks;

static int is(const char* name) { return strcmp(mode, name) == 0; }
static int twin(const char* name) { return is_twin && is(name); }

static void on_runtime_signal(int signal) {
  (void)signal;
  const long file = added((long)"layout", 0, 0, 0, SYS_memfd_create);
  added(file, (long)"code", 4, 0, SYS_write);
  added(file, 0, 0, 0, SYS_close);
}

static void take_signal(int signal) {
  // The C library knows the kernel's layout, which is all that is taken from it here.
  long action[4] = {(long)on_runtime_signal, SA_RESTART};
#if defined(__x86_64__)
  extern void restorer(void);
  __asm__(".pushsection .text.restorer, \"ax\"; restorer: mov $15, %eax; syscall; .popsection");
  action[1] |= 0x04000000;
  action[2] = (long)restorer;
#endif
  added(signal, (long)action, 0, 8, SYS_rt_sigaction);
}

static void start_busy_runtime(void) {
  const long kept = added((long)"kept", 0, 0, 0, SYS_memfd_create);
  added(kept, 4096, 0, 0, SYS_ftruncate);
  take_signal(SIGRTMAX);
  const long all = -1;
  long before = 0;
  added(SIG_SETMASK, (long)&all, (long)&before, 8, SYS_rt_sigprocmask);
  added(SIG_SETMASK, (long)&before, 0, 8, SYS_rt_sigprocmask);
  added(added(0, 0, 0, 0, SYS_getpid), added(0, 0, 0, 0, SYS_gettid), SIGRTMAX, 0, SYS_tgkill);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX};
  const struct itimerspec period = {{0, 100000}, {0, 100000}};
  int timer = 0;
  added(CLOCK_MONOTONIC, (long)&event, (long)&timer, 0, SYS_timer_create);
  added(timer, 0, (long)&period, 0, SYS_timer_settime);
}

static void start_runtime(void) {
  char* copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
  memcpy(copy, (const void*)gate, 16);
  __builtin___clear_cache(copy, copy + 16);
  added = (Gate*)copy;
  if (is("busy") || is("sources")) start_busy_runtime();
  long scratch[2];
  if (is("sources")) {
    added((long)scratch, 8, 0, 0, SYS_getrandom);
    added(CLOCK_REALTIME, (long)scratch, 0, 0, SYS_clock_gettime);
  }
  if (is("stray-write")) added(sink, (long)"x", 1, 0, SYS_write);
  if (is("stray-file")) {
    added(AT_FDCWD, (long)"stray", O_WRONLY | O_CREAT, 0600, SYS_openat);
    added(AT_FDCWD, (long)"stray", 0, 0, SYS_unlinkat);
  }
  if (is("stray-signal")) added(getpid(), SIGWINCH, 0, 0, SYS_kill);
  if (is("stray-close")) added(0, 0, 0, 0, SYS_close);
  if (is("stray-ignore")) added(SIGPIPE, (long)(long[4]){1}, 0, 8, SYS_rt_sigaction);
  if (is("needs-a-call")) added(0, 0, 0, 0, SYS_bpf);
}

static void spin(int rounds) {
  for (volatile int i = 0; i < rounds; i++) {
  }
}

// Which thread does which job is up to the scheduler.
static void* work(void* unused) {
  for (int job = 0; (job = __atomic_fetch_add(&jobs, 1, __ATOMIC_RELAXED)) < 40;) {
    spin(is_twin ? 9000 : 3000);
    const int told = twin("threads-wrong") && job == 17 ? 99 : job;
    write(sink, &told, sizeof told);
  }
  return unused;
}

static void use_threads(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void on_tick(int signal) {
  (void)signal;
  ticks += (int)write(sink, "tick", 4);
}

static void use_timer(void) {
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  spin(is_twin ? 900000 : 300000);
}

// The program's own calls, which the twin's runtime makes on its behalf.
static void make_calls(void) {
  const long file = added((long)"mine", 0, 0, 0, SYS_memfd_create);
  added(file, (long)(twin("behalf-changed") ? "b" : "a"), 1, 0, SYS_write);
  if (twin("behalf-doubled")) added(file, (long)"a", 1, 0, SYS_write);
  if (!twin("behalf-dropped")) added(0, 0, 0, 0, SYS_getppid);
  struct timespec time = {0, 1000000};
  while (added((long)&time, (long)&time, 0, 0, SYS_nanosleep) == -EINTR) {
  }
  getpid();
}

static void use_child(void) {
  if (fork() == 0) _exit(write(sink, twin("child-wrong") ? "b" : "a", 1) != 1);
  wait(NULL);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  mode = argv[1];
  is_twin = side[5] == '1';
  sink = open("/dev/null", O_WRONLY);
  if (is_twin) start_runtime();
  make_calls();
  if (is("threads") || is("threads-wrong")) use_threads();
  if (is("child") || is("child-wrong")) use_child();
  if (is("timer")) use_timer();
  if (is("pointer")) write(sink, &(long){(long)mmap(NULL, 1, 0, MAP_PRIVATE | MAP_ANON, -1, 0)}, 8);
  if (is("mapping")) printf("%p\n", mmap(NULL, 1, 0, MAP_PRIVATE | MAP_ANON, -1, 0));
  if (is("sources")) {
    long number = 0;
    struct timespec now;
    spin(300000);
    getrandom(&number, sizeof number, 0);
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%ld %ld\n", number, now.tv_nsec);
  }
  for (int i = 0; is("many") && i < 260000; i++) getppid();
  return 0;
}
