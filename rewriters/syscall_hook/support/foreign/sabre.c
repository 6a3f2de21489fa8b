// Runs a plugin that was written for SaBRe.
//
// sbr_init has had several lists of parameters. The build reads which from the plugin, and defines
// REWRITELAB_SABRE_COUNTER if one of them is for an rdtsc handler.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/foreign/forwarding.h"
//
#include <fcntl.h>
#include <string.h>

#include "rewriters/syscall_hook/include/foreign/real_syscall.h"
#include "rewriters/syscall_hook/include/foreign/sbr_api_defs.h"

void sbr_init(int* argc, char*** argv, sbr_icept_reg_fn intercept, sbr_icept_vdso_callback_fn* vdso,
              sbr_sc_handler_fn* handler,
#ifdef REWRITELAB_SABRE_COUNTER
              sbr_rdtsc_handler_fn* counter,
#endif
              sbr_post_load_fn* post_load, char* loader_path, char* program_path);

// Plugins put this in front of each execve, to stay in charge. No such file is needed.
static char loader_path[] = "sabre";
static char program_path[PATH_MAX];
static sbr_sc_handler_fn handler;
static sbr_rdtsc_handler_fn counter;

// ---- The kernel

// From `sabre PLUGIN OPTIONS -- PROGRAM ARGUMENTS` to the program itself.
static long execute_directly(char** command, long environment) {
  while (*command != NULL && strcmp(*command, "--") != 0) ++command;
  if (*command == NULL || command[1] == NULL) return -ENOENT;
  // The plugin has put the path in place of the name that the program asked for.
  const struct rewritelab_call* asked = rewritelab_consulted();
  char* path = command[1];
  if (asked != NULL && asked->number == SYS_execve && (char*)asked->arguments[0] == path) {
    rewritelab_read((void*)&command[1], (uintptr_t)asked->arguments[1], sizeof *command);
  }
  const long result =
      rewritelab_forward(SYS_execve, (long)path, (long)&command[1], environment, 0, 0, 0);
  command[1] = path;
  return result;
}

long real_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_execve && (char*)a == loader_path) return execute_directly((char**)b, c);
#ifdef SBR_OLD_CALLS
  switch (number) {
    case SYS_open: return rewritelab_forward(SYS_openat, AT_FDCWD, a, b, c, 0, 0);
    case SYS_access: return rewritelab_forward(SYS_faccessat, AT_FDCWD, a, b, 0, 0, 0);
    case SYS_readlink: return rewritelab_forward(SYS_readlinkat, AT_FDCWD, a, b, c, 0, 0);
    case SYS_mkdir: return rewritelab_forward(SYS_mkdirat, AT_FDCWD, a, b, 0, 0, 0);
    case SYS_unlink: return rewritelab_forward(SYS_unlinkat, AT_FDCWD, a, 0, 0, 0, 0);
    case SYS_stat: return rewritelab_forward(SYS_newfstatat, AT_FDCWD, a, b, 0, 0, 0);
    case SYS_lstat:
      return rewritelab_forward(SYS_newfstatat, AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW, 0, 0);
  }
#endif
  return rewritelab_forward(number, a, b, c, d, e, f);
}

// SaBRe has these to keep a plugin from hooking itself, which cannot happen here.
__attribute__((weak)) void enter_plugin(void) {}
__attribute__((weak)) void exit_plugin(void) {}
__attribute__((weak)) bool calling_from_plugin(void) { return true; }
__attribute__((weak)) bool is_vdso_ready(void) { return true; }

// ---- The vDSO

typedef long vdso_function(long, long, long);

static long real_clock_gettime(long a, long b, long c) {
  return real_syscall(SYS_clock_gettime, a, b, c, 0, 0, 0);
}
static long real_getcpu(long a, long b, long c) {
  return real_syscall(SYS_getcpu, a, b, c, 0, 0, 0);
}
static long real_gettimeofday(long a, long b, long c) {
  return real_syscall(SYS_gettimeofday, a, b, c, 0, 0, 0);
}
#ifndef SBR_OLD_CALLS
static long real_time(long a, long b, long c) { return real_syscall(SYS_time, a, b, c, 0, 0, 0); }
#endif

static struct {
  long number;
  vdso_function *real, *replacement;
} vdso[] = {
    {SYS_clock_gettime, real_clock_gettime, NULL},
    {SYS_getcpu, real_getcpu, NULL},
    {SYS_gettimeofday, real_gettimeofday, NULL},
#ifndef SBR_OLD_CALLS
    {SYS_time, real_time, NULL},
#endif
};
enum { VDSO_FUNCTIONS = sizeof vdso / sizeof *vdso };

// ---- The plugin

// SaBRe starts a plugin after the loader has done its work, and plugins count on that: some index
// tables that end before the loader's rseq. musl's loader is its C library too, and so is shown.
static _Atomic bool has_started;

static void* notice_musl(void* original, void* unused) {
  has_started = true;
  return original;
}

long rewritelab_consult(const struct rewritelab_call* call) {
  const long* given = call->arguments;
  if (!has_started && !(call->flags & REWRITELAB_FROM_LOADER)) has_started = true;
  for (int i = 0; (call->flags & REWRITELAB_FROM_VDSO) && i < VDSO_FUNCTIONS; ++i) {
    if (vdso[i].number != call->number || vdso[i].replacement == NULL) continue;
    const long result = vdso[i].replacement(given[0], given[1], given[2]);
    return call->number == SYS_time ? result : (int)result;
  }
  if (handler == NULL || !has_started) {
    return real_syscall(call->number, given[0], given[1], given[2], given[3], given[4], given[5]);
  }
  return handler(call->number, given[0], given[1], given[2], given[3], given[4], given[5],
                 (void*)call);
}

static uint64_t read_counter(uint64_t real) { return (uint64_t)counter(); }

static void* ask_for_replacement(void* original, void* callback) {
  return (void*)((sbr_icept_callback_fn)callback)((void_void_fn)original);
}

static void intercept(const sbr_fn_icept_struct* request) {
  const char* file = strrchr(program_path, '/');
  const bool own = request->lib_name != NULL && file && strcmp(file + 1, request->lib_name) == 0;
  rewritelab_replace(own ? "" : request->lib_name, request->fn_name, ask_for_replacement,
                     (void*)request->icept_callback);
}

// The plugin's name, and then the option `args`, split at the spaces that are outside quotes.
static char** plugin_command(int* count) {
  const char* name = rewritelab_option("plugin");
  const char* text = rewritelab_option("args");
  if (text == NULL) text = "";
  char** words = (char**)calloc(strlen(text) + 2, sizeof *words);
  char* to = malloc(strlen(text) + 1);
  if (words == NULL || to == NULL) rewritelab_fail("there is no memory for the plugin's arguments");
  words[0] = strdup(name == NULL ? "plugin" : name);
  for (*count = 1; *(text += strspn(text, " ")) != 0; *to++ = 0) {
    words[(*count)++] = to;
    for (char quote = 0; *text != 0 && (quote != 0 || *text != ' '); ++text) {
      if (quote == 0 ? *text == '\'' || *text == '"' : *text == quote) {
        quote ^= *text;
      } else {
        *to++ = *text;
      }
    }
  }
  return words;
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  if (readlink("/proc/self/exe", program_path, sizeof program_path - 1) < 0) {
    strncpy(program_path, argc > 0 ? argv[0] : "", sizeof program_path - 1);
  }
  rewritelab_replace(NULL, "__dls3", notice_musl, NULL);
  static int count;
  static char** words;
  words = plugin_command(&count);
  sbr_icept_vdso_callback_fn replace_in_vdso = NULL;
  sbr_post_load_fn post_load = NULL;
  sbr_init(&count, &words, intercept, &replace_in_vdso, &handler,
#ifdef REWRITELAB_SABRE_COUNTER
           &counter,
#endif
           &post_load, loader_path, program_path);
  if (post_load != NULL) post_load(false);
  for (int i = 0; replace_in_vdso != NULL && i < VDSO_FUNCTIONS; ++i) {
    vdso[i].replacement =
        (vdso_function*)replace_in_vdso(vdso[i].number, (void_void_fn)vdso[i].real);
  }
  if (counter != NULL) rewritelab_callbacks.on_counter = read_counter;
}
