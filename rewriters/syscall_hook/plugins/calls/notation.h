// The words in which list.inc and commands.c spell out arguments. Private to this folder.
// SPDX-License-Identifier: MIT
#pragma once

#include <sys/epoll.h>
#include <sys/stat.h>

#include "guest.h"
#include "rewriters/syscall_hook/plugins/calls/calls.h"

// Values of 32 bits and of 64.
#define V(type) {TYPE_##type, ACCESS_NONE, EXTENT_VALUE, 0, 4}
#define WIDE(type) {TYPE_##type, ACCESS_NONE, EXTENT_VALUE, 0, 8}
#define INT V(SIGNED)
#define UINT V(UNSIGNED)
#define FLAGS V(HEX)
#define FD V(DESCRIPTOR)
#define AT V(DIRECTORY)
#define PID V(PROCESS)
#define UID V(USER)
#define LONG WIDE(SIGNED)
#define SIZE WIDE(UNSIGNED)
#define WORD WIDE(HEX)
#define POINTER WIDE(ADDRESS)
#define UNUSED {TYPE_UNUSED, ACCESS_NONE, EXTENT_VALUE, 0, 0}

#define ACCESS_IN ACCESS_READS
#define ACCESS_OUT ACCESS_WRITES
#define ACCESS_BOTH (ACCESS_READS | ACCESS_WRITES)
#define MEMORY(access, type, extent, counter, size) \
  {TYPE_##type, ACCESS_##access, EXTENT_##extent, counter, size}

#define OPAQUE MEMORY(BOTH, ADDRESS, OPAQUE, 0, 0)
#define ANYTHING MEMORY(BOTH, HEX, OPAQUE, 0, 0)
#define PATH MEMORY(IN, PATH, STRING, 0, 1)
#define STRING MEMORY(IN, TEXT, STRING, 0, 1)
#define STRINGS(type) MEMORY(IN, type, STRINGS, 0, 8)
#define FIXED(access, type, size) MEMORY(access, type, FIXED, 0, size)
#define RECORD(access, size) FIXED(access, RECORD, size)
#define IN(type) FIXED(IN, type, SIZE_OF_##type)
#define OUT(type) FIXED(OUT, type, SIZE_OF_##type)
#define BOTH(type) FIXED(BOTH, type, SIZE_OF_##type)
#define ARRAY(access, type, counter) MEMORY(access, type, COUNTED, counter, SIZE_OF_##type)
#define SIZED(access, type, counter) MEMORY(access, type, COUNTED, counter, 1)
#define GIVEN(counter) SIZED(IN, BYTES, counter)
#define FILLED(type, counter) MEMORY(OUT, type, RESULT, counter, SIZE_OF_##type)
#define PAIR(access, type) FIXED(access, type, 2 * SIZE_OF_##type)
#define VECTORS(access, counter) MEMORY(access, IOVEC, VECTORS, counter, 16)
#define PEER(counter) MEMORY(OUT, SOCKADDR, LENGTH_AT, counter, 1)
#define LENGTH FIXED(BOTH, SIGNED, 4)
#define OFFSET FIXED(BOTH, UNSIGNED, 8)
#define FD_BITS MEMORY(BOTH, FD_SET, BITS, 0, 8)

// The kernel's sizes, which for sigset_t and termios are not the C library's.
enum {
  SIZE_OF_BINARY = 1,
  SIZE_OF_BYTES = 1,
  SIZE_OF_CPU_SET = 1,
  SIZE_OF_DESCRIPTOR = 4,
  SIZE_OF_DIRENTS = 1,
  SIZE_OF_EPOLL_EVENT = sizeof(struct epoll_event),
  SIZE_OF_FLOCK = 32,
  SIZE_OF_ITIMERSPEC = 32,
  SIZE_OF_ITIMERVAL = 32,
  SIZE_OF_MASK_AND_SIZE = 16,
  SIZE_OF_POLLFD = 8,
  SIZE_OF_REMAINDER = 16,
  SIZE_OF_RLIMIT = 16,
  SIZE_OF_RUSAGE = 144,
  SIZE_OF_SIGACTION = sizeof(struct signal_action),
  SIZE_OF_SIGINFO = 128,
  SIZE_OF_SIGNAL_STACK = 24,
  SIZE_OF_SIGNED = 4,
  SIZE_OF_SIGSET = 8,
  SIZE_OF_STAT = sizeof(struct stat),
  SIZE_OF_STATFS = 120,
  SIZE_OF_STATX = 256,
  SIZE_OF_SYSINFO = 112,
  SIZE_OF_TERMIOS = 36,
  SIZE_OF_TIMESPEC = 16,
  SIZE_OF_TIMEVAL = 16,
  SIZE_OF_TIMEZONE = 8,
  SIZE_OF_TMS = 32,
  SIZE_OF_USER = 4,
  SIZE_OF_UTSNAME = 390,
  SIZE_OF_WAIT_STATUS = 4,
  SIZE_OF_WINSIZE = 8,
};

#define COUNT_OF(...) \
  (sizeof((struct argument_type[]){UNUSED, __VA_ARGS__}) / sizeof(struct argument_type) - 1)
