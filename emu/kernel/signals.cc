#include "emu/kernel/signals.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "emu/cpu/cpu.h"
#include "emu/debug/debugger.h"
#include "emu/kernel/kernel.h"
#include "emu/kernel/lifetime.h"
#include "emu/kernel/outcome.h"

namespace rewritelab::emu {
namespace {

constexpr SignalSet kIgnoredByDefault =
    signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
constexpr SignalSet kStopping =
    signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);
constexpr SignalSet kUrgent = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) |
                              signal_bit(SIGTRAP) | signal_bit(SIGFPE) | signal_bit(SIGSYS);
constexpr uint32_t kAutoDisarm = 1U << 31;
constexpr uint64_t kHasRestorer = 0x04000000;
constexpr int kContinued = 0xffff;

int most_urgent(SignalSet set) {
  if (set & signal_bit(SIGKILL)) return SIGKILL;
  return std::countr_zero(set & kUrgent ? set & kUrgent : set) + 1;
}

SignalInfo take(PendingSignals& pending, int number) {
  const auto matches = [number](const SignalInfo& info) { return info.number == number; };
  const auto first = std::find_if(pending.queue.begin(), pending.queue.end(), matches);
  const SignalInfo info = *first;
  const auto rest = pending.queue.erase(first);
  if (std::none_of(rest, pending.queue.end(), matches)) pending.set &= ~signal_bit(number);
  return info;
}

void discard(PendingSignals& pending, SignalSet unwanted) {
  std::erase_if(pending.queue,
                [=](const SignalInfo& info) { return signal_bit(info.number) & unwanted; });
  pending.set &= ~unwanted;
}

// `receiver` is the thread whose mask decides whether an ignored signal is kept.
bool enqueue(Thread& receiver, PendingSignals& pending, const SignalInfo& info) {
  Process& process = receiver.process;
  const SignalSet bit = signal_bit(info.number);
  receiver.kernel.attention = true;
  if (bit & kStopping) discard_signals(process, signal_bit(SIGCONT));
  if (info.number == SIGCONT) {
    discard_signals(process, kStopping);
    if (std::exchange(process.stopped, false)) tell_parent(receiver.kernel, process, kContinued);
  }
  if (is_ignored(process, info.number) && !(receiver.blocked & bit)) return true;
  if (pending.set & bit && info.number < kFirstRealTimeSignal) return true;
  if (info.number >= kFirstRealTimeSignal &&
      pending.queue.size() >= process.limits[RLIMIT_SIGPENDING].soft) {
    if (info.code != SI_USER) return false;
    if (pending.set & bit) return true;
  }
  pending.set |= bit;
  pending.queue.push_back(info);
  return true;
}

std::string describe_sender(const Thread& thread, const SignalInfo& info) {
  const int sender = static_cast<int32_t>(info.source);
  if (info.code == SI_TIMER || info.code == SI_KERNEL) return "";
  if (sender == thread.process.id) return "raised by the program itself";
  return sender == kOutsideProcess ? "" : "sent by process " + std::to_string(sender);
}

void die(Thread& thread, int signal, const std::string& why) {
  if (thread.process.id == kFirstProcess) {
    constexpr size_t kLongestInstruction = 16;
    const uint64_t address = thread.kernel.cpu->processor().program_counter();
    Bytes code(kLongestInstruction);
    code.resize(thread.memory().peek(Buffer{address}, code));
    const Origin origin = origin_of(thread.memory(), address);
    thread.kernel.outcome->death = {signal, why, address, origin.module, origin.offset, code};
    thread.kernel.outcome->death->surroundings = surroundings_of(thread.memory(), address, 1);
    thread.kernel.outcome->callers_of_death = thread.call_stack.callers(thread.memory());
  }
  exit_process(thread.kernel, thread.process, signal);
}

bool on_signal_stack(const Thread& thread) {
  return !(thread.signal_stack.flags & kAutoDisarm) &&
         thread.signal_stack.holds(thread.kernel.cpu->processor().stack_pointer());
}

bool enter_handler(Thread& thread, const SignalInfo& info, const isa::Fault* fault) {
  SignalAction& slot = (*thread.process.actions)[info.number];
  const SignalAction action = slot;
  if (action.flags & SA_RESETHAND) slot.handler = SignalAction::kDefault;
  restart_sequence(thread);
  thread.trail.enter_handler(thread.kernel.cpu->processor().stack_pointer());
  isa::HandlerCall call{
      .signal = info.number,
      .info = {reinterpret_cast<const uint8_t*>(&info), sizeof info},
      .context = {thread.mask_to_restore.value_or(thread.blocked), thread.signal_stack},
      .handler = action.handler,
      .return_address = action.flags & kHasRestorer && thread.kernel.machine.action_has_restorer
                            ? action.restorer
                            : thread.memory().layout.signal_return,
      .fault = fault};
  if (action.flags & SA_ONSTACK && thread.signal_stack.size != 0 && !on_signal_stack(thread)) {
    call.stack_top = thread.signal_stack.base + thread.signal_stack.size;
  }
  if (call.return_address == 0 || !thread.kernel.cpu->processor().enter_handler(call)) return false;
  if (thread.signal_stack.flags & kAutoDisarm) thread.signal_stack = {};
  thread.mask_to_restore.reset();
  thread.blocked |= action.mask | (action.flags & SA_NODEFER ? 0 : signal_bit(info.number));
  thread.blocked &= ~kUnblockable;
  return true;
}

void report_unusable_stack(Thread& thread, int signal, const isa::Fault* fault) {
  const std::string why = "the stack has no room for a signal handler";
  if (signal == SIGSEGV)
    return die(thread, SIGSEGV, fault != nullptr ? fault->why + ", and " + why : why);
  deliver_fault(thread, {SIGSEGV, SI_KERNEL, 0, why});
}

}  // namespace

SignalInfo sent_by(const Process& sender, int number, int code) {
  return {.number = number, .code = code, .source = SignalInfo::pair(sender.id, kGuestUser)};
}

bool signal_thread(Thread& thread, const SignalInfo& info) {
  // Nothing of a process may run on once one of its threads has been sent this.
  return enqueue(thread, info.number == SIGKILL ? thread.process.pending : thread.pending, info);
}

bool signal_process(Process& process, const SignalInfo& info) {
  return process.threads.empty() || enqueue(*process.threads.front(), process.pending, info);
}

bool is_ignored(const Process& process, int number) {
  const uint64_t handler = (*process.actions)[number].handler;
  return handler == SignalAction::kIgnore ||
         (handler == SignalAction::kDefault && (signal_bit(number) & kIgnoredByDefault) != 0);
}

void discard_signals(Process& process, SignalSet unwanted) {
  discard(process.pending, unwanted);
  for (Thread* thread : process.threads) discard(thread->pending, unwanted);
}

SignalSet deliverable(const Thread& thread) {
  SignalSet shared = thread.process.pending.set & ~thread.blocked;
  // A signal for the process goes to the oldest thread that will have it.
  for (auto older = thread.process.threads.begin(); shared != 0 && *older != &thread; ++older) {
    shared &= ((*older)->blocked & ~(*older)->awaited) | kUnblockable;
  }
  return shared | (thread.pending.set & ~thread.blocked);
}

std::optional<SignalInfo> take_signal(Thread& thread, SignalSet wanted) {
  if (thread.process.pending.set & wanted & signal_bit(SIGKILL))
    return take(thread.process.pending, SIGKILL);
  for (PendingSignals* pending : {&thread.pending, &thread.process.pending}) {
    if (pending->set & wanted) return take(*pending, most_urgent(pending->set & wanted));
  }
  return std::nullopt;
}

const SignalAction* next_handler(Thread& thread) {
  Process& process = thread.process;
  while (!thread.exited) {
    SignalSet wanted =
        deliverable(thread) & (process.stopped ? signal_bit(SIGKILL) : ~SignalSet{0});
    if (wanted == 0) break;
    if (wanted & thread.pending.set && !(wanted & signal_bit(SIGKILL)))
      wanted &= thread.pending.set;
    const int number = most_urgent(wanted);
    const SignalAction& action = (*process.actions)[number];
    if (action.handler > SignalAction::kIgnore) return &action;
    const SignalInfo info =
        take(thread.pending.set & signal_bit(number) ? thread.pending : process.pending, number);
    if (is_ignored(process, number)) continue;
    if (signal_bit(number) & kStopping) {
      process.stopped = true;
      tell_parent(thread.kernel, process, W_STOPCODE(number));
    } else if (!thread.kernel.debugger || thread.kernel.debugger->passes(thread, number)) {
      die(thread, number, describe_sender(thread, info));
    }
  }
  return nullptr;
}

void deliver_signals(Thread& thread) {
  while (const SignalAction* action = next_handler(thread)) {
    const auto number = static_cast<int>(action - thread.process.actions->data());
    const auto info = take_signal(thread, signal_bit(number));
    if (info && !enter_handler(thread, *info, nullptr))
      report_unusable_stack(thread, number, nullptr);
  }
  if (thread.mask_to_restore) {
    thread.blocked = *thread.mask_to_restore;
    thread.mask_to_restore.reset();
    deliver_signals(thread);
  }
}

void deliver_fault(Thread& thread, const isa::Fault& fault) {
  if ((*thread.process.actions)[fault.signal].handler <= SignalAction::kIgnore ||
      thread.blocked & signal_bit(fault.signal)) {
    return die(thread, fault.signal, fault.why);
  }
  const SignalInfo info{.number = fault.signal, .code = fault.code, .source = fault.address};
  if (!enter_handler(thread, info, &fault)) report_unusable_stack(thread, fault.signal, &fault);
}

SignalStack current_signal_stack(const Thread& thread) {
  SignalStack stack = thread.signal_stack;
  stack.flags &= kAutoDisarm;
  stack.flags |= stack.size == 0 ? SS_DISABLE : on_signal_stack(thread) ? SS_ONSTACK : 0;
  return stack;
}

void change_signal_stack(Thread& thread, const SignalStack& stack) {
  const uint32_t mode = stack.flags & ~kAutoDisarm;
  require(!on_signal_stack(thread), EPERM);
  require(mode == 0 || mode == SS_DISABLE || mode == SS_ONSTACK, EINVAL);
  require(mode == SS_DISABLE || stack.size >= thread.kernel.machine.smallest_signal_stack, ENOMEM);
  thread.signal_stack =
      mode == SS_DISABLE ? SignalStack{} : SignalStack{stack.base, stack.flags, 0, stack.size};
}

}  // namespace rewritelab::emu
