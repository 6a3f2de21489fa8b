// Runs the checks inside the guest, before each sensitive call.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/guest/checks.h"
#include "rewriters/call_policy/guest/watch.h"

enum { SMALLEST_PAGE = 4096 };

// Finding out whether a page can be read takes a system call, and a walk stays on one for long.
struct inside {
  struct suspect suspect;
  uintptr_t* readable_page;
};

static size_t read_memory(const struct suspect* suspect, void* to, uintptr_t from, size_t size) {
  uintptr_t* readable = ((const struct inside*)suspect)->readable_page;
  if (size == sizeof(uintptr_t) && from % size == 0 && from / SMALLEST_PAGE == *readable) {
    __builtin_memcpy(to, (const void*)from, sizeof(uintptr_t));
    return size;
  }
  const size_t got = rewritelab_read(to, from, size);
  if (got != 0) *readable = from / SMALLEST_PAGE;
  return got;
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
  start_watching();
}

__attribute__((noinline)) static void check(const struct rewritelab_call* call) {
  if (is_exempt(call)) return;
  uintptr_t frame[4];
  rewritelab_services.frame_of(call, frame);
  uintptr_t readable_page = (frame[1] - 1) / SMALLEST_PAGE;  // the hook has just written there
  const struct inside inside = {{.policy = the_policy(),
                                 .space = watched_space,
                                 .number = call->number,
                                 .arguments = call->arguments,
                                 .start = {frame[0], frame[1], frame[2], frame[3]},
                                 .read = read_memory},
                                &readable_page};
  struct verdict verdict;
  if (!check_call(&inside.suspect, &verdict)) rewritelab_stop(verdict.line);
}

// Some kernels take one high bit to mean a second table, with most of the same calls.
static int is_disguised(unsigned long number) {
  enum { SECOND_TABLE = 1 << 30 };
  return number - SECOND_TABLE < 2UL * CALL_NUMBERS;
}

long rewritelab_on_call(struct rewritelab_call* call) {
  keep_watching();
  if (is_disguised(call->number)) {
    rewritelab_stop(
        "bastion: call-type: a call's number has bits that would hide which call it is");
  }
  if (holds_call(&the_policy()->sensitive, call->number)) check(call);
  return perform_and_watch(call);
}
