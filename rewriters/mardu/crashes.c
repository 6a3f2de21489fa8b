// A crash in any related process makes all of them change to one new layout.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

int is_near_code(struct process* process, uintptr_t address) {
  const struct placed_module* module = placed_module_at(process, address);
  if (module == NULL) return 0;
  const struct span* segment =
      find_entry(module, module->record->segments, sizeof *segment, address - module->image);
  return (segment != NULL && holds(module, *segment, address)) ||
         address - module->image >= module->record->runtime.begin;
}

// Parked threads will see the new generation by themselves.
static void start_generation(struct process* process) {
  struct relatives* relatives = process->relatives;
  __atomic_add_fetch(&relatives->generation, 1, __ATOMIC_SEQ_CST);
  const int self = (int)system_call(SYSCALL_GETTID, 0, 0, 0, 0, 0, 0);
  for (uint32_t i = 0; i < relatives->presences_used && i < MOST_THREADS; ++i) {
    struct presence* presence = &relatives->presences[i];
    if (presence->process != 0 && presence->thread != self) signal_thread(process, presence);
  }
}

void report_crash(void) {
  if ((this_layout.flags & LAYOUT_ON_CRASH) != 0 && hidden_address() != 0)
    start_generation(this_process());
}

// A child may have died with no handler run: on a broken stack, or with the signal blocked.
void child_was_reaped(struct process* process, int child) {
  if (!is_gone(child, child)) return;
  int known = 0, left_in_order = 0;
  for (uint32_t i = 0; i < process->relatives->presences_used && i < MOST_THREADS; ++i) {
    struct presence* presence = &process->relatives->presences[i];
    int expected = child;
    if (!__atomic_compare_exchange_n(&presence->process, &expected, 0, 0, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST)) {
      continue;
    }
    known = 1;
    left_in_order |= presence->leaves_in_order;
    __atomic_store_n(&presence->thread, 0, __ATOMIC_SEQ_CST);
  }
  if (known && !left_in_order) start_generation(process);
}
