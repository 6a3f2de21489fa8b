// Registers, flags and the red zone across system calls, faults, signals and thread switches.
#include "check.h"
//
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "machine.h"

static volatile uint64_t flag;
static const uint64_t readable_word = 0x1122334455667788;

static void mark_state(uint64_t flags) {
  uint64_t* words = (uint64_t*)&state_in;
  for (size_t i = 0; i < sizeof state_in / 8; i++) words[i] = 0x9e3779b97f4a7c15 * (i + 1);
  state_in.flags = flags & FLAG_BITS;
  memset(&state_out, 0, sizeof state_out);
  flag = 0;
}

static void check_registers(const uint64_t* general, const uint64_t* vector, uint64_t flags,
                            uint32_t changed) {
  for (int i = 0; i < 32; i++) {
    if ((GENERAL_REGISTERS & ~changed) >> i & 1) CHECK_EQ(general[i], state_in.general[i]);
  }
  for (int i = 0; i < VECTOR_WORDS; i++) CHECK_EQ(vector[i], state_in.vector[i]);
  CHECK_EQ(flags & FLAG_BITS, state_in.flags);
}

static void check_state(uint32_t changed) {
  check_registers(state_out.general, state_out.vector, state_out.flags, changed);
  for (int i = 0; i < RED_ZONE_WORDS; i++) CHECK_EQ(state_out.red_zone[i], state_in.red_zone[i]);
}

static void handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
  CHECK_OK(sigaction(number, &action, NULL));
}

static void scramble_and_flag(int number, siginfo_t* info, void* context) {
  scramble_registers();
  flag = 1;
}

CASE(across_a_system_call) {
  for (uint64_t flags = 1; flags != 0; flags <<= 1) {
    mark_state(~flags);
    state_in.general[SYSCALL_NUMBER] = SYS_getpid;
    with_state_syscall();
    check_state(SYSCALL_CLOBBERS | 1 << SYSCALL_RESULT);
    CHECK_EQ(state_out.general[SYSCALL_RESULT], getpid());
  }
}

CASE(across_a_signal_in_a_system_call) {
  handle(SIGUSR1, scramble_and_flag);
  mark_state(~0);
  state_in.general[SYSCALL_NUMBER] = SYS_kill;
  state_in.general[FIRST_ARGUMENT] = getpid();
  state_in.general[SECOND_ARGUMENT] = SIGUSR1;
  with_state_syscall();
  CHECK(flag);
  check_state(SYSCALL_CLOBBERS | 1 << SYSCALL_RESULT);
  CHECK_EQ(state_out.general[SYSCALL_RESULT], 0);
}

static void spin_until_the_alarm(void) {
  state_in.general[FIRST_ARGUMENT] = (uint64_t)&flag;
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL));
  with_state_spin();
  check_state(1 << SCRATCH);
}

CASE(across_a_timer_signal) {
  handle(SIGALRM, scramble_and_flag);
  mark_state(~0);
  spin_until_the_alarm();
}

static void* flag_later(void* unused) {
  usleep(2000);
  scramble_registers();
  flag = 1;
  return NULL;
}

CASE(across_a_thread_switch) {
  mark_state(~0);
  state_in.general[FIRST_ARGUMENT] = (uint64_t)&flag;
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, flag_later, NULL), 0);
  with_state_spin();
  check_state(1 << SCRATCH);
  CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void inspect_and_repair(int number, siginfo_t* info, void* opaque) {
  ucontext_t* context = opaque;
  CHECK_EQ(info->si_addr, state_in.general[FIRST_ARGUMENT]);
  CHECK_EQ(CONTEXT_PC(context), state_load_site);
  check_registers(CONTEXT_GENERAL(context), CONTEXT_VECTOR(context), CONTEXT_FLAGS(context), 0);
  CONTEXT_GENERAL(context)[FIRST_ARGUMENT] = (uint64_t)&readable_word;
  scramble_registers();
}

CASE(in_the_context_of_a_fault) {
  char* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, inspect_and_repair);
  for (int round = 0; round < 4; round++) {
    mark_state(round % 2 ? 0 : ~0);
    state_in.general[FIRST_ARGUMENT] = (uint64_t)(page + 1000);
    with_state_load();
    check_state(1 << SCRATCH | 1 << FIRST_ARGUMENT);
    CHECK_EQ(state_out.general[SCRATCH], readable_word);
  }
  signal(SIGSEGV, SIG_DFL);
}

static void change_a_vector(int number, siginfo_t* info, void* context) {
  CONTEXT_VECTOR((ucontext_t*)context)[3] = state_in.vector[3] = 12345;
  flag = 1;
}

CASE(a_handler_changes_a_vector_register) {
  handle(SIGALRM, change_a_vector);
  mark_state(0);
  spin_until_the_alarm();
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
