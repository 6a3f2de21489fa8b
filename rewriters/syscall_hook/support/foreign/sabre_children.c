// The functions with which a plugin for SaBRe starts threads and processes.
//
// Under SaBRe they send the child back to the program by hand. Here `perform` does that, and all
// that is left is to bring the plugin's context to its post_clone_hook.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/foreign/forwarding.h"
//
#include <stdarg.h>
#include <stdatomic.h>

#include "rewriters/syscall_hook/include/foreign/real_syscall.h"
#include "rewriters/syscall_hook/include/foreign/sbr_api_defs.h"

__attribute__((weak)) void post_clone_hook(void* context);

enum { MOST_BIRTHS = 256 };  // of children that are yet to start; one more waits for a place

static struct {
  _Atomic uintptr_t key;
  void* context;
} births[MOST_BIRTHS];

// Only a call of the program's has a place for the child to go on from.
static const long* spawning_arguments(void) {
  const struct rewritelab_call* asked = rewritelab_consulted();
  if (asked == NULL) rewritelab_fail("the plugin can clone only from its system-call handler");
  return asked->arguments;
}

// Gives the context that was left under this key, and frees its place.
static void* take_context(uintptr_t key) {
  for (int i = 0; key != 0 && i < MOST_BIRTHS; ++i) {
    if (births[i].key != key) continue;
    void* context = births[i].context;
    births[i].key = 0;
    return context;
  }
  return NULL;
}

static long spawn(long number, const long* given, uint64_t flags, uintptr_t key, void* context) {
  if (post_clone_hook == NULL || context == NULL) key = 0;
  for (int i = 0; key != 0; i = (i + 1) % MOST_BIRTHS) {
    if (atomic_compare_exchange_strong(&births[i].key, &(uintptr_t){0}, key)) {
      births[i].context = context;
      break;
    }
  }
  const long result =
      rewritelab_forward(number, given[0], given[1], given[2], given[3], given[4], given[5]);
  if (result <= 0 || (flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM) take_context(key);
  return result;
}

// A child of clone is known by its stack. One of clone3 is known by its thread pointer, since its
// parent may have reused the structure by the time that it starts.
void rewritelab_on_child(const struct rewritelab_call* clone) {
  if (post_clone_hook == NULL) return;
  const uintptr_t pointer = rewritelab_thread->visit->program_pointer;
  post_clone_hook(take_context(clone->number == SYS_clone ? clone->arguments[1] : pointer));
}

// The order of the last three differs by ISA, but plugins pass them on as they came.
long clone_syscall(unsigned long flags, void* stack, int* third, int* fourth, unsigned long fifth,
                   ...) {
  va_list rest;
  va_start(rest, fifth);
  va_arg(rest, void*);  // the return address
  void* context = va_arg(rest, void*);
  va_end(rest);
  const long* asked = spawning_arguments();
  const long given[] = {(long)flags, (long)stack, (long)third, (long)fourth, (long)fifth, asked[5]};
  return spawn(SYS_clone, given, flags, (uintptr_t)asked[1], context);
}

long sabre_clone(unsigned long flags, void* stack, int* third, int* fourth, unsigned long fifth,
                 ...) __attribute__((alias("clone_syscall")));

long clone3_syscall(long arguments, long size, ...) {
  va_list rest;
  va_start(rest, size);
  for (int i = 0; i < 4; ++i) va_arg(rest, long);  // three registers and the return address
  void* context = va_arg(rest, void*);
  va_end(rest);
  const long* asked = spawning_arguments();
  const long given[] = {arguments, size, asked[2], asked[3], asked[4], asked[5]};
  struct clone_args wish = {0};
  rewritelab_read(&wish, (uintptr_t)arguments, CLONE_ARGS_SIZE_VER0);
  const uintptr_t inherited = rewritelab_thread->visit->program_pointer;
  return spawn(SYS_clone3, given, wish.flags, wish.flags & CLONE_SETTLS ? wish.tls : inherited,
               context);
}

// Plugins use it for a clone with CLONE_VFORK too, so the program's own call is what to make.
long vfork_syscall(void) {
  const long* given = spawning_arguments();
  return rewritelab_forward(rewritelab_consulted()->number, given[0], given[1], given[2], given[3],
                            given[4], given[5]);
}

long vfork_return_from_child(void* frame) { return 0; }

void* get_syscall_return_address(struct syscall_stackframe* frame) {
  return (void*)(((const struct rewritelab_call*)frame)->site + SYSTEM_CALL_SIZE);
}
