// Short ways to make and read files, for the guests that check them.
#pragma once

#include "check.h"
//
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <time.h>

static inline void put(int descriptor, const char* text) {
  CHECK_EQ(write(descriptor, text, strlen(text)), strlen(text));
}

// What one read gives. Good until the next call.
static inline const char* take(int descriptor) {
  static char text[1 << 14];
  text[CHECK_OK(read(descriptor, text, sizeof text - 1))] = 0;
  return text;
}

// Gives a descriptor for reading and writing, at the file's start.
static inline int file_with(const char* path, const char* text) {
  const int descriptor = CHECK_OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644));
  CHECK_EQ(pwrite(descriptor, text, strlen(text), 0), strlen(text));
  return descriptor;
}

static inline void make_file(const char* path, const char* text) { close(file_with(path, text)); }

static inline const char* text_of(const char* path) {
  const int descriptor = CHECK_OK(open(path, O_RDONLY));
  const char* text = take(descriptor);
  close(descriptor);
  return text;
}

static inline const char* target_of(const char* path) {
  static char text[4096];
  text[CHECK_OK(readlink(path, text, sizeof text - 1))] = 0;
  return text;
}

// Of the name itself, if it is a link.
static inline struct stat status_of(const char* path) {
  struct stat status;
  CHECK_OK(lstat(path, &status));
  return status;
}

static inline struct stat status_of_open(int descriptor) {
  struct stat status;
  CHECK_OK(fstat(descriptor, &status));
  return status;
}

static inline int events_now(int descriptor) {
  struct pollfd request = {descriptor, POLLIN | POLLOUT | POLLRDHUP, 0};
  CHECK_OK(poll(&request, 1, 0));
  return request.revents;
}

static inline void await(int descriptor, short events) {
  struct pollfd request = {descriptor, events, 0};
  CHECK_EQ(poll(&request, 1, 20000), 1);
}

static inline long milliseconds_now(void) {
  struct timespec now;
  CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &now));
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline void close_both(const int ends[2]) {
  CHECK_OK(close(ends[0]));
  CHECK_OK(close(ends[1]));
}

// A child that exits 0 after the block: `pid_t child = IN_CHILD({ … });`
#define IN_CHILD(...)                       \
  ({                                        \
    const pid_t started = CHECK_OK(fork()); \
    if (started == 0) {                     \
      __VA_ARGS__;                          \
      _exit(0);                             \
    }                                       \
    started;                                \
  })
