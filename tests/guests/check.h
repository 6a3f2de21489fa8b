// What a self-checking guest is made of. It says what real Linux does, so it must pass there first.
//
//   CASE(pipe_has_two_ends) {
//     int ends[2];
//     CHECK_OK(pipe(ends));
//     CHECK_FAILS(read(ends[1], ends, 1), EBADF);
//   }
//   int main(int argc, char** argv) { return run_cases(argc, argv); }
//
// Include this file first. Cases run in order in one process, in an empty working directory, so
// each leaves signals and descriptors as it found them. A guest prints "ok" and exits 0, or names
// the failed line on stderr and exits 1. `GUEST a b` runs only those cases; `GUEST -a -b` all
// others.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#endif
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_CASES = 64 };
static struct {
  const char* name;
  void (*run)(void);
} cases[MAX_CASES];
static int case_count;
static const char* current_case = "main";

#define CASE(title)                                                 \
  static void case_##title(void);                                   \
  __attribute__((constructor)) static void register_##title(void) { \
    cases[case_count].name = #title;                                \
    cases[case_count++].run = case_##title;                         \
  }                                                                 \
  static void case_##title(void)

__attribute__((noreturn, cold)) static inline void check_failed(int line, const char* text,
                                                                long actual, long expected) {
  dprintf(2, "FAILED %s, line %d: %s: got %ld (%#lx), expected %ld (%#lx); errno %d\n",
          current_case, line, text, actual, actual, expected, expected, errno);
  _exit(1);
}

static inline void check_equal(int line, const char* text, long actual, long expected) {
  if (actual != expected) check_failed(line, text, actual, expected);
}

static inline long check_ok(int line, const char* text, long result) {
  if (result == -1) check_failed(line, text, result, 0);
  return result;
}

static inline void check_fails(int line, const char* text, long result, int error) {
  check_equal(line, text, result, -1);
  check_equal(line, text, errno, error);
}

static inline void check_text(int line, const char* text, const char* actual,
                              const char* expected) {
  if (actual && strcmp(actual, expected) == 0) return;
  dprintf(2, "FAILED %s, line %d: %s: got \"%s\", expected \"%s\"\n", current_case, line, text,
          actual ? actual : "(null)", expected);
  _exit(1);
}

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__LINE__, #condition, 0, 1))
#define CHECK_EQ(actual, expected) check_equal(__LINE__, #actual, (long)(actual), (long)(expected))
#define CHECK_TEXT(actual, expected) check_text(__LINE__, #actual, actual, expected)
// The call does not return -1. Gives what it returned.
#define CHECK_OK(call) check_ok(__LINE__, #call, (long)(call))
// The call returns -1 and sets errno to `error`.
#define CHECK_FAILS(call, error) check_fails(__LINE__, #call, (long)(call), error)

// How a child ended: its exit status, or minus its signal.
static inline int ending_of(pid_t child) {
  int status = 0;
  CHECK_EQ(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// Starts a child that runs `body` and exits 0, and that leaves no core file if it dies.
static inline pid_t start_child(void (*body)(void)) {
  pid_t child = (pid_t)CHECK_OK(fork());
  if (child == 0) {
    const struct rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
    body();
    _exit(0);
  }
  return child;
}

static inline int is_selected(const char* name, int argc, char** argv) {
  int excluding = argc == 1 || argv[1][0] == '-';
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i] + excluding, name) == 0) return !excluding;
  }
  return excluding;
}

static inline int run_cases(int argc, char** argv) {
  int selected = 0;
  for (int i = 0; i < case_count; i++) {
    if (!is_selected(cases[i].name, argc, argv)) continue;
    current_case = cases[i].name;
    cases[i].run();
    selected++;
  }
  CHECK(selected > 0);
  CHECK_EQ(write(1, "ok\n", 3), 3);
  return 0;
}
