// Joins the runtime to a plugin that has a C library.
//
// Each callback saves the program's vector state and switches to the plugin's thread pointer, and
// `perform` undoes both for as long as it takes. The functions that the runtime calls do nothing
// but call the assembly that saves, so that no compiler has reason to touch a vector before it.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <elf.h>
#include <string.h>

extern hidden const Elf64_Ehdr __ehdr_start;

struct hook_callbacks rewritelab_callbacks;

long rewritelab_switch_and_perform(struct thread* thread, struct rewritelab_call* call) {
  struct visit* visit = thread->visit;
  set_thread_pointer(visit->program_pointer);
  const long result = rewritelab_restoring_vectors(
      call, (long (*)(void*))rewritelab_services.perform, visit->vectors);
  rewritelab_resume(thread, visit);
  return result;
}

long rewritelab_perform(struct rewritelab_call* call) {
  struct thread* thread = rewritelab_thread;
  if (thread == NULL || thread->visit->call == NULL) {
    rewritelab_fail("rewritelab_perform works only within rewritelab_on_call");
  }
  return rewritelab_perform_with_care(thread, call);
}

static long serve_call(void* call, void* unused, void* vectors) {
  struct visit visit = {.call = call, .vectors = vectors};
  visit.first_argument = visit.call->arguments[0];
  rewritelab_enter(&visit);
  const long result = rewritelab_callbacks.on_call(call);
  set_thread_pointer(visit.program_pointer);
  return result;
}

static long serve_child(void* clone, void* unused, void* vectors) {
  struct visit visit = {0};
  rewritelab_enter_child(&visit, clone);
  if (rewritelab_callbacks.on_child != NULL) rewritelab_callbacks.on_child(clone);
  set_thread_pointer(visit.program_pointer);
  return 0;
}

static long serve_signal(void* signal, void* information, void* vectors) {
  struct visit visit = {0};
  rewritelab_enter(&visit);
  rewritelab_callbacks.on_signal((int)(intptr_t)signal, information);
  set_thread_pointer(visit.program_pointer);
  return 0;
}

static long serve_counter(void* real, void* unused, void* vectors) {
  struct visit visit = {0};
  rewritelab_enter(&visit);
  const uint64_t value = rewritelab_callbacks.on_counter((uintptr_t)real);
  set_thread_pointer(visit.program_pointer);
  return (long)value;
}

static long serve_unhooked(void* report, void* unused, void* vectors) {
  struct visit visit = {0};
  rewritelab_enter(&visit);
  rewritelab_callbacks.on_unhooked(report);
  rewritelab_flush(0, UINT_MAX);  // an execve may follow at once
  set_thread_pointer(visit.program_pointer);
  return 0;
}

static long serve_death(void* signal, void* unused, void* vectors) {
  struct visit visit = {0};
  rewritelab_enter(&visit);
  rewritelab_callbacks.on_death((int)(intptr_t)signal);
  rewritelab_flush(0, UINT_MAX);
  set_thread_pointer(visit.program_pointer);
  return 0;
}

static long on_call(struct rewritelab_call* call) {
  return rewritelab_saving_vectors(call, NULL, serve_call);
}
static void on_child(const struct rewritelab_call* clone) {
  rewritelab_saving_vectors((void*)clone, NULL, serve_child);
}
static void on_signal(int signal, const void* information) {
  rewritelab_saving_vectors((void*)(intptr_t)signal, (void*)information, serve_signal);
}
static uint64_t on_counter(uint64_t real) {
  return (uint64_t)rewritelab_saving_vectors((void*)real, NULL, serve_counter);
}
static void on_unhooked(const char* report) {
  rewritelab_saving_vectors((void*)report, NULL, serve_unhooked);
}
static void on_death(int signal) {
  rewritelab_saving_vectors((void*)(intptr_t)signal, NULL, serve_death);
}

static const Elf64_auxv_t* auxiliary_vector(char** environment) {
  while (*environment != NULL) ++environment;
  return (const Elf64_auxv_t*)(environment + 1);
}

// The environment and auxiliary vector for musl. They are copies, since programs reuse theirs.
// musl must find the plugin's headers, and not the vDSO, which leads back into the hook.
static char** own_environment(char** environment) {
  const Elf64_auxv_t* entry = auxiliary_vector(environment);
  const Elf64_auxv_t* last = entry;
  while (last->a_type != AT_NULL) ++last;
  const size_t size = (size_t)((const char*)(last + 1) - (char*)environment);
  char** copy = (char**)malloc(size);
  if (copy == NULL) rewritelab_services.fail("there is no memory for the plugin's C library");
  memcpy((void*)copy, (void*)environment, size);
  for (char** variable = copy; *variable != NULL; ++variable) {
    char* text = strdup(*variable);
    if (text != NULL) *variable = text;
  }
  for (Elf64_auxv_t* own = (Elf64_auxv_t*)auxiliary_vector(copy); own->a_type != AT_NULL; ++own) {
    uint64_t* value = &own->a_un.a_val;
    if (own->a_type == AT_PHDR) *value = (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff;
    if (own->a_type == AT_PHNUM) *value = __ehdr_start.e_phnum;
    if (own->a_type == AT_SYSINFO_EHDR) own->a_type = AT_IGNORE;
  }
  return copy;
}

static long serve_start(void* services, void* callbacks, void* vectors) {
  rewritelab_services = *(const struct hook_services*)services;
  const int argc = (int)rewritelab_services.stack[0];
  char** argv = (char**)rewritelab_services.stack + 1;
  char** environment = argv + argc + 1;
  const uintptr_t program_pointer = thread_pointer();
  __init_libc(own_environment(environment), argv[0]);
  __syscall(SYS_set_tid_address, 0);  // musl has set it, but it is the program's to set
  rewritelab_start_threads();
  rewritelab_start_process();
  set_thread_pointer(program_pointer);

  struct visit visit = {0};
  rewritelab_enter_anew(&visit, NULL);
  struct hook_callbacks* own = &rewritelab_callbacks;
  *own =
      (struct hook_callbacks){rewritelab_on_call,    rewritelab_on_child,    rewritelab_on_signal,
                              rewritelab_on_counter, rewritelab_on_unhooked, rewritelab_on_death};
  __libc_start_init();
  if (rewritelab_on_start != NULL) rewritelab_on_start(argc, argv, environment);
  *(struct hook_callbacks*)callbacks =
      (struct hook_callbacks){on_call,
                              on_child,
                              own->on_signal ? on_signal : NULL,
                              own->on_counter ? on_counter : NULL,
                              own->on_unhooked ? on_unhooked : NULL,
                              own->on_death ? on_death : NULL};
  set_thread_pointer(program_pointer);
  return 0;
}

// Vector registers hold nothing yet, but the program may expect them as the kernel left them.
void rewritelab_entry(const struct hook_services* services, struct hook_callbacks* callbacks) {
  unsigned long capabilities = 0, capabilities2 = 0;
  char** environment = (char**)services->stack + services->stack[0] + 2;
  for (const Elf64_auxv_t* at = auxiliary_vector(environment); at->a_type != AT_NULL; ++at) {
    if (at->a_type == AT_HWCAP) capabilities = at->a_un.a_val;
    if (at->a_type == AT_HWCAP2) capabilities2 = at->a_un.a_val;
  }
  detect_features(capabilities, capabilities2);
  rewritelab_saving_vectors((void*)services, callbacks, serve_start);
}
