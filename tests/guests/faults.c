// Each fault raises the kernel's signal, with its code and the exact address.
#include "check.h"
//
#include "machine.h"
#include "probe.h"

static void check_fault(void (*action)(void*), void* address, int number, int code) {
  CHECK_EQ(signal_from(action, address), number);
  CHECK_EQ(last_fault.si_code, code);
  CHECK_EQ(last_fault.si_addr, address);
}

CASE(unmapped_memory) {
  char* hole = map_pages(1, READ_WRITE);
  CHECK_OK(munmap(hole, PAGE));
  check_fault(reading, (void*)24, SIGSEGV, SEGV_MAPERR);
  check_fault(writing, hole + 123, SIGSEGV, SEGV_MAPERR);
  check_fault(calling, hole + 124, SIGSEGV, SEGV_MAPERR);
  check_fault(calling, NULL, SIGSEGV, SEGV_MAPERR);
  CHECK_EQ(signal_from(reading, (void*)0x4141414141414141), SIGSEGV);
  CHECK_EQ(signal_from(calling, (void*)0x4141414141414140), SIGSEGV);
}

CASE(forbidden_access) {
  char* data = map_pages(1, READ_WRITE);
  write_function(data + 16, 1);
  check_fault(reading, map_pages(1, PROT_NONE) + 4095, SIGSEGV, SEGV_ACCERR);
  check_fault(writing, map_pages(1, PROT_READ) + 77, SIGSEGV, SEGV_ACCERR);
  check_fault(writing, (void*)state_load_site, SIGSEGV, SEGV_ACCERR);
  check_fault(calling, data + 16, SIGSEGV, SEGV_ACCERR);
}

static void reading_a_word(void* address) { (void)*(volatile uint64_t*)address; }

CASE(a_word_that_ends_in_a_forbidden_page) {
  char* pages = map_pages(2, READ_WRITE);
  CHECK_OK(mprotect(pages + PAGE, PAGE, PROT_NONE));
  CHECK_EQ(signal_from(reading_a_word, pages + PAGE - 3), SIGSEGV);
  CHECK_EQ(last_fault.si_addr, pages + PAGE);
}

CASE(past_the_end_of_a_file) {
  const int file = memory_file(100);
  char* pages = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
  CHECK_EQ(pages[PAGE - 1], 0);
  check_fault(reading, pages + PAGE + 8, SIGBUS, BUS_ADRERR);
  CHECK_OK(close(file));
}

CASE(illegal_instructions) {
  for (int round = 0; round < 3; round++) {
    CHECK_EQ(signal_from(calling, run_illegal_instruction), SIGILL);
    CHECK_EQ(last_fault.si_addr, run_illegal_instruction);
    CHECK_EQ(signal_from(calling, run_privileged_instruction), PRIVILEGE_SIGNAL);
  }
}

static void note_place(int number, siginfo_t* info, void* context) {
  CHECK_EQ(CONTEXT_PC((ucontext_t*)context), (char*)run_breakpoint + BREAKPOINT_ADVANCE);
  siglongjmp(after_fault, 1);
}

CASE(breakpoint) {
  const struct sigaction action = {.sa_sigaction = note_place, .sa_flags = SA_SIGINFO};
  CHECK_OK(sigaction(SIGTRAP, &action, NULL));
  if (sigsetjmp(after_fault, 1)) return;
  run_breakpoint();
  CHECK(!"the breakpoint trapped");
}

static void dividing(void* unused) {
  volatile int zero = 0, seven = 7;
  seven /= zero;
}

CASE(division_by_zero) {
  for (int round = 0; round < 3; round++) {
    CHECK_EQ(signal_from(dividing, NULL), DIVISION_TRAPS ? SIGFPE : 0);
  }
}

static volatile int repairs;

static void make_writable(int number, siginfo_t* info, void* context) {
  CHECK_OK(mprotect((void*)((uintptr_t)info->si_addr & -PAGE), PAGE, READ_WRITE));
  repairs++;
}

// As a garbage collector's write barrier does. Each store must happen exactly once.
CASE(resuming_after_a_repair) {
  volatile char* pages = map_pages(50, PROT_READ);
  const struct sigaction action = {.sa_sigaction = make_writable, .sa_flags = SA_SIGINFO};
  CHECK_OK(sigaction(SIGSEGV, &action, NULL));
  for (int i = 0; i < 50 * PAGE; i += 1024) pages[i] += 3;
  for (int i = 0; i < 50 * PAGE; i += 1024) CHECK_EQ(pages[i], 3);
  CHECK_EQ(repairs, 50);
  signal(SIGSEGV, SIG_DFL);
}

static volatile int endless = 1;

__attribute__((noinline)) static void recursing(void* previous) {
  volatile char frame[2000];
  frame[0] = 0;
  if (endless) recursing((void*)frame);
  frame[1] = 0;
}

CASE(stack_overflow_on_an_alternate_stack) {
  stack_t stack = {.ss_sp = map_pages(16, READ_WRITE), .ss_size = 16 * PAGE};
  CHECK_OK(sigaltstack(&stack, NULL));
  CHECK_EQ(signal_from(recursing, NULL), SIGSEGV);
  stack.ss_flags = SS_DISABLE;
  CHECK_OK(sigaltstack(&stack, NULL));
}

static void fault_unhandled(void) { writing((void*)8); }

static void fault_ignored(void) {
  signal(SIGSEGV, SIG_IGN);
  writing((void*)8);
}

static void fault_again(int number) { writing((void*)8); }

static void fault_in_handler(void) {
  signal(SIGSEGV, fault_again);
  writing((void*)8);
}

static void overflow_without_room_for_a_handler(void) {
  signal(SIGSEGV, _exit);
  recursing(NULL);
}

CASE(fatal_faults) {
  CHECK_EQ(ending_of(start_child(fault_unhandled)), -SIGSEGV);
  CHECK_EQ(ending_of(start_child(fault_ignored)), -SIGSEGV);
  CHECK_EQ(ending_of(start_child(fault_in_handler)), -SIGSEGV);
  CHECK_EQ(ending_of(start_child(overflow_without_room_for_a_handler)), -SIGSEGV);
  CHECK_EQ(ending_of(start_child(run_illegal_instruction)), -SIGILL);
  CHECK_EQ(ending_of(start_child(abort)), -SIGABRT);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
