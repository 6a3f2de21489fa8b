// Copies the program's memory. Asking the kernel whether a page can be read takes a fifth of a
// trace's time, so the answers are kept until the program changes a mapping.
//
// They are kept only for the heap and the first stack: a page of a mapped file can vanish with no
// call of the program's, when someone shortens the file.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/format/format.h"

enum { PAGE_BITS = 12, ADDRESS_BITS = 48, KEPT_PAGES = 64, TOP_OF_STACK = 256 << 10 };

static _Atomic uintptr_t heap_begin, heap_end;
static uintptr_t stack_end;
static _Atomic bool keeps_answers;
// An answer is a page's number, with the era in which it was asked for in the bits above.
static _Atomic uint64_t era, answers[KEPT_PAGES];

void keep_readable_pages(const void* stack) {
  stack_end = (uintptr_t)stack;
  keeps_answers = true;
}

void note_call(const struct call_signature* signature, long result) {
  switch (signature->id) {
    case CALL_brk:
      if (result > 0 && heap_begin == 0) heap_begin = result;
      if (result > 0) heap_end = result;
      break;
    case CALL_pkey_mprotect: keeps_answers = false; break;  // a key's rights change without a call
    case CALL_mmap:
    case CALL_munmap:
    case CALL_mremap:
    case CALL_mprotect:
    case CALL_madvise:
    case CALL_process_madvise:
    case CALL_shmat:
    case CALL_shmdt:
    case CALL_fork:
    case CALL_clone:
    case CALL_clone3: break;
    default: return;
  }
  ++era;
}

static bool is_anonymous(uintptr_t address) {
  return (address < heap_end && address >= heap_begin) || stack_end - address < TOP_OF_STACK;
}

size_t read_memory(void* to, uintptr_t from, size_t size) {
  const uint64_t page = from >> PAGE_BITS;
  if (!keeps_answers || !is_anonymous(from) || from >> ADDRESS_BITS != 0 ||
      (from + size - 1) >> PAGE_BITS != page || size == 0) {
    return rewritelab_read(to, from, size);
  }
  const uint64_t answer = page | era << (ADDRESS_BITS - PAGE_BITS);
  if (answers[page % KEPT_PAGES] != answer) {
    const size_t copied = rewritelab_read(to, from, size);
    if (copied == size) answers[page % KEPT_PAGES] = answer;
    return copied;
  }
  size_t done = 0;
  for (; done + sizeof(long) <= size; done += sizeof(long)) {
    __builtin_memcpy((char*)to + done, (const char*)from + done, sizeof(long));
  }
  for (; done < size; ++done) ((char*)to)[done] = ((const char*)from)[done];
  return size;
}
