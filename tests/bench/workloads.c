// `workloads NAME COUNT [TIMES]` does one kind of work that often, and then says hello. With TIMES,
// that many fresh processes each do it, one after another.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char* map(size_t size, int protection) {
  char* area = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (area == MAP_FAILED) exit(1);
  return area;
}

static void call(long index) { syscall(SYS_getpid); }

static void fork_and_wait(long index) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  if (child < 0 || waitpid(child, NULL, 0) != child) exit(1);
}

// Neighbors differ in protection, so that they cannot merge.
static void add_mapping(long index) {
  (void)*(volatile char*)map(4096, index % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
}

static void reserve_gibibyte(long index) { *map(1 << 30, PROT_READ | PROT_WRITE) = 1; }

static void touch_mebibyte(long index) { memset(map(1 << 20, PROT_READ | PROT_WRITE), 1, 1 << 20); }

int main(int argc, char** argv) {
  const char* names[] = {"getpid", "fork", "map", "reserve", "touch"};
  void (*works[])(long) = {call, fork_and_wait, add_mapping, reserve_gibibyte, touch_mebibyte};
  const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  for (long left = argc > 3 ? strtol(argv[3], NULL, 10) : 1; left > 1 && fork() != 0; left--) {
    int status = 1;
    if (wait(&status) < 0 || status != 0) return 1;
  }
  for (int kind = 0; kind < 5 && count > 0; kind++) {
    if (strcmp(argv[1], names[kind]) != 0) continue;
    for (long index = 0; index < count; index++) works[kind](index);
  }
  return puts("hello") < 0;
}
