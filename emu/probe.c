// Tries what engines differ in, and prints a line for each thing that works; see capabilities.py.
// It needs no C library, so it compiles at once. Each trial runs in a child, since some are fatal.
#include <freestanding.h>
#include <freestanding_syscall.h>
#include <stdint.h>

#define CALL(name, ...) CALL_WITH(SYSCALL_##name, __VA_ARGS__, 0, 0, 0, 0, 0)
#define CALL_WITH(number, a, b, c, d, e, f, ...) \
  long_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

enum { PAGE = 4096, READ_WRITE = 3, PROT_EXEC = 4, SHARED_ANONYMOUS = 0x21, MREMAP_MAYMOVE = 1 };
enum { SIGSEGV = 11, SIGCHLD = 17, CLONE_VM = 0x100, CLONE_VFORK = 0x4000, RLIMIT_CORE = 4 };
enum { WNOHANG = 1 };
enum { AT_HWCAP = 16, AT_RANDOM = 25, AT_SYSINFO_EHDR = 33 };
enum { PR_SET_SECCOMP = 22, PR_SET_NO_NEW_PRIVS = 38, SECCOMP_MODE_FILTER = 2, PTRACE_TRACEME = 0 };

static char** arguments;
static const uint64_t* auxiliary;
static volatile char* shared;

static uint64_t auxiliary_value(uint64_t tag) {
  for (const uint64_t* entry = auxiliary; entry[0] != 0; entry += 2) {
    if (entry[0] == tag) return entry[1];
  }
  return 0;
}

static char* in_letters(uint64_t value) {
  static char text[17];
  for (int i = 0; i < 16; i++) text[i] = 'a' + (value >> 4 * i & 15);
  return text;
}

static void report(const char* name, uint64_t value) {
  const char* parts[] = {name, " ", in_letters(value), "\n"};
  for (int i = 0; i < 4; i++) write(1, parts[i], strlen(parts[i]));
}

// The wait status of a child that exits with 0 if `trial` is true.
static int outcome_of(int (*trial)(void)) {
  int status = -1;
  const long child = CALL(CLONE, SIGCHLD);
  if (child == 0) _exit(!trial());
  CALL(WAIT4, child, &status);
  return status;
}

static int reads_own_code(void) {
  const uintptr_t page = (uintptr_t)reads_own_code & -PAGE;
  shared[0] = CALL(MPROTECT, page, PAGE, PROT_EXEC) == 0;
  return *(volatile char*)page;
}

static int aliases(void) {
  const long alias = CALL(MREMAP, shared, 0, PAGE, MREMAP_MAYMOVE);
  shared[1] = 7;
  return alias > 0 && ((volatile char*)alias)[1] == 7;
}

static int vforks(void) {
  static volatile int touched;
  if (CALL(CLONE, CLONE_VM | CLONE_VFORK | SIGCHLD) == 0) {
    touched = 1;
    CALL(EXIT_GROUP, 0);
  }
  return touched;
}

// qemu-user hands execve to the host, whose CPU describes itself differently.
static int executes(void) {
  char* again[] = {arguments[0], in_letters(auxiliary_value(AT_HWCAP)), NULL};
  CALL(EXECVE, arguments[0], again, again + 2);
  return 0;
}

static int filter_mprotect(uint32_t action) {
  enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 6, ALLOW = 0x7fff0000 };
  const struct {
    uint16_t operation;
    uint8_t if_true, if_false;
    uint32_t operand;
  } steps[] = {{LOAD, 0, 0, 0},
               {IF_EQUAL, 0, 1, SYSCALL_MPROTECT},
               {RETURN, 0, 0, action},
               {RETURN, 0, 0, ALLOW}};
  const uint64_t program[] = {4, (uintptr_t)steps};
  CALL(PRCTL, PR_SET_NO_NEW_PRIVS, 1);
  return CALL(PRCTL, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0;
}

static int filters(void) {
  enum { FAIL_WITH = 0x50000 };
  return filter_mprotect(FAIL_WITH | 77) && CALL(MPROTECT, 0) == -77;
}

// Waits for its parent to be ready, attaches, and looks at one call and the memory behind it.
static void monitor(long parent, volatile char* step) {
  enum { SEIZE = 0x4206, GET_CALL = 0x420e, DETACH = 17, AT_FILTERS = 0x80, OF_FILTER = 3 };
  uint8_t call[128] = {0}, byte = 0;
  const uintptr_t here[] = {(uintptr_t)&byte, 1}, there[] = {(uintptr_t)step, 1};
  while (*step == 0) CALL(SCHED_YIELD, 0);
  const int is_attached = CALL(PTRACE, SEIZE, parent, 0, AT_FILTERS) == 0;
  *step = 2;
  if (is_attached) CALL(WAIT4, parent, 0);
  CALL(PTRACE, GET_CALL, parent, sizeof call, call);
  CALL(PROCESS_VM_READV, parent, here, 1, there, 1);
  *step = call[0] == OF_FILTER && byte == 2 ? 3 : 2;
  CALL(PTRACE, DETACH, parent);
}

static int can_be_monitored(void) {
  enum { TRACE = 0x7ff00000, PR_SET_PTRACER = 0x59616d61 };
  volatile char* step = shared + 2;
  const long parent = CALL(GETPID, 0);
  if (!filter_mprotect(TRACE)) return 0;
  const long child = CALL(CLONE, SIGCHLD);
  if (child < 0) return 0;
  if (child == 0) monitor(parent, step), _exit(0);
  CALL(PRCTL, PR_SET_PTRACER, child);
  for (*step = 1; *step == 1 && CALL(WAIT4, child, 0, WNOHANG) == 0;) CALL(SCHED_YIELD, 0);
  const int works = CALL(MPROTECT, 0) == 0 && *step == 3;
  CALL(WAIT4, child, 0);
  return works;
}

static int can_be_traced(void) { return CALL(PTRACE, PTRACE_TRACEME) == 0; }

int main(int argc, char** argv, char** environment) {
  while (*environment++) continue;
  arguments = argv;
  auxiliary = (const uint64_t*)environment;
  if (argc > 1) return strcmp(argv[1], in_letters(auxiliary_value(AT_HWCAP))) != 0;

  const uint64_t no_core_file[2] = {0, 0};
  uint64_t now[2] = {0, 0}, random;
  CALL(PRLIMIT64, 0, RLIMIT_CORE, no_core_file);
  CALL(CLOCK_GETTIME, 0, now);
  memcpy(&random, (void*)auxiliary_value(AT_RANDOM), sizeof random);
  shared = (char*)CALL(MMAP, 0, PAGE, READ_WRITE, SHARED_ANONYMOUS, -1);

  report("fixed-addresses", (uintptr_t)main);
  report("repeatable", random ^ now[0] ^ now[1]);
  if (auxiliary_value(AT_SYSINFO_EHDR)) report("vdso", 0);
  if ((outcome_of(reads_own_code) & 0x7f) == SIGSEGV && shared[0]) report("execute-only", 0);
  if (outcome_of(aliases) == 0) report("mremap-alias", 0);
  if (outcome_of(vforks) == 0) report("vfork", 0);
  if (outcome_of(executes) == 0) report("execve", 0);
  if (outcome_of(filters) == 0) report("seccomp", 0);
  if (outcome_of(can_be_traced) == 0) report("ptrace", 0);
  if (outcome_of(can_be_monitored) == 0) report("call-monitor", 0);
  return 0;
}
