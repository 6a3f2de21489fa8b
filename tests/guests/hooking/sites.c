// Under the plugin answering.c: every system call is hooked, and nothing else is changed.
#include "check.h"
//
#include <sys/auxv.h>
#include <time.h>

#include "asking.h"
#include "probe.h"
#include "shapes.h"

static void check_shapes(void) {
#define ASK_BY(shape) CHECK_EQ(shape(41), 42);
  EACH_SHAPE(ASK_BY)
  CHECK_EQ(ask_twice(0), 999);
}

CASE(every_shape_is_hooked) { check_shapes(); }

CASE(a_branch_that_no_sweep_can_see) {
  CHECK_EQ(ask_by_computed_jump(41, 0), 42);
  CHECK_EQ(ask_by_computed_jump(41, 1), 41);
}

#ifdef __x86_64__
// It jumps by arithmetic past `skips` bytes of the two short moves before its site.
long ask_after_moves(long value, long skips);
__asm__(".text\n" FUNCTION(ask_after_moves,
                           "lea 1f(%rip), %rcx; lea 2(%rcx, %rsi), %rcx; mov $999, %eax\n"
                           "test %rsi, %rsi; js 1f; jmp *%rcx\n"
                           "1: mov %eax, %eax; mov %rdi, %rdi; mov %rdi, %rdi; syscall\n"
                           "2: jrcxz 2b; ret"));

CASE(a_branch_between_short_moves) {
  for (long skips = 0; skips <= 6; skips += 3) CHECK_EQ(ask_after_moves(41, skips), 42);
}
#endif

CASE(data_is_left_alone) {
  CHECK_EQ(memcmp(table_in_text, same_table, sizeof same_table), 0);
  CHECK_EQ(memcmp(template_in_text, same_template, sizeof same_template), 0);
  CHECK_EQ((uint32_t)with_call_in_operand(), OPERAND);
}

static volatile uintptr_t faulted_at;
static volatile int deliveries;
static long* unreadable;

static void make_readable(int number, siginfo_t* info, void* context) {
  faulted_at = PROGRAM_COUNTER((ucontext_t*)context);
  mprotect(unreadable, PAGE, PROT_READ);
}

CASE(a_moved_neighbor_faults_at_its_own_address) {
  unreadable = (long*)map_pages(1, PROT_NONE);
  const struct sigaction action = {.sa_sigaction = make_readable,
                                   .sa_flags = SA_SIGINFO | SA_RESETHAND};
  CHECK_OK(sigaction(SIGSEGV, &action, NULL));
  CHECK_EQ(ask_then_load(41, unreadable), 42);
  CHECK_EQ(faulted_at, the_load);
  CHECK(signal(SIGSEGV, SIG_DFL) == SIG_DFL);
}

// The signal comes from `raise` alone, so the handler may call anything.
static void (*volatile in_handler)(void) = check_shapes;
static void count(int number) {
  ++deliveries;
  in_handler();
}

static void run_illegal(void* unused) { __asm__ volatile(".fill 4, 1, " ILLEGAL_BYTE); }

CASE(the_programs_own_handler_for_the_trap) {
  deliveries = 0;
  CHECK(signal(SIGILL, count) == SIG_DFL);
  check_shapes();
  CHECK_EQ(deliveries, 0);
  CHECK_OK(raise(SIGILL));
  CHECK_EQ(deliveries, 1);
  CHECK(signal(SIGILL, SIG_IGN) == count);
  check_shapes();
  CHECK_OK(raise(SIGILL));
  CHECK_EQ(signal_from(run_illegal, NULL), SIGILL);
}

static void die_illegally(void) { run_illegal(NULL); }

CASE(a_real_illegal_instruction_still_kills) {
  CHECK_EQ(ending_of(start_child(die_illegally)), -SIGILL);
}

CASE(traps_work_while_their_signal_is_blocked) {
  sigset_t all, before, seen;
  sigfillset(&all);
  deliveries = 0;
  signal(SIGILL, count);
  CHECK_OK(sigprocmask(SIG_BLOCK, &all, &before));
  check_shapes();
  CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &seen));
  CHECK(sigismember(&seen, SIGILL) && sigismember(&seen, SIGSEGV));
  CHECK_OK(raise(SIGILL));
  CHECK_EQ(deliveries, 0);
  CHECK_OK(sigpending(&seen));
  CHECK(sigismember(&seen, SIGILL));
  CHECK_EQ(ending_of(start_child(check_shapes)), 0);
  CHECK_OK(sigprocmask(SIG_SETMASK, &before, NULL));
  CHECK_EQ(deliveries, 1);
  signal(SIGILL, SIG_DFL);
}

CASE(the_traps_signal_can_be_waited_for) {
  sigset_t illegal, before;
  sigemptyset(&illegal);
  sigaddset(&illegal, SIGILL);
  deliveries = 0;
  signal(SIGILL, count);
  CHECK_OK(sigprocmask(SIG_BLOCK, &illegal, &before));
  CHECK_OK(raise(SIGILL));
  CHECK_EQ(sigtimedwait(&illegal, NULL, &(struct timespec){1, 0}), SIGILL);
  CHECK_OK(raise(SIGILL));
  CHECK_FAILS(sigsuspend(&before), EINTR);
  CHECK_OK(sigprocmask(SIG_SETMASK, &before, NULL));
  CHECK_EQ(deliveries, 1);
  signal(SIGILL, SIG_DFL);
}

#ifdef __x86_64__
CASE(the_flags_and_what_the_instruction_leaves) {
  const long settings[] = {0x202, 0xed7, 0xa02, 0x603};
  for (int i = 0; i < 4; ++i) {
    long result = ASK, after = settings[i], next;
    register long copy __asm__("r11");
    __asm__ volatile(
        "lea -128(%%rsp), %%rsp; push %1; popf; syscall; 1: pushf; cld; pop %1\n"
        "lea 128(%%rsp), %%rsp; lea 1b(%%rip), %%rdx; sub %%rdx, %%rcx"
        : "+a"(result), "+b"(after), "=c"(next), "=r"(copy)
        : "D"(41L)
        : "rdx", "cc");
    const long kept = copy;
    CHECK_EQ(result, 42);
    CHECK_EQ(after, settings[i]);
    CHECK_EQ(kept, settings[i]);
    CHECK_EQ(next, 0);
  }
}
#endif

CASE(the_counter) { CHECK_EQ(read_the_counter(), MARKED_COUNTER); }

CASE(the_vdso) {
  struct timespec time;
  CHECK_OK(clock_gettime(MARKED_CLOCK, &time));
#ifdef __GLIBC__  // musl does not use it on every ISA
  CHECK_EQ(time.tv_sec & 1, getauxval(AT_SYSINFO_EHDR) != 0);
#endif
  CHECK_OK(clock_gettime(CLOCK_REALTIME, &time));
  CHECK(time.tv_sec > 1000000000);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
