// The steering plugin as one writes it for SaBRe, with all the parts of that interface.
#include <getopt.h>
#include <real_syscall.h>
#include <sbr_api_defs.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "steering.h"

static char *loader, *own_path;
static long given_value;
static _Atomic long children;

// Under SaBRe a plugin stays in charge only if it starts the loader anew.
static long execute(long path, char** arguments, long environment) {
  char* command[16] = {loader, own_path, "--", (char*)path};
  for (int i = 1; arguments[i] != NULL; ++i) command[3 + i] = arguments[i];
  return real_syscall(SYS_execve, (long)loader, (long)command, environment, 0, 0, 0);
}

static long handle(long number, long a, long b, long c, long d, long e, long f, void* frame) {
  long result = 0, given[] = {a, b, c, d, e, f};
  if (number == ASK && a == CHILDREN_SEEN) return children;
  if (steer(number, given, &result)) return result;
  void* back = get_syscall_return_address(frame);
  if (number == SYS_clone && b != 0) {
    return clone_syscall(a, (void*)b, (int*)c, (int*)d, e, back, &children);
  }
  if (number == SYS_clone3) return clone3_syscall(a, b, c, 0, e, back, &children);
  if (number == SYS_vfork) {
    result = vfork_syscall();
    return result == 0 ? vfork_return_from_child(frame) : result;
  }
  if (number == SYS_execve) return execute(a, (char**)b, c);
  return real_syscall(number, given[0], b, c, d, e, f);
}

void post_clone_hook(void* context) { children += context == &children; }

static int (*real_clock)(clockid_t, struct timespec*);
static int read_clock(clockid_t clock, struct timespec* time) {
  const int result = real_clock(clock, time);
  if (clock == CLOCK_REALTIME && time->tv_sec > FAKE_SECONDS) time->tv_sec = FAKE_SECONDS;
  return result;
}
static void_void_fn in_vdso(long number, void_void_fn real) {
  if (number != SYS_clock_gettime) return real;
  real_clock = (int (*)(clockid_t, struct timespec*))real;
  return (void_void_fn)read_clock;
}

static long (*real_a64l)(const char*);
static long add_one(const char* text) { return real_a64l(text) + 1; }
static void_void_fn replace_a64l(void_void_fn real) {
  real_a64l = (long (*)(const char*))real;
  return (void_void_fn)add_one;
}

static long read_counter(void) { return FAKE_COUNTER; }
static void after_loading(bool unused) { option_value = given_value; }

void sbr_init(int* argc, char*** argv, sbr_icept_reg_fn intercept, sbr_icept_vdso_callback_fn* vdso,
              sbr_sc_handler_fn* handler, sbr_rdtsc_handler_fn* counter,
              sbr_post_load_fn* post_load, char* loader_path, char* program_path) {
  loader = loader_path;
  own_path = (*argv)[0];
  if (real_syscall(SYS_access, (long)program_path, 0, 0, 0, 0, 0) != 0) abort();
  if (getopt(*argc, *argv, "v:") == 'v') given_value = strtol(optarg, NULL, 10);
  if (*argc != 4 || strcmp((*argv)[3], "two words") != 0) abort();
  intercept(&(sbr_fn_icept_struct){"libc", "a64l", replace_a64l});
  *vdso = in_vdso;
  *handler = handle;
  *counter = read_counter;
  *post_load = after_loading;
}
