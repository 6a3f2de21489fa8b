// Checks that every register, flag and vector register, and the red zone, survive inserted code.
//
// Each `probe_NAME` is a tiny function that draws one kind of inserted code from a rewriter. Its
// `drive_NAME` loads the whole machine from `state_in`, calls it, and stores all in `state_out`.
// That is more than the calling convention promises, and what compilers rely on within one file.
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "check.h"

struct state {
  uint64_t general[32];   // offset 0
  uint64_t vector[64];    // offset 256
  uint64_t red_zone[16];  // offset 768
  uint64_t flags;         // offset 896
};

#pragma GCC visibility push(hidden)
__attribute__((aligned(16))) struct state state_in, state_out;
uint64_t constants[2] = {0x1122334455667788, 0x99aabbccddeeff00};
void drive_leaf(void), drive_return(void), drive_tail(void), drive_table(void), drive_load(void);
void drive_indirect_0(void), drive_indirect_1(void), drive_indirect_2(void);
void drive_known_syscall(void), drive_any_syscall(void), probe_callee(void);
#pragma GCC visibility pop

#define FUNCTION_MACROS                                               \
  ".macro begin name\n .balign 16\n .globl \\name\n .hidden \\name\n" \
  "  .type \\name, %function\n \\name:\n .endm\n"                     \
  ".macro finish name\n .size \\name, . - \\name\n .endm\n"
// Needs the macro `driver` of each ISA.
#define DRIVERS                                                              \
  ".irp name, leaf,return,tail,table,load,indirect_0,indirect_1,indirect_2," \
  "known_syscall,any_syscall\n driver \\name\n .endr\n"

#if defined(__x86_64__)
#include "conformance_x86_64.h"
#elif defined(__aarch64__)
#include "conformance_aarch64.h"
#else
#include "conformance_riscv64.h"
#endif

enum { ROUNDS = 8, TABLE_CASES = 4, FIRST_CASE_VALUE = 100 };

static uint64_t next_random(void) {
  static uint64_t seed = 0x9e3779b97f4a7c15;
  seed ^= seed << 13;
  seed ^= seed >> 7;
  return seed ^= seed << 17;
}

static void check_words(const char* kind, const uint64_t* actual, const uint64_t* expected,
                        int count, uint64_t ignored) {
  for (int i = 0; i < count; i++) {
    if (ignored >> i & 1 || actual[i] == expected[i]) continue;
    dprintf(2, "FAILED %s: %s %d changed\n", current_case, kind, i);
    _exit(1);
  }
}

// A register that a probe needs a certain value in.
struct input {
  int number;
  uint64_t value;
};

struct trial {
  void (*drive)(void);
  struct input inputs[5];
  int input_count;
  int has_result;
  uint64_t result;
  uint64_t clobbers;  // by the probe's own instructions
};

static void run(struct trial trial) {
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < 32; i++) state_in.general[i] = next_random();
    for (int i = 0; i < 64; i++) state_in.vector[i] = next_random();
    for (int i = 0; i < 16; i++) state_in.red_zone[i] = next_random();
    state_in.flags = FLAG_BITS & (round == 0 ? 0 : round == 1 ? ~0UL : next_random());
    for (int i = 0; i < trial.input_count; i++) {
      state_in.general[trial.inputs[i].number] = trial.inputs[i].value;
    }
    memset(&state_out, 0, sizeof state_out);

    trial.drive();

    if (trial.has_result) state_in.general[RESULT] = trial.result;
    check_words("register", state_out.general, state_in.general, GENERAL_WORDS,
                trial.clobbers | NOT_REGISTERS);
    check_words("vector word", state_out.vector, state_in.vector, VECTOR_WORDS, 0);
    check_words("red zone word", state_out.red_zone, state_in.red_zone, RED_ZONE_WORDS, 0);
    state_out.flags &= FLAG_BITS;
    check_words("flags word", &state_out.flags, &state_in.flags, 1, 0);
  }
}

CASE(trampolines) { run((struct trial){.drive = drive_leaf}); }
CASE(copy_and_check) { run((struct trial){.drive = drive_return}); }
CASE(tail_call) { run((struct trial){.drive = drive_tail}); }

// Through the registers that inserted code likes to borrow, and through one other.
CASE(indirect_tail_call) {
  void (*const drivers[])(void) = {drive_indirect_0, drive_indirect_1, drive_indirect_2};
  for (int i = 0; i < 3; i++) {
    run((struct trial){drivers[i], {{jump_registers[i], (uintptr_t)probe_callee}}, 1});
  }
}

CASE(jump_table) {
  for (int i = 0; i < TABLE_CASES; i++) {
    run((struct trial){drive_table, {{RESULT, i}}, 1, 1, FIRST_CASE_VALUE + i});
  }
}

CASE(relative_load) {
  run((struct trial){.drive = drive_load, .has_result = 1, .result = constants[0]});
}

CASE(known_syscall) {
  run((struct trial){
      drive_known_syscall, {{NUMBER, SYS_getpid}}, 1, 1, getpid(), SYSCALL_CLOBBERS});
}

CASE(unknown_syscall) {
  run((struct trial){drive_any_syscall, {{NUMBER, SYS_getpid}}, 1, 1, getpid(), SYSCALL_CLOBBERS});
}

static void handler(int signal) { _exit(signal); }

CASE(unknown_syscall_is_sigaction) {
  // The kernel's structure starts with the handler everywhere.
  static uintptr_t action[4], old[4];
  action[0] = (uintptr_t)handler;
  struct trial trial = {drive_any_syscall,
                        {{arguments[0], SIGUSR1},
                         {arguments[1], (uintptr_t)action},
                         {arguments[2], (uintptr_t)old},
                         {arguments[3], 8},
                         {NUMBER, SYS_rt_sigaction}},
                        5,
                        1,
                        0,
                        SYSCALL_CLOBBERS};
  run(trial);
  CHECK_EQ(old[0], handler);
  trial.inputs[0].value = SIGKILL;
  trial.result = -EINVAL;
  run(trial);
}

#ifdef FAR
// Puts the moved code out of reach of short jumps.
char distance[FAR];
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
