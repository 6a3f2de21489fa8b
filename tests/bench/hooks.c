// The loop that hooks.py times, bare or under one of the ways to hook a call without a rewriter.
//
//   hooks plain|ptrace|seccomp|trap   prints the nanoseconds of one getppid
//   hooks spawn COUNT COMMAND…        runs a command again and again
//   hooks                             does nothing
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#define RESULT(context) (context)->uc_mcontext.gregs[REG_RAX]
#define SKIP_TRAP(context) (context)->uc_mcontext.gregs[REG_RIP] += 2
#define TRAP "ud2"
#define RESULT_REGISTER "rax"
#elif defined(__aarch64__)
#define RESULT(context) (context)->uc_mcontext.regs[0]
#define SKIP_TRAP(context) (context)->uc_mcontext.pc += 4
#define TRAP "udf 0"
#define RESULT_REGISTER "x0"
#else
#define RESULT(context) (context)->uc_mcontext.__gregs[10]
#define SKIP_TRAP(context) (context)->uc_mcontext.__gregs[0] += 4
#define TRAP ".word 0"
#define RESULT_REGISTER "a0"
#endif

enum { BATCHES = 501, FROM_HANDLER = 0x600d };

static void require(int condition, const char* what) {
  if (condition) return;
  perror(what);
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return ((double)time.tv_sec * 1e9) + (double)time.tv_nsec;
}

static int ascending(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return (difference > 0) - (difference < 0);
}

// Batches are far shorter than a time slice, so their median holds no other process's time.
static void time_calls(pid_t (*call)(void), int batch) {
  const pid_t parent = (pid_t)syscall(SYS_getppid, FROM_HANDLER);
  double times[BATCHES];
  for (int round = 0; round < BATCHES; ++round) {
    const double start = now();
    for (int i = 0; i < batch; ++i) require(call() == parent, "getppid");
    times[round] = (now() - start) / batch;
  }
  qsort(times, BATCHES, sizeof *times, ascending);
  printf("%.2f\n", times[BATCHES / 2]);
}

static void perform(int signal, siginfo_t* information, void* frame) {
  (void)information;
  ucontext_t* context = frame;
  RESULT(context) = syscall(SYS_getppid, FROM_HANDLER);
  if (signal == SIGILL) SKIP_TRAP(context);
}

static void handle(int signal) {
  const struct sigaction action = {.sa_sigaction = perform, .sa_flags = SA_SIGINFO};
  require(sigaction(signal, &action, NULL) == 0, "sigaction");
}

static pid_t by_trap(void) {
  register long result __asm__(RESULT_REGISTER);
  __asm__ volatile(TRAP : "=r"(result));
  return (pid_t)result;
}

static pid_t by_filter(void) { return (pid_t)syscall(SYS_getppid, 0); }

static void install_filter(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FROM_HANDLER, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no_new_privs");
  require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
}

// Returns in the child alone. The least that a tracer does: it reads the call at each stop.
static void be_traced(void) {
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    require(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0, "ptrace");
    return;
  }
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    struct __ptrace_syscall_info call;
    ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
    require(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0, "ptrace");
  }
  exit(status != 0);
}

static void spawn(long count, char** command) {
  while (count-- > 0) {
    pid_t child = 0;
    int status = 0;
    require(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0, command[0]);
    require(waitpid(child, &status, 0) == child && status == 0, command[0]);
  }
}

int main(int argc, char** argv) {
  if (argc < 2) return 0;
  if (strcmp(argv[1], "spawn") == 0) {
    spawn(strtol(argv[2], NULL, 10), argv + 3);
  } else if (strcmp(argv[1], "ptrace") == 0) {
    be_traced();
    time_calls(getppid, 10);
  } else if (strcmp(argv[1], "seccomp") == 0) {
    handle(SIGSYS);
    install_filter();
    time_calls(by_filter, 50);
  } else if (strcmp(argv[1], "trap") == 0) {
    handle(SIGILL);
    time_calls(by_trap, 50);
  } else {
    time_calls(getppid, 1000);
  }
  return 0;
}
