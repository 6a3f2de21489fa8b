// What a program must find under BASTION's monitor: all as usual, until it makes a stray call.
#include "check.h"
// check.h comes first.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// It gets the process's id. Entered past its first instruction, it makes the call whose number is
// its fourth argument, as hijacked code would.
long get_id(void);
#if defined(__x86_64__)
enum { FIRST_INSTRUCTION = 5 };
#define BODY "mov $39, %ecx; mov %ecx, %eax; syscall; ret"
#elif defined(__aarch64__)
enum { FIRST_INSTRUCTION = 4 };
#define BODY "mov x3, 172; mov x8, x3; svc 0; ret"
#else
enum { FIRST_INSTRUCTION = 4 };
#define BODY "li a3, 172; mv a7, a3; ecall; ret"
#endif
__asm__(".text; .type get_id, @function; get_id: .cfi_startproc;" BODY
        "; .cfi_endproc; .size get_id, . - get_id");

static const char* self;

static void change_mode_by_stealth(void) {
  static volatile uintptr_t offset = FIRST_INSTRUCTION;
  ((long (*)(long, const char*, long, long))((uintptr_t)get_id + offset))(AT_FDCWD, "mark", 0777,
                                                                          SYS_fchmodat);
}

static void* in_thread(void* body) {
  ((void (*)(void))body)();
  return NULL;
}

static void run_in_thread(void (*body)(void)) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, in_thread, (void*)body), 0);
  CHECK_EQ(pthread_join(thread, NULL), 0);
}

static int tracer(void) {
  char text[4096] = {0};
  const int file = (int)CHECK_OK(open("/proc/self/status", O_RDONLY));
  CHECK_OK(read(file, text, sizeof text - 1));
  close(file);
  return (int)strtol(strstr(text, "TracerPid:") + strlen("TracerPid:"), NULL, 10);
}

static void execute(const char* program, const char* first, const char* second) {
  CHECK_OK(execl(program, program, first, second, (char*)NULL));
}

CASE(is_traced_by_no_child_of_its_own) {
  CHECK_EQ(get_id(), getpid());
  CHECK(tracer() != 0 && tracer() != getppid());
  CHECK_FAILS(waitpid(-1, NULL, WNOHANG | __WALL), ECHILD);
}

CASE(starts_with_nothing_added) {
  for (int descriptor = 3; descriptor < 16; ++descriptor) {
    CHECK_FAILS(fcntl(descriptor, F_GETFD), EBADF);
  }
  sigset_t set;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigisemptyset(&set));
}

static void stop_and_wait(void) {
  raise(SIGSTOP);
  for (;;) pause();
}

CASE(job_control) {
  const pid_t child = start_child(stop_and_wait);
  int status = 0;
  CHECK(waitpid(child, &status, WUNTRACED) == child && WSTOPSIG(status) == SIGSTOP);
  CHECK_OK(kill(child, SIGTERM));
  usleep(30000);
  CHECK_EQ(waitpid(child, &status, WNOHANG), 0);
  CHECK_OK(kill(child, SIGCONT));
  CHECK_EQ(ending_of(child), -SIGTERM);
}

static void nap(void) { usleep(10000); }

CASE(an_ignored_signal_interrupts_nothing) {
  const int poller = (int)CHECK_OK(epoll_create1(0));
  const pid_t child = start_child(nap);
  struct epoll_event event;
  CHECK_EQ(epoll_wait(poller, &event, 1, 100), 0);
  CHECK_EQ(ending_of(child), 0);
  close(poller);
}

static void do_nothing(void) {}
static void* fork_forever(void* unused) {
  while (ending_of(start_child(do_nothing)) == 0) run_in_thread(do_nothing);
  return unused;
}

static void exit_amid_forks(void) {
  pthread_t thread;
  for (int i = 0; i < 4; ++i) CHECK_EQ(pthread_create(&thread, NULL, fork_forever, NULL), 0);
  usleep(3000);
}

// A child that the monitor held forever would keep the pipe open.
CASE(no_child_is_lost_when_its_parent_dies) {
  int ends[2];
  CHECK_OK(pipe(ends));
  for (int i = 0; i < 30; ++i) CHECK_EQ(ending_of(start_child(exit_amid_forks)), 0);
  close(ends[1]);
  CHECK_EQ(read(ends[0], ends + 1, 1), 0);
  close(ends[0]);
}

static void ask_for_a_tracer(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {4, steps};
  CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
  CHECK_FAILS(chdir("."), ENOSYS);
}

CASE(its_own_filter_finds_no_tracer) { CHECK_EQ(ending_of(start_child(ask_for_a_tracer)), 0); }

static void survive(int signal) { _exit(signal); }

static void stray_with_handlers(void) {
  sigset_t set;
  CHECK(signal(SIGABRT, survive) != SIG_ERR && sigfillset(&set) == 0);
  CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
  change_mode_by_stealth();
}

static void stray_in_thread(void) { run_in_thread(stray_with_handlers); }

static void stray_after_failed_execution(void) {
  CHECK_FAILS(execl("missing", "missing", (char*)NULL), ENOENT);
  change_mode_by_stealth();
}

// As an executed program would, to be let go.
static void stray_after_asking(void) {
  for (long request = 1; request <= 3; ++request) syscall(SYS_dup3, -1, -1, 0, 0x62617374, request);
  change_mode_by_stealth();
}

static void execute_unprotected(void) { execute("./unprotected", "--stray", NULL); }
static void execute_from_thread(void) { run_in_thread(execute_unprotected); }
static void execute_self(void) {
  CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
  execute(self, "--again", "8");
}

// Gives how it ended, and checks that the call was made only if it lived.
static int ending_of_stray(void (*body)(void)) {
  unlink("mark");
  close((int)CHECK_OK(open("mark", O_CREAT | O_WRONLY, 0600)));
  const int ending = ending_of(start_child(body));
  struct stat status;
  CHECK_OK(stat("mark", &status));
  CHECK_EQ(status.st_mode & 0777, ending == 0 ? 0777 : 0600);
  return ending;
}

CASE(stray_calls) {
  CHECK_EQ(ending_of_stray(stray_with_handlers), -SIGABRT);
  CHECK_EQ(ending_of_stray(stray_in_thread), -SIGABRT);
  CHECK_EQ(ending_of_stray(stray_after_failed_execution), -SIGABRT);
  CHECK_EQ(ending_of_stray(stray_after_asking), -SIGABRT);
}

CASE(an_executed_program_is_not_checked) {
  CHECK_EQ(ending_of_stray(execute_unprotected), 0);
  CHECK_EQ(ending_of_stray(execute_from_thread), 0);
}

CASE(a_protected_one_gets_its_own_monitor) { CHECK_EQ(ending_of_stray(execute_self), -SIGABRT); }

#if defined(__x86_64__)
static void call_as_x32(void) { syscall(0x40000000 | SYS_getpid); }
static void call_as_i386(void) {
  long number = 20;
  __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
}

CASE(foreign_abis) {
  CHECK_EQ(ending_of(start_child(call_as_x32)), -SIGABRT);
  const int ending = ending_of(start_child(call_as_i386));
  CHECK(ending == -SIGABRT || ending == -SIGSEGV);  // the second where the kernel lacks that ABI
  CHECK_FAILS(syscall(-1), ENOSYS);
}
#endif

int main(int argc, char** argv) {
  self = argv[0];
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "--again") == 0) {
    CHECK_FAILS(waitpid(-1, NULL, WNOHANG), ECHILD);
    if (--argv[2][0] > '0') execute(self, mode, argv[2]);
    change_mode_by_stealth();
  } else if (strcmp(mode, "--stray") == 0) {
    change_mode_by_stealth();
  } else if (strcmp(mode, "--wait") == 0) {
    dprintf(1, "%d %d %d\n", getpid(), getppid(), tracer());
    close(1);
    return getchar();
  } else if (strcmp(mode, "--hide") == 0) {
    CHECK_OK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
    change_mode_by_stealth();
  } else {
    return run_cases(argc, argv);
  }
  return 0;
}
