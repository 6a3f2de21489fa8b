// The seccomp filter. It decides nothing, since a program that is executed inherits it.
//
// For most numbers it looks at no argument, so the kernel knows the answer without running it.
// SPDX-License-Identifier: MIT
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "rewriters/bastion/monitor/tracing.h"

#define TRACE (SECCOMP_RET_TRACE | FILTER_MARK)

static struct sock_filter steps[(2 * CALL_NUMBERS) + 32];
static unsigned short count;

static void add(uint16_t operation, uint32_t operand, uint8_t skipped_if_true,
                uint8_t skipped_if_false) {
  steps[count++] = (struct sock_filter){operation, skipped_if_true, skipped_if_false, operand};
}

static void load(uint32_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }
static void answer(uint32_t action) { add(BPF_RET | BPF_K, action, 0, 0); }

static void trace_if(uint16_t test, uint32_t operand) {
  add(BPF_JMP | test | BPF_K, operand, 0, 1);
  answer(TRACE);
}

static void trace_if_argument(int number, int argument, uint16_t test, uint32_t operand) {
  add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4);
  load(offsetof(struct seccomp_data, args) + (argument * sizeof(uint64_t)));
  trace_if(test, operand);
  answer(SECCOMP_RET_ALLOW);
}

static void write_filter(void) {
  load(offsetof(struct seccomp_data, arch));
  add(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ABI, 1, 0);
  answer(TRACE);
  load(offsetof(struct seccomp_data, nr));
  trace_if(BPF_JSET, FOREIGN_CALL_BIT);
  for (int number = 0; number < CALL_NUMBERS; ++number) {
    if (holds_call(&policy->sensitive, number) || spawns(number)) {
      trace_if(BPF_JEQ, number);
    } else if (may_map_code(number)) {
      trace_if_argument(number, 2, BPF_JSET, PROTECT_EXECUTE);
    } else if (number == SYS_dup3) {
      trace_if_argument(number, 3, BPF_JEQ, REQUEST_COOKIE);
    }
  }
  answer(SECCOMP_RET_ALLOW);
}

void install_filter(void) {
  write_filter();
  const struct sock_fprog filter = {count, steps};
  // Without the flag, some kernels would slow the program to guard it against speculation.
  const int flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  if (CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) == 0) return;
  CALL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  if (CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) != 0) {
    give_up("the kernel does not take its seccomp filter", "");
  }
}
