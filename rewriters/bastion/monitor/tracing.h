// The parts of BASTION's monitor. One image holds what runs in the program before its entry point,
// and the monitor itself, which is a fork of that moment. So both see it at the same addresses.
// SPDX-License-Identifier: MIT
#pragma once

#include <linux/errno.h>
#include <linux/ptrace.h>
#include <sys/syscall.h>

#include "rewriters/runtime/launching/launching.h"

// The ISA's, by way of the include path.
#include "monitor.h"
#include "rewriters/bastion/guest/checks.h"
#include "rewriters/syscall_hook/record.h"

#define CALL(number, ...) CALL_WITH(number, __VA_ARGS__, 0, 0, 0, 0, 0)
#define CALL_WITH(number, a, b, c, d, e, f, ...) \
  system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

enum { CLOSED_BY_EXEC = 02000000, ANY_KIND_OF_CHILD = 0x40000000 };

// A request is a dup3 with the cookie as its fourth argument, and one of these as its fifth. Files
// of different releases execute one another, so the numbers and the filter's mark never change.
enum { REQUEST_COOKIE = 0x62617374, FILTER_MARK = 0xba57 };
enum request {
  NO_REQUEST,
  REQUEST_CHECKS,   // the program starts now
  REQUEST_RELEASE,  // an executed program has a monitor of its own, which is to attach
  REQUEST_PASSAGE,  // this is that monitor
};

// start.c
extern const struct policy* policy;
extern struct space first_space;

// attaching.c. Returns in the program alone, and only if it is traced.
void attach_monitor(void);
// filter.c
void install_filter(void);

// stopping.c. The monitor sends a thread to one of these functions, on this stack.
extern struct verdict last_words;
extern uintptr_t last_stack[1024];
__attribute__((noreturn)) void stop_for_verdict(void);
__attribute__((noreturn)) void stop_for_failure(void);
__attribute__((noreturn)) void stop_for_blindness(void);
int is_needed_to_stop(long number);

// tracees.c
enum standing {
  HELD,      // has stopped before its parent told of it
  STARTING,  // runs start.c
  CHECKED,
  STOPPING,   // runs stopping.c
  UNCHECKED,  // has executed another program
  PASSING,    // is that program's monitor
};
struct shared_space;
struct tracee {
  struct tracee* next;
  int thread, process;
  enum standing standing;
  int is_spawning, child_shares_memory;
  int first_status;  // if it is held
  struct shared_space* memory;
  long number, arguments[6];  // of its last call
};
struct tracee* find_tracee(int thread);
struct tracee* add_tracee(int thread);
void set_standing(struct tracee* tracee, enum standing standing);
void remove_tracee(struct tracee* tracee);
struct space* space_of(const struct tracee* tracee);
void copy_space(struct tracee* tracee, const struct space* space);
void share_space(struct tracee* tracee, const struct tracee* other);
void drop_space(struct tracee* tracee);
void set_spawning(struct tracee* tracee, int is_spawning);
// Ends the children whose parents were killed before they could tell of them.
void end_orphans(void);
int is_process_stopping(int process);

// events.c
__attribute__((noreturn)) void watch(int process);

// calls.c. Each is for a thread that has stopped, and lets it go on.
void on_call(struct tracee* tracee);
void on_return(struct tracee* tracee);
void on_signal(const struct tracee* tracee, int signal);

// mappings.c
// Null, or why the program cannot go on; `detail` then completes the sentence.
const char* follow_mapping(const struct tracee* tracee, uintptr_t result, const char** detail);
// For a file that the program has at its start.
void add_loaded_file(const char* path, uintptr_t bias);

// exemptions.c. `pc` is the address after the call.
void note_defense_sites(uint32_t module, const struct listed_site* sites, size_t count);
void note_defense_in(const struct file* file);
int is_exempt(const struct tracee* tracee, uintptr_t pc);

static inline int may_map_code(long number) {
  return number == SYS_mmap || number == SYS_mprotect || number == SYS_pkey_mprotect;
}
static inline int spawns(long number) {
  return number == SYS_clone || number == SYS_clone3 ||
         (number >= 0 && (number == SYSCALL_FORK || number == SYSCALL_VFORK));
}
