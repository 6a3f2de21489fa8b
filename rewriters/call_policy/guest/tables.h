// The policy of syscall-allowlist and bastion, as tables.py writes it. It is mapped read-only.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// The offset is from the start of the policy.
struct table {
  uint32_t offset, count;
};

enum { CALL_NUMBERS = 512 };
struct call_set {
  uint64_t words[CALL_NUMBERS / 64];
};

enum { CONTEXT_CALL_TYPE = 1, CONTEXT_CONTROL_FLOW = 2, CONTEXT_ARGUMENTS = 4 };

// How to find the caller's frame. The frame's top is the caller's stack pointer after the return.
enum { FRAME_UNKNOWN, FRAME_ABOVE_STACK_POINTER, FRAME_ABOVE_FRAME_POINTER, FRAME_OUTERMOST };
enum { IN_ITS_REGISTER = 0, NOT_KEPT = 1 };
struct frame_rule {
  int32_t kind;
  int32_t distance;        // of the top, from the register that `kind` names
  int32_t return_address;  // where it is saved, from the top; or IN_ITS_REGISTER
  int32_t frame_pointer;   // the same for the caller's frame pointer; or NOT_KEPT
};

// What a register holds, in terms of the registers that its function was entered with.
enum { VALUE_UNKNOWN, VALUE_CONSTANT, VALUE_ADDRESS, VALUE_PARAMETER };
struct value {
  int64_t number;  // the constant, an address in the module, or which of the parameters
  int32_t kind;
  int32_t is_narrow;  // only the low 32 bits are known
};
// A call's parameters; at a system call, its six arguments and then its number.
enum { VALUES = 8, NUMBER_VALUE = 6 };
struct value_row {
  uint32_t values[VALUES];  // in the policy's `values`
};

enum {
  ENTERED_INDIRECTLY = 1,  // the program has a pointer to it, or to one that ends by jumping to it
  ENTERED_FROM_OUTSIDE = 2,  // the same for code that is loaded later
  JUMPS_INDIRECTLY = 4,      // it, or one that it jumps to, may end by jumping through a pointer
  STARTS_PROGRAM = 8,        // nothing called it
  BINDS_LAZILY = 16,         // the loader's, which any call through a PLT may lead to
  CROSSES_MODULES = 32,      // it ends by jumping to a name that the loader binds
};
struct function {
  uint32_t flags;
  uint32_t name;       // in the policy's `text`
  struct table tails;  // the functions that it reaches by jumps alone, by their numbers
};
struct tail {
  uint32_t function;
  uint32_t row;  // that one's parameters
};

// A call or a system call, by the address after it.
enum { CALLS_INDIRECTLY = -1, CALLS_KERNEL = -2 };
struct place {
  uint32_t offset;  // from the module's `begin`
  uint32_t function;
  int32_t callee;  // a function's number, or one of the above
  uint32_t rule, row;
  uint32_t numbers;  // at a system call, those that it makes: one of the policy's `sets`
};

struct module {
  uint64_t begin, end;  // of its code, as the file has it
  uint64_t offset;      // of `begin` in the file
  // A mapped file is this module if that stretch of it has this hash.
  uint64_t proof_offset, proof_size, proof_hash;
  uint32_t name;   // its soname
  uint32_t added;  // the offset from which the code is another defense's
  struct table places;
  struct table open_sites;
  struct table taken;  // the offsets that it has pointers to; a new context returns to one
};

// A system call whose number is not known.
struct open_site {
  uint32_t offset;
  uint32_t needs_foreign_code;  // the modules' own never reaches it
};

struct call_name {
  uint32_t name;  // in `text`
  uint32_t arguments;
};

// What code that is loaded later can reach through one of the modules' exported names.
struct export { uint32_t hash, set; };

struct policy {
  uint32_t size;
  uint32_t contexts;         // none for syscall-allowlist
  uint32_t program, loader;  // among the modules; the same if there is no loader
  struct call_set allowed, sensitive;
  struct call_set granted;  // by the user, at any site and through pointers
  struct call_set loaders;  // allowed at its own instructions alone
  struct table modules, functions, rules, values, rows, sets, exports, text;
  struct table call_names;  // by number
  struct table bindings;    // bytes of the source path's own; none for a binary
};
