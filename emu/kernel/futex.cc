#include "emu/kernel/futex.h"

#include <linux/futex.h>

#include <algorithm>

namespace rewritelab::emu {
namespace {

void release_robust_lock(Thread& thread, Pointer<uint32_t> word) {
  const uint32_t value = thread.memory().load(word);
  if ((value & FUTEX_TID_MASK) == static_cast<uint32_t>(thread.id)) {
    thread.memory().store(word, (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
  } else if (value != 0) {
    return;
  }
  wake_futex(thread.kernel, futex_key(thread, word, false), 1);
}

}  // namespace

FutexKey futex_key(Thread& thread, Pointer<uint32_t> word, bool is_private) {
  require(word.address % sizeof(uint32_t) == 0, EINVAL);
  if (!is_private) {
    const Region* region = thread.memory().region_at(word.address);
    require(region != nullptr, EFAULT);
    if (region->shared)
      return {region->pages.get(), region->offset + (word.address - region->start)};
  }
  return {&thread.memory(), word.address};
}

std::vector<Thread*> futex_waiters(Kernel& kernel, const FutexKey& key, uint32_t bits) {
  std::vector<Thread*> waiters;
  for (const auto& thread : kernel.threads) {
    if (thread->wait && thread->futex.bits & bits && thread->futex.key == key)
      waiters.push_back(thread.get());
  }
  std::sort(waiters.begin(), waiters.end(),
            [](const Thread* a, const Thread* b) { return a->futex.ticket < b->futex.ticket; });
  return waiters;
}

int wake_futex(Kernel& kernel, const FutexKey& key, int count, uint32_t bits) {
  int woken = 0;
  for (Thread* waiter : futex_waiters(kernel, key, bits)) {
    if (woken >= count) break;
    waiter->futex.bits = 0;
    ++woken;
  }
  return woken;
}

void release_futexes(Thread& thread) {
  struct Head {
    uint64_t first;
    uint64_t word_offset;
    uint64_t being_changed;
  };
  constexpr uint64_t kEntry = ~uint64_t{1};  // the low bit marks priority inheritance
  if (thread.robust_list == 0) return;
  try {
    const Head head = thread.memory().load(Pointer<Head>{thread.robust_list});
    const uint64_t last = head.being_changed & kEntry;
    uint64_t entry = head.first & kEntry;
    for (int left = ROBUST_LIST_LIMIT; entry != thread.robust_list && left > 0; --left) {
      if (entry != last) release_robust_lock(thread, {entry + head.word_offset});
      entry = thread.memory().load(Pointer<uint64_t>{entry}) & kEntry;
    }
    if (last != 0) release_robust_lock(thread, {last + head.word_offset});
  } catch (const Errno&) {  // NOLINT(bugprone-empty-catch): the kernel also stops at a broken list
  }
}

}  // namespace rewritelab::emu
