// Where the hook meets Oscar: the start, the program's system calls, and its faults.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { PAGE_SIZE_FACT = 6, NOT_MAPPED = 1, BAD_ADDRESS = -14, MAP_AT_IF_FREE = 0x100000 };
enum { LOCK_TRIES = 1000 };

struct settings settings;
int heap_lock;
static int expects_own_allocator;

static int is_on(const char* key) { return rewritelab_option(key)[1] == 'n'; }

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv;
  while (*environment != NULL) ++environment;
  for (const uintptr_t* fact = (const uintptr_t*)environment + 1; fact[0] != 0; fact += 2) {
    if (fact[0] == PAGE_SIZE_FACT) settings.page = fact[1];
  }
  const char* share = rewritelab_option("share");
  settings.share = parse_number(&share, 10);
  settings.predicts = is_on("predict");
  settings.has_aliases = is_on("aliases");
  expects_own_allocator = is_on("static");
  replace_allocator();
}

// Not before the first object, so that these calls show that Oscar had work to do.
void enter_heap(void) {
  static int has_started;
  take_lock(&heap_lock);
  if (has_started) return;
  has_started = 1;
  start_addresses();
  start_canonical();
  start_classes();
}

void rewritelab_on_signal(int signal, const void* information) {
  const struct signal_information* fault = information;
  if (signal == SIGNAL_FAULT && fault->code == NOT_MAPPED) {
    stop_if_freed(fault->address, "use after free", 0);
  }
}

// Only the first three arguments, since the registers after a call's last may hold anything.
static void stop_if_given_freed(const struct rewritelab_call* call) {
  for (int i = 0; i < 3; ++i) stop_if_freed(call->arguments[i], "use after free", 0);
}

static int may_need_a_mapping(const struct rewritelab_call* call) {
  switch (call->number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_shmat: return 1;
    default: return 0;
  }
}

// Does not wait for good, since a signal handler may have interrupted the lock's holder.
static int gave_up_spare_aliases(void) {
  for (int tries = 0; tries < LOCK_TRIES; ++tries) {
    if (__sync_bool_compare_and_swap(&heap_lock, LOCK_FREE, LOCK_HELD)) {
      const int dropped = drop_refreshed();
      release_lock(&heap_lock);
      return dropped;
    }
    system_call(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
  }
  return 0;
}

long rewritelab_on_call(struct rewritelab_call* call) {
  if (expects_own_allocator && !has_allocator()) {
    rewritelab_fail("oscar: the program has lost its symbols since it was rewritten");
  }
  long result = 0;
  if (answers_fork(call, &result) || answers_pool_request(call, &result) ||
      guards_descriptor(call, &result)) {
    return result;
  }
  // The kernel would grant a wish for the address of an object that is gone.
  if (call->number == SYS_mmap && (call->arguments[3] & (MAP_AT_ADDRESS | MAP_AT_IF_FREE)) == 0 &&
      is_below_mark(call->arguments[0])) {
    call->arguments[0] = 0;
  }
  result = rewritelab_perform(call);
  while (result == NO_MEMORY && may_need_a_mapping(call) && is_out_of_mappings()) {
    if (!gave_up_spare_aliases()) fail_for_limit();
    result = rewritelab_perform(call);
  }
  // The kernel does not fault on a freed buffer, and a program may ignore its answer.
  if (result == BAD_ADDRESS) stop_if_given_freed(call);
  return result;
}
