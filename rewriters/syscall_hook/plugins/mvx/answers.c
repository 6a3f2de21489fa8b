// Gives the followers all that the kernel wrote into the leader's memory.
//
// The kernel also keeps values for the program and hands them back, as with epoll and timers. They
// are often pointers, so each follower remembers its own value for each of the leader's.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sys/epoll.h>

enum { PAIR_BITS = 18, MOST_PAIRS = 1 << PAIR_BITS };

static struct pair {
  uint64_t leaders, own;
}* pairs;
static size_t pair_count;

static struct pair* find_pair(uint64_t leaders) {
  size_t at = leaders * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PAIR_BITS);
  while (pairs[at].leaders != 0 && pairs[at].leaders != leaders) at = (at + 1) % MOST_PAIRS;
  return &pairs[at];
}

uint64_t own_pointer(uint64_t leaders) {
  const struct pair* pair = pairs != NULL ? find_pair(leaders) : NULL;
  return pair != NULL && pair->leaders != 0 ? pair->own : leaders;
}

static void pair_pointers(uintptr_t address) {
  uint64_t own = 0;
  fetch(&own, address, sizeof own);
  uint64_t leaders = own;
  share(&leaders, sizeof leaders);
  if (leaders == 0 || own_pointer(leaders) == own) return;
  if (pairs == NULL) pairs = allocate(MOST_PAIRS * sizeof *pairs, MAP_PRIVATE);
  if (pairs == NULL || pair_count == MOST_PAIRS / 2)
    give_up("it has no room for more of the pointers that the program gives to epoll and timers");
  struct pair* pair = find_pair(leaders);
  pair_count += pair->leaders == 0;
  *pair = (struct pair){leaders, own};
}

static void share_vectors(struct span vectors, size_t left) {
  struct span vector;
  for (size_t i = 0; i < vectors.size && left != 0; ++i) {
    if (!fetch(&vector, vectors.address + (i * sizeof vector), sizeof vector)) return;
    share_memory(vector.address, least(vector.size, left));
    left -= least(vector.size, left);
  }
}

// The leader's sizes are the kernel's by now, and the followers' still say how much room there is.
static void share_message(uintptr_t address, size_t size) {
  struct message* message = (struct message*)address;
  share_vectors(message->vectors, size);
  share_memory(message->name, message->name != 0 ? message->name_size : 0);
  share_memory(message->control.address, message->control.size);
  share(&message->name_size, sizeof message->name_size);
  share(&message->control.size, sizeof message->control.size);
  share(&message->flags, sizeof message->flags);
}

static void share_messages(uintptr_t address, long count, bool were_received) {
  for (; count > 0; --count, address += MESSAGE_STRIDE) {
    uint32_t* size = (uint32_t*)(address + sizeof(struct message));
    share(size, sizeof *size);
    if (were_received) share_message(address, *size);
  }
}

static bool was_written(struct call call, const struct argument_type* type, long result) {
  if (type->type == TYPE_REMAINDER) return result == -EINTR;
  if (call.signature->id == CALL_wait4) return result > 0;
  // What is both read and written, such as a timeout, may change even if the call fails.
  return !is_failure(result) || (type->access & ACCESS_READS && type->extent < EXTENT_STRING);
}

static void share_argument(struct call call, int index, long result) {
  const struct argument_type* type = &call.signature->arguments[index];
  const uintptr_t address = call.raw->arguments[index];
  const bool is_written = type->access & ACCESS_WRITES;
  if (address == 0 || type->extent == EXTENT_OPAQUE) return;
  if (type->extent == EXTENT_MESSAGES) return share_messages(address, result, is_written);
  if (!is_written || !was_written(call, type, result)) return;
  if (type->extent == EXTENT_MESSAGE) return share_message(address, result);
  if (type->extent == EXTENT_VECTORS)
    return share_vectors((struct span){address, (uint32_t)call.raw->arguments[type->counter]},
                         result);
  share_memory(address, buffer_size(call.raw, call.signature, index, result));
  if (is_leader()) return;
  if (type->type == TYPE_SIGINFO) translate_signal((uint64_t*)address);
  if (type->type == TYPE_EPOLL_EVENT) {
    struct epoll_event* events = (struct epoll_event*)address;
    for (long i = 0; i < result; ++i) events[i].data.u64 = own_pointer(events[i].data.u64);
  }
}

void share_outputs(struct call call, long result) {
  if (result == REWRITELAB_RESTART) return;
  for (int i = 0; i < call.signature->count; ++i) {
    share_argument(call, i, result);
    const struct argument_type* type = &call.signature->arguments[i];
    const uintptr_t address = call.raw->arguments[i];
    if (is_failure(result) || address == 0 || type->access != ACCESS_READS) continue;
    if (type->type == TYPE_EPOLL_EVENT) pair_pointers(address + offsetof(struct epoll_event, data));
    if (type->type == TYPE_SIGINFO)
      pair_pointers(address + offsetof(struct signal_information, value));
    if (call.signature->id == CALL_timer_create) pair_pointers(address);
  }
}
