// The parts of futexes that the end of a thread needs too.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

FutexKey futex_key(Thread& thread, Pointer<uint32_t> word, bool is_private);
// Those who wait for a futex, in the order in which they came.
std::vector<Thread*> futex_waiters(Kernel& kernel, const FutexKey& key, uint32_t bits = ~0U);
int wake_futex(Kernel& kernel, const FutexKey& key, int count, uint32_t bits = ~0U);
// Marks the robust locks that the thread holds as having lost their owner.
void release_futexes(Thread& thread);

}  // namespace rewritelab::emu
