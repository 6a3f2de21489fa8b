// Futexes. A thread that waits for one holds its key, and a waker searches the threads.
#include <linux/futex.h>

#include "emu/calls/table.h"
#include "emu/kernel/futex.h"

namespace rewritelab::emu {
namespace {

using Word = Pointer<uint32_t>;

struct Request {
  Thread& thread;
  Word word;
  bool is_private;

  FutexKey key() const { return futex_key(thread, word, is_private); }
  uint32_t value() const { return thread.memory().load(word); }
};

void set_deadline(Thread& thread, Pointer<Timespec> time, bool absolute, bool realtime) {
  if (!time || thread.call.resumed) return;
  Clock& clock = thread.kernel.clock;
  const int64_t total = thread.memory().load(time).total();
  thread.call.deadline =
      absolute ? clock.at(total - (realtime ? clock.epoch() : 0)) : clock.after(total);
}

void join_queue(const Request& request, uint32_t bits) {
  request.thread.futex = {request.key(), bits, ++request.thread.kernel.futex_tickets};
}

Result sleep(Thread& thread, OnSignal on_signal) {
  if (thread.timed_out()) return -ETIMEDOUT;
  return thread.block({"another thread", [&thread] { return thread.futex.bits == 0; }, on_signal});
}

Result wait(const Request& request, uint32_t expected, uint32_t bits) {
  Thread& thread = request.thread;
  if (!thread.call.resumed) {
    if (bits == 0) return -EINVAL;
    join_queue(request, bits);
    if (request.value() != expected) return -EAGAIN;
  }
  if (thread.futex.bits == 0) return 0;
  return sleep(thread, thread.call.deadline ? OnSignal::interrupt : OnSignal::restart);
}

Result requeue(const Request& from, const Request& to, int wake_count, int move_count) {
  require(wake_count >= 0 && move_count >= 0, EINVAL);
  Kernel& kernel = from.thread.kernel;
  const FutexKey target = to.key();
  const int woken = wake_futex(kernel, from.key(), wake_count);
  int moved = 0;
  for (Thread* waiter : futex_waiters(kernel, from.key())) {
    if (moved == move_count) break;
    waiter->futex = {target, waiter->futex.bits, ++kernel.futex_tickets};
    ++moved;
  }
  return woken + moved;
}

Result wake_and_operate(const Request& first, const Request& second, int first_count,
                        int second_count, uint32_t encoded) {
  const uint32_t operation = encoded >> 28 & 7;
  const uint32_t comparison = encoded >> 24 & 15;
  uint32_t operand = static_cast<int32_t>(encoded << 8) >> 20;
  const int32_t compared = static_cast<int32_t>(encoded << 20) >> 20;
  if (encoded >> 28 & FUTEX_OP_OPARG_SHIFT) operand = 1U << (operand & 31);
  require(operation <= FUTEX_OP_XOR && comparison <= FUTEX_OP_CMP_GE, ENOSYS);
  const uint32_t old = second.value();
  const uint32_t results[] = {operand, old + operand, old | operand, old & ~operand, old ^ operand};
  second.thread.memory().store(second.word, results[operation]);
  const auto order = static_cast<int32_t>(old) <=> compared;
  const bool outcomes[] = {order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0};
  Kernel& kernel = first.thread.kernel;
  const int woken = wake_futex(kernel, first.key(), std::max(first_count, 1));
  return woken +
         (outcomes[comparison] ? wake_futex(kernel, second.key(), std::max(second_count, 1)) : 0);
}

// There are no priorities to inherit, so an unlock just wakes the first waiter to try again.
Result lock(const Request& request, bool only_try) {
  Thread& thread = request.thread;
  const uint32_t value = request.value();
  const auto owner = static_cast<int>(value & FUTEX_TID_MASK);
  if (owner == thread.id) return -EDEADLK;
  if (owner == 0) {
    const bool contended = !futex_waiters(thread.kernel, request.key()).empty();
    thread.memory().store(request.word,
                          thread.id | (value & FUTEX_OWNER_DIED) | (contended ? FUTEX_WAITERS : 0));
    return 0;
  }
  if (only_try) return -EAGAIN;
  if (thread.kernel.find_thread(owner) == nullptr) return -ESRCH;
  thread.memory().store(request.word, value | FUTEX_WAITERS);
  join_queue(request, FUTEX_BITSET_MATCH_ANY);
  return sleep(thread, OnSignal::carry_on);
}

Result unlock(const Request& request) {
  Thread& thread = request.thread;
  if (static_cast<int>(request.value() & FUTEX_TID_MASK) != thread.id) return -EPERM;
  thread.memory().store(request.word,
                        wake_futex(thread.kernel, request.key(), 1) != 0 ? FUTEX_WAITERS : 0);
  return 0;
}

Result sys_futex(Thread& thread, Word word, int operation, uint32_t value, uint64_t fourth,
                 Word other_word, uint32_t last) {
  constexpr int kLockWithClock = 13;  // FUTEX_LOCK_PI2
  const bool is_private = (operation & FUTEX_PRIVATE_FLAG) != 0;
  const bool realtime = (operation & FUTEX_CLOCK_REALTIME) != 0;
  const Request request{thread, word, is_private};
  const Request other{thread, other_word, is_private};
  const auto count = static_cast<int>(value);
  const auto other_count = static_cast<int>(fourth);
  switch (const int command = operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
      set_deadline(thread, {fourth}, false, realtime);
      return wait(request, value, FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAIT_BITSET:
      set_deadline(thread, {fourth}, true, realtime);
      return wait(request, value, last);
    case FUTEX_WAKE: return wake_futex(thread.kernel, request.key(), std::max(count, 1));
    case FUTEX_WAKE_BITSET:
      return last == 0 ? -EINVAL
                       : wake_futex(thread.kernel, request.key(), std::max(count, 1), last);
    case FUTEX_CMP_REQUEUE:
      if (request.value() != last) return -EAGAIN;
      [[fallthrough]];
    case FUTEX_REQUEUE: return requeue(request, other, count, other_count);
    case FUTEX_WAKE_OP: return wake_and_operate(request, other, count, other_count, last);
    case FUTEX_LOCK_PI:
    case kLockWithClock:
      set_deadline(thread, {fourth}, true, realtime || command == FUTEX_LOCK_PI);
      return lock(request, false);
    case FUTEX_TRYLOCK_PI: return lock(request, true);
    case FUTEX_UNLOCK_PI: return unlock(request);
    default: return -ENOSYS;
  }
}

constexpr uint64_t kRobustHeadSize = 24;

Result sys_set_robust_list(Thread& thread, uint64_t head, uint64_t size) {
  require(size == kRobustHeadSize, EINVAL);
  thread.robust_list = head;
  return 0;
}

Result sys_get_robust_list(Thread& thread, int id, Pointer<uint64_t> head, Pointer<uint64_t> size) {
  const Thread* target = id == 0 ? &thread : thread.kernel.find_thread(id);
  if (target == nullptr) return -ESRCH;
  thread.memory().store(head, target->robust_list);
  thread.memory().store(size, kRobustHeadSize);
  return 0;
}

}  // namespace

Rows futex_calls() {
  using enum Type;
  return {
      row<sys_futex>("futex", {address, integer, integer, address, address, hex})
          .partial("no requeueing onto a priority-inheritance lock"),
      row<sys_set_robust_list>("set_robust_list", {address, size}),
      row<sys_get_robust_list>("get_robust_list", {integer, address, address}),
  };
}

}  // namespace rewritelab::emu
