// The C library's constants, with Linux's extensions, and those that only some ISAs' headers have.
// Include it before any header of the C library.
// SPDX-License-Identifier: MIT
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <asm/unistd.h>
#include <fcntl.h>
#include <sys/mman.h>

enum { ARCH_SET_GS = 0x1001, ARCH_SET_FS, ARCH_GET_FS, ARCH_GET_GS };
enum { IOCTL_FICLONE = 0x40049409 };

// The one ISA that has arch_prctl also swaps clone's last two arguments.
#ifdef __NR_arch_prctl
enum { CLONE_CHILD_ARGUMENT = 3, CLONE_TLS_ARGUMENT = 4 };
#else
enum { CLONE_TLS_ARGUMENT = 3, CLONE_CHILD_ARGUMENT = 4 };
#endif
