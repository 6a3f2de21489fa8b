// System calls that send, mask and wait for signals. They reach only the guests of this run.
#include "emu/calls/table.h"
#include "emu/cpu/cpu.h"
#include "emu/kernel/kernel.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

SignalSet load_set(Thread& thread, Pointer<SignalSet> set, uint64_t size) {
  require(size == sizeof(SignalSet), EINVAL);
  return thread.memory().load(set) & ~kUnblockable;
}

Result sys_rt_sigaction(Thread& thread, int number, Pointer<uint64_t> wanted,
                        Pointer<uint64_t> previous, uint64_t set_size) {
  constexpr uint64_t kKnownFlags = 0xdc000807;
  require(set_size == sizeof(SignalSet) && number >= 1 && number <= kSignalCount, EINVAL);
  AddressSpace& memory = thread.memory();
  const bool has_restorer = thread.kernel.machine.action_has_restorer;
  const uint64_t mask_index = has_restorer ? 3 : 2;
  SignalAction& action = (*thread.process.actions)[number];
  const SignalAction old = action;
  if (wanted) {
    require(!(signal_bit(number) & kUnblockable), EINVAL);
    action = {memory.load(wanted), memory.load(wanted + 1) & kKnownFlags,
              has_restorer ? memory.load(wanted + 2) : 0,
              memory.load(wanted + mask_index) & ~kUnblockable};
    if (is_ignored(thread.process, number)) discard_signals(thread.process, signal_bit(number));
  }
  if (previous) {
    memory.store(previous.as<std::array<uint64_t, 3>>(), {old.handler, old.flags, old.restorer});
    memory.store(previous + mask_index, old.mask);
  }
  return 0;
}

Result sys_rt_sigprocmask(Thread& thread, int how, Pointer<SignalSet> wanted,
                          Pointer<SignalSet> previous, uint64_t size) {
  require(size == sizeof(SignalSet), EINVAL);
  const SignalSet old = thread.blocked;
  if (wanted) {
    const SignalSet set = load_set(thread, wanted, size);
    require(how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK, EINVAL);
    thread.blocked = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
  }
  if (previous) thread.memory().store(previous, old);
  return 0;
}

Result sys_rt_sigpending(Thread& thread, Pointer<SignalSet> set, uint64_t size) {
  require(size == sizeof(SignalSet), EINVAL);
  thread.memory().store(set, (thread.pending.set | thread.process.pending.set) & thread.blocked);
  return 0;
}

Result sys_rt_sigreturn(Thread& thread) {
  thread.call.replaced_registers = true;
  const auto context = thread.kernel.cpu->processor().leave_handler();
  if (!context) {
    deliver_fault(thread,
                  {SIGSEGV, SI_KERNEL, 0, "return from a signal handler with no signal frame"});
    return 0;
  }
  thread.trail.leave_handler(thread.kernel.cpu->processor().stack_pointer());
  thread.blocked = context->mask & ~kUnblockable;
  if (std::memcmp(&context->stack, &thread.signal_stack, sizeof(SignalStack)) == 0) return 0;
  try {
    change_signal_stack(thread, context->stack);
  } catch (const Errno&) {  // NOLINT(bugprone-empty-catch): the kernel ignores it too
  }
  return 0;
}

Result sys_sigaltstack(Thread& thread, Pointer<SignalStack> wanted, Pointer<SignalStack> previous) {
  const SignalStack old = current_signal_stack(thread);
  if (wanted) change_signal_stack(thread, thread.memory().load(wanted));
  if (previous) thread.memory().store(previous, old);
  return 0;
}

Result sys_pause(Thread& thread) {
  return thread.block({"a signal", nullptr, OnSignal::interrupt});
}

Result sys_rt_sigsuspend(Thread& thread, Pointer<SignalSet> mask, uint64_t size) {
  if (!thread.call.resumed) thread.mask_during_call(load_set(thread, mask, size));
  return sys_pause(thread);
}

Result sys_rt_sigtimedwait(Thread& thread, Pointer<SignalSet> set, Pointer<SignalInfo> info,
                           Pointer<Timespec> timeout, uint64_t size) {
  if (!thread.call.resumed) {
    thread.awaited = load_set(thread, set, size);
    if (timeout) thread.set_timeout(thread.memory().load(timeout).total());
  }
  if (const auto taken = take_signal(thread, thread.awaited)) {
    if (info) thread.memory().store(info, *taken);
    return taken->number;
  }
  return thread.timed_out() ? -EAGAIN : sys_pause(thread);
}

void check_number(int number) { require(number >= 0 && number <= kSignalCount, EINVAL); }

Result sys_kill(Thread& thread, int id, int number) {
  check_number(number);
  Kernel& kernel = thread.kernel;
  if (const Thread* target = id > 0 ? kernel.find_thread(id) : nullptr) id = target->process.id;
  Result result = id == kOutsideProcess ? -EPERM : -ESRCH;
  for (const auto& [other_id, other] : kernel.processes) {
    const bool chosen = id > 0 ? other_id == id
                        : id == -1
                            ? other_id != thread.process.id
                            : other->group == (id == 0 ? thread.process.group : -int64_t{id});
    if (!chosen || other->parent == 0) continue;
    if (number != 0) signal_process(*other, sent_by(thread.process, number, SI_USER));
    result = 0;
  }
  return result;
}

// A `process` of zero matches any.
Result send_to_thread(Thread& thread, int process, int id, const SignalInfo& info) {
  check_number(info.number);
  require(id > 0, EINVAL);
  Thread* target = thread.kernel.find_thread(id);
  if (target == nullptr || (process != 0 && target->process.id != process)) return -ESRCH;
  return info.number == 0 || signal_thread(*target, info) ? 0 : -EAGAIN;
}

Result sys_tkill(Thread& thread, int id, int number) {
  return send_to_thread(thread, 0, id, sent_by(thread.process, number, SI_TKILL));
}

Result sys_tgkill(Thread& thread, int process, int id, int number) {
  require(process > 0, EINVAL);
  return send_to_thread(thread, process, id, sent_by(thread.process, number, SI_TKILL));
}

SignalInfo load_info(Thread& thread, int target, int number, Pointer<SignalInfo> pointer) {
  check_number(number);
  SignalInfo info = thread.memory().load(pointer);
  // Only to itself may a thread pose as the kernel or as kill.
  require((info.code < 0 && info.code != SI_TKILL) || target == thread.id, EPERM);
  info.number = number;
  return info;
}

Result sys_rt_sigqueueinfo(Thread& thread, int id, int number, Pointer<SignalInfo> pointer) {
  const SignalInfo info = load_info(thread, id, number, pointer);
  Process* target = thread.kernel.find_process(id);
  if (target == nullptr) return -ESRCH;
  return number == 0 || signal_process(*target, info) ? 0 : -EAGAIN;
}

Result sys_rt_tgsigqueueinfo(Thread& thread, int process, int id, int number,
                             Pointer<SignalInfo> pointer) {
  require(process > 0, EINVAL);
  return send_to_thread(thread, process, id, load_info(thread, id, number, pointer));
}

}  // namespace

Rows signal_calls() {
  using enum Type;
  return {
      row<sys_rt_sigaction>("rt_sigaction", {signal, signal_action, address, size}),
      row<sys_rt_sigprocmask>("rt_sigprocmask", {integer, signal_set, address, size}),
      row<sys_rt_sigpending>("rt_sigpending", {address, size}),
      row<sys_rt_sigreturn>("rt_sigreturn", {}).stops_cpu().returns(nothing),
      row<sys_sigaltstack>("sigaltstack", {address, address}),
      row<sys_pause>("pause", {}),
      row<sys_rt_sigsuspend>("rt_sigsuspend", {signal_set, size}),
      row<sys_rt_sigtimedwait>("rt_sigtimedwait", {signal_set, address, timespec, size}),
      row<sys_kill>("kill", {process, signal}),
      row<sys_tkill>("tkill", {process, signal}),
      row<sys_tgkill>("tgkill", {process, process, signal}),
      row<sys_rt_sigqueueinfo>("rt_sigqueueinfo", {process, signal, address}),
      row<sys_rt_tgsigqueueinfo>("rt_tgsigqueueinfo", {process, process, signal, address}),
  };
}

}  // namespace rewritelab::emu
