// Finds a call's signature by its number.
//
// Each __NR_ name is first an enumerator beyond the real numbers. Linux's header then hides, with
// its macros, those that this ISA has.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/notation.h"

enum { NUMBER_LIMIT = 512 };

enum {
#define CALL(name, ...) __NR_##name = NUMBER_LIMIT + CALL_##name,
#include "rewriters/syscall_hook/plugins/calls/list.inc"
#undef CALL
};

#include <asm/unistd.h>

static const uint16_t ids[NUMBER_LIMIT + CALL_COUNT] = {
#define CALL(name, ...) [__NR_##name] = CALL_##name,
#include "rewriters/syscall_hook/plugins/calls/list.inc"
#undef CALL
};

static const struct call_signature signatures[CALL_COUNT] = {
    {"",
     CALL_UNKNOWN,
     RESULT_NUMBER,
     6,
     {ANYTHING, ANYTHING, ANYTHING, ANYTHING, ANYTHING, ANYTHING}},
#define CALL(name, result, ...) \
  {#name, CALL_##name, RESULT_##result, COUNT_OF(__VA_ARGS__), {__VA_ARGS__}},
#include "rewriters/syscall_hook/plugins/calls/list.inc"
#undef CALL
};

const struct call_signature* signature_of(long number) {
  const unsigned low = (unsigned)number;  // the kernel ignores the rest of the register
  return &signatures[low < NUMBER_LIMIT ? ids[low] : CALL_UNKNOWN];
}

size_t buffer_size(const struct rewritelab_call* call, const struct call_signature* signature,
                   int index, long result) {
  const struct argument_type* argument = &signature->arguments[index];
  if (call->arguments[index] == 0) return 0;
  size_t count = (size_t)call->arguments[argument->counter];
  if (signature->arguments[argument->counter].size == 4 && argument->extent != EXTENT_LENGTH_AT) {
    count = (int)count < 0 ? 0 : (uint32_t)count;
  }
  int length = 0;
  switch (argument->extent) {
    case EXTENT_FIXED: return argument->size;
    case EXTENT_COUNTED: break;
    case EXTENT_RESULT:
      if (result < 0) return 0;
      if ((size_t)result < count) count = (size_t)result;
      break;
    case EXTENT_LENGTH_AT:
      if (rewritelab_read(&length, count, sizeof length) != sizeof length) return 0;
      return length < 0 ? 0 : (size_t)length;
    case EXTENT_BITS: count = (count / 64) + (count % 64 != 0); break;
    default: return 0;
  }
  return __builtin_mul_overflow(count, argument->size, &count) ? SIZE_MAX : count;
}
