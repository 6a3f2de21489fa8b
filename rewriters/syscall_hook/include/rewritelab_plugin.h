// All that a plugin of the defense syscall-hook needs. Build one with `rewritelab build`.
//
// A plugin lives in the program's process, and is called on all of its threads at once. It runs on
// a stack of its own, of 256 KiB, and the program's signal handlers wait until it returns. Its own
// system calls are never hooked. Without --libc it uses general registers only: no floating point.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
  REWRITELAB_FROM_VDSO = 1,     // a function of the vDSO, which need not enter the kernel
  REWRITELAB_FROM_LOADER = 2,   // made by the dynamic loader, which with musl is the C library too
  REWRITELAB_FROM_DEFENSE = 4,  // made by the runtime of a defense that is stacked with the hook
};

// The result of a call that a signal came before, or interrupted under SA_RESTART. Return it: the
// program's handler runs, and the program makes the call anew.
enum { REWRITELAB_RESTART = -512 };

struct rewritelab_call {
  long number;  // SYS_* of <sys/syscall.h>
  long arguments[6];
  uintptr_t site;  // the address of the program's instruction
  unsigned flags;  // REWRITELAB_FROM_*
};

// ---- What a plugin defines. Only the first is required.

// Gives the program its result: as from the kernel, a failure is a negative error number.
long rewritelab_on_call(struct rewritelab_call* call);
// Runs once, before any code of the program or its loader.
void rewritelab_on_start(int argc, char** argv, char** environment);
// Runs in a new thread, or in a child that shares memory or has a new stack, before its own code.
void rewritelab_on_child(const struct rewritelab_call* clone);
// Runs before the program's handler does. `information` is a siginfo_t.
void rewritelab_on_signal(int signal, const void* information);
// Gives the value for an instruction that reads the processor's counter, such as rdtsc.
uint64_t rewritelab_on_counter(uint64_t real);
// Code is about to run whose calls the hook will not see. `report` is one line, and names it.
void rewritelab_on_unhooked(const char* report);
// Runs after rewritelab_on_signal when a signal's default action is about to end the process. If a
// plugin defines it, such signals wait for the plugin as handlers do. SIGKILL gives no notice.
void rewritelab_on_death(int signal);

// ---- What a plugin calls.

// Makes the call with its present number and arguments. Use the pointer that the plugin was given.
// It returns in both processes after a fork, and never after exit or a successful execve.
// For rt_sigreturn it only gives the result, and sets the first argument to the ucontext_t.
long rewritelab_perform(struct rewritelab_call* call);
// A call of the plugin's own. Signals do not interrupt it, so it should not wait for long.
long rewritelab_syscall(long number, long a, long b, long c, long d, long e, long f);
// Copies the program's memory, and stops at the first bad address. Returns the bytes copied.
size_t rewritelab_read(void* to, uintptr_t from, size_t size);
// The value of an option in the SPEC, as in plugin=./mine,key=value. Null if it was not given.
const char* rewritelab_option(const char* key);

// From rewritelab_on_start: sends all calls of a named function to `replacement`, which runs as the
// program's own code does. `*original` is set before the first of them. `library` is the start of a
// library's soname, as in "libc.so"; "" is the program, and null is any of them.
void rewritelab_hook_function(const char* library, const char* name, void* replacement,
                              void** original);

// A verdict: writes "rewritelab: CHECK: detail" and raises SIGABRT.
__attribute__((noreturn)) void rewritelab_stop(const char* detail);
// No verdict: the plugin cannot go on. Writes the reason and exits with 127.
__attribute__((noreturn)) void rewritelab_fail(const char* reason);
