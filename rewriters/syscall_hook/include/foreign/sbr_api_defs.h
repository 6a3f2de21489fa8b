// The types that a plugin for SaBRe is written in. docs/plugins.md says how they behave here.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdbool.h>

#include "sbr_old_calls.h"

// Plugins keep their rdtsc handler, and the parameter for it, under this name.
#if __has_builtin(__builtin_ia32_rdtsc) && !defined(__NX_INTERCEPT_RDTSC)
#define __NX_INTERCEPT_RDTSC
#endif

// Stands for a function of any type.
typedef void (*void_void_fn)(void);

// A call's number, its six arguments, and a value for get_syscall_return_address.
typedef long (*sbr_sc_handler_fn)(long, long, long, long, long, long, long, void*);
// Gives the value of the processor's counter.
typedef long (*sbr_rdtsc_handler_fn)(void);
// From the number of a vDSO function's call, and that function, to its replacement.
typedef void_void_fn (*sbr_icept_vdso_callback_fn)(long, void_void_fn);
// Runs after sbr_init.
typedef void (*sbr_post_load_fn)(bool);

// From a function of the program to its replacement.
typedef void_void_fn (*sbr_icept_callback_fn)(void_void_fn);
typedef struct sbr_fn_icept {
  const char *lib_name, *fn_name;
  sbr_icept_callback_fn icept_callback;
} sbr_fn_icept_struct;
typedef void (*sbr_icept_reg_fn)(const sbr_fn_icept_struct*);

struct syscall_stackframe;
void* get_syscall_return_address(struct syscall_stackframe* frame);
