// How a plugin for SaBRe reaches the kernel. Errors are negative results.
// SPDX-License-Identifier: MIT
#pragma once

#include <linux/sched.h>

#include "sbr_old_calls.h"

long real_syscall(long number, long a, long b, long c, long d, long e, long f);

// These return in the parent only, and the child goes on in the program. SaBRe's releases differ in
// the parameters that follow the kernel's. Of those only the seventh counts: post_clone_hook gets
// it.
long clone_syscall(unsigned long flags, void* stack, int* third, int* fourth, unsigned long fifth,
                   ...);
long sabre_clone(unsigned long flags, void* stack, int* third, int* fourth, unsigned long fifth,
                 ...);
long clone3_syscall(long arguments, long size, ...);
long vfork_syscall(void);
long vfork_return_from_child(void* frame);
