// The sensitive calls of these guests: the C library's wrappers, or without one the instruction.
#pragma once

#include <freestanding.h>

#if __STDC_HOSTED__
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHANGE_MODE(path, mode) fchmodat(-100, path, mode, 0)
#define EXECUTE(path, words) execv(path, words)
#define BIND(address, size) bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr*)(address), size)
#else
#include <freestanding_syscall.h>

#ifdef __x86_64__
enum { SYSCALL_SOCKET = 41, SYSCALL_BIND = 49 };
#else
enum { SYSCALL_SOCKET = 198, SYSCALL_BIND = 200 };
#endif

#define CHANGE_MODE(path, mode) system_call(SYSCALL_FCHMODAT, -100, (long)(path), mode)
#define EXECUTE(path, words) system_call(SYSCALL_EXECVE, (long)(path), (long)(words), 0)
#define BIND(address, size) \
  system_call(SYSCALL_BIND, system_call(SYSCALL_SOCKET, 1, 1, 0), (long)(address), size)
#endif
