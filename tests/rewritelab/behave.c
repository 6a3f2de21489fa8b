// A guest for the tests of `run`. Its first argument says how to behave, or misbehave.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static char** argv;

static long number(void) { return strtol(argv[2], NULL, 10); }
static void say(const char* line) { dprintf(1, "%s\n", line); }

static void print_all(char** lines) {
  while (*lines) say(*lines++);
}

static void copy(int from, int to) {
  char bytes[4096];
  if (from < 0 || to < 0) exit(1);
  for (ssize_t size; (size = read(from, bytes, sizeof bytes)) > 0;) write(to, bytes, size);
}

static void spin(void) {
  say("ready");
  for (volatile int i = 0;; i = !i) continue;
}

static void on_signal(int caught) { write(1, "caught\n", 7); }

static void catch_and_copy(void) {
  signal(number(), on_signal);
  say("ready");
  copy(0, 1);
}

static void exit_with(int caught) { _exit(caught); }

static void catch_and_spin(void) {
  signal(number(), exit_with);
  spin();
}

static void eat(void) {
  for (;;) {
    char* more = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (more == MAP_FAILED) exit(1);
    for (int i = 0; i < 1 << 20; i += 4096) more[i] = 1;
  }
}

static void reserve(void) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  *(char*)mmap(NULL, 4UL << 30, PROT_READ | PROT_WRITE, flags, -1, 0) = 1;
  usleep(200000);
}

// Leaves a grandchild in a session of its own, as a daemon does.
static void leave_a_daemon(void) {
  if (fork() != 0) return;
  setsid();
  if (fork() != 0) _exit(0);
  for (int stream = 0; stream < 3; stream++) close(stream);
  for (;;) sleep(100);
}

// These two stop by themselves, so that a broken limit cannot harm the machine.
static void breed(void) {
  for (int i = 0; i < 40 && fork() > 0; i++) continue;
  sleep(20);
}

static void hoard(void) {
  for (int i = 0; i < 200; i++) dup(1);
  sleep(20);
}

static void flood(void) {
  static const char zeros[65536];
  while (write(1, zeros, sizeof zeros) > 0) continue;
}

static int is(const char* mode) { return strcmp(argv[1], mode) == 0; }

int main(int argc, char** arguments) {
  argv = arguments;
  if (is("exit")) return number();
  if (is("raise")) raise(number());
  if (is("crash")) *(volatile char*)number() = 0;
  if (is("arguments")) print_all(argv);
  if (is("environment")) print_all(environ);
  if (is("copy")) copy(argc > 2 ? number() : 0, 1);
  if (is("complain")) copy(0, 2);
  if (is("read")) copy(open(argv[2], O_RDONLY), 1);
  if (is("write")) copy(0, open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0644));
  if (is("terminals")) dprintf(1, "%d%d%d\n", isatty(0), isatty(1), isatty(2));
  if (is("unknown-call")) return syscall(1000) == -1;
  if (is("catch")) catch_and_copy();
  if (is("catch-spinning")) catch_and_spin();
  if (is("daemon") || is("daemon-and-spin")) leave_a_daemon();
  if (is("spin") || is("daemon-and-spin")) spin();
  if (is("eat") || (is("eat-in-a-child") && fork() == 0)) eat();
  if (is("eat-in-a-child")) spin();
  if (is("execute") && execv(argv[2], argv + 2)) return errno;
  if (is("breed")) breed();
  if (is("hoard")) hoard();
  if (is("reserve")) reserve();
  if (is("flood")) flood();
  return 0;
}
