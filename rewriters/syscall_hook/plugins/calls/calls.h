// What the lab's plugins know about Linux's system calls: names, arguments and results.
//
// Calls are known by an `id` that exists on every ISA, so `case CALL_open:` needs no #ifdef.
// SPDX-License-Identifier: MIT
#pragma once

#include <rewritelab_plugin.h>
#include <stdbool.h>

#include "rewriters/syscall_hook/plugins/calls/types.h"

enum call_id {
  CALL_UNKNOWN,
#define CALL(name, ...) CALL_##name,
#include "rewriters/syscall_hook/plugins/calls/list.inc"
#undef CALL
  CALL_COUNT
};

// What the kernel does with the memory that an argument points at.
enum { ACCESS_NONE = 0, ACCESS_READS = 1, ACCESS_WRITES = 2 };

// How far that memory reaches. "The counter" is the argument whose index is `counter`.
enum extent {
  EXTENT_VALUE,      // no memory: `size` says how many bytes of the register count, 4 or 8
  EXTENT_OPAQUE,     // the kernel may use memory there, and the table cannot say how
  EXTENT_FIXED,      // `size` bytes
  EXTENT_COUNTED,    // as many items of `size` bytes as the counter says
  EXTENT_RESULT,     // as many items as the result says, and no more than the counter does
  EXTENT_LENGTH_AT,  // the counter points at a socklen_t: the less of its values before and after
  EXTENT_BITS,       // as many bits as the counter says, in whole words
  EXTENT_STRING,     // up to a zero byte
  EXTENT_STRINGS,    // pointers to strings, up to a null one
  // In these three, `access` is about the data behind the structures, which the kernel reads first.
  EXTENT_VECTORS,   // as many struct iovec as the counter says
  EXTENT_MESSAGE,   // a struct msghdr
  EXTENT_MESSAGES,  // as many struct mmsghdr as the counter says
};

struct argument_type {
  uint8_t type;    // enum value_type: of the value, or of what it points at
  uint8_t access;  // ACCESS_*
  uint8_t extent;  // enum extent
  uint8_t counter;
  uint16_t size;
};

enum result_kind {
  RESULT_NUMBER,
  RESULT_DESCRIPTOR,  // a new one
  RESULT_ADDRESS,
  RESULT_PROCESS,  // the ID of a process, a thread, a group or a session
  RESULT_MODE,
  RESULT_NEVER,  // the call does not return
};

struct call_signature {
  char name[24];
  uint16_t id;     // enum call_id
  uint8_t result;  // enum result_kind
  uint8_t count;
  struct argument_type arguments[6];
};

// For a number that Linux lacks: CALL_UNKNOWN, no name and six opaque arguments.
const struct call_signature* signature_of(long number);

// The same, with what depends on the arguments settled: the commands of fcntl, ioctl, futex, prctl
// and their like, and the mode of open. Arguments from `count` on hold rubbish. May use `room`.
const struct call_signature* exact_signature(const struct rewritelab_call* call,
                                             struct call_signature* room);

// The bytes that an argument points at, for the extents from FIXED to BITS; 0 for the others and
// for a null pointer. For LENGTH_AT it is the length as it stands, so ask before and after the
// call.
size_t buffer_size(const struct rewritelab_call* call, const struct call_signature* signature,
                   int index, long result);

static inline bool is_failure(long result) { return (unsigned long)result > -4096UL; }
