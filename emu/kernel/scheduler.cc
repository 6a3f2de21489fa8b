#include "emu/kernel/scheduler.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "emu/cpu/cpu.h"
#include "emu/debug/debugger.h"
#include "emu/files/read_ahead.h"
#include "emu/kernel/host_signals.h"
#include "emu/kernel/lifetime.h"
#include "emu/kernel/outcome.h"
#include "emu/kernel/signals.h"
#include "emu/kernel/timers.h"

namespace rewritelab::emu {
namespace {

// By Options::schedule. To a timer, inserted code looks like a slower machine.
constexpr std::array<int64_t, 5> kNanosecondsPerBlock = {2, 8, 1, 32, 4};
constexpr int64_t kMillisecond = 1'000'000;

std::weak_ptr<OpenFile> watch(const Thread& thread, int descriptor) {
  OpenFile* file = thread.descriptors().find(descriptor);
  return file != nullptr ? file->weak_from_this() : std::weak_ptr<OpenFile>();
}

// Whether it waits only for a signal, which may yet come from outside.
bool expects_host_signal(const Thread& thread) {
  return thread.process.id == kFirstProcess &&
         (thread.process.stopped || (thread.wait && !thread.wait->ready));
}

}  // namespace

Scheduler::Scheduler(Kernel& kernel)
    : kernel_(kernel),
      dispatcher_(kernel),
      random_(kernel.options.seed + (kernel.options.schedule << 32)) {
  kernel.cpu->on_call = [this] { dispatcher_.begin(*kernel_.current); };
}

void Scheduler::run(Thread& first) {
  const std::weak_ptr<OpenFile> output = watch(first, 1);
  const std::weak_ptr<OpenFile> errors = watch(first, 2);
  Debugger* debugger = kernel_.debugger.get();
  if (debugger != nullptr) debugger->at_start(first);
  while (!kernel_.finished) {
    if (debugger != nullptr) debugger->between_turns();
    if (kernel_.outcome->wait_status && output.expired() && errors.expired()) return;
    forward_host_signals(kernel_);
    fire_timers(kernel_);
    if (Thread* thread = choose()) {
      take_turn(*thread);
      free_the_dead(kernel_);
    } else {
      idle();
    }
  }
}

bool Scheduler::can_run(Thread& thread) {
  if (thread.process.pending.set & signal_bit(SIGKILL)) return true;
  if (thread.process.stopped || (kernel_.debugger && kernel_.debugger->holds(thread))) return false;
  if (!thread.wait) return true;
  if (thread.wait->on_signal != OnSignal::keep_waiting && deliverable(thread) != 0) return true;
  if ((thread.pending.set | thread.process.pending.set) & thread.awaited) return true;
  return (thread.wait->ready && thread.wait->ready()) || kernel_.clock.passed(thread.call.deadline);
}

Thread* Scheduler::choose() {
  const auto& threads = kernel_.threads;
  const size_t start = threads.size() > 1 ? random_.below(threads.size()) : 0;
  for (size_t i = 0; i < threads.size(); ++i) {
    Thread& thread = *threads[(start + i) % threads.size()];
    if (can_run(thread)) return &thread;
  }
  return nullptr;
}

// Short slices are as likely as long ones, so that even brief threads interleave in many ways, yet
// nearly all the time is spent in long ones.
int64_t Scheduler::choose_slice() {
  constexpr int kShortest = 6;
  constexpr int kLongest = 17;
  if (kernel_.threads.size() == 1) return 1 << (kLongest - 1);
  const uint64_t scale = uint64_t{1} << (kShortest + random_.below(kLongest - kShortest + 1));
  return static_cast<int64_t>(scale + random_.below(scale));
}

void Scheduler::take_turn(Thread& thread) {
  Cpu& cpu = *kernel_.cpu;
  kernel_.current = &thread;
  read_ahead.forget();
  cpu.load(thread.registers, thread.memory());
  cpu.call_stack = &thread.call_stack;
  cpu.trail = &thread.trail;
  if (std::exchange(last_thread_, thread.id) != thread.id) restart_sequence(thread);
  if (thread.wait) dispatcher_.resume(thread);
  if (thread.wait || thread.exited) return;
  deliver_signals(thread);
  if (thread.exited || thread.process.stopped || kernel_.finished) return;

  kernel_.attention = false;
  const int64_t slice = choose_slice();
  int64_t left = slice;
  const std::optional<isa::Fault> fault = cpu.run(left);
  const int64_t pace = kNanosecondsPerBlock[kernel_.options.schedule % kNanosecondsPerBlock.size()];
  kernel_.clock.add_work((slice - left) * pace);
  if (Debugger* debugger = kernel_.debugger.get()) {
    debugger->after_turn(thread);
    if (fault && !debugger->passes(thread, fault->signal)) return;
  }
  if (fault) return deliver_fault(thread, *fault);
  dispatcher_.serve_postponed(thread);
  if (thread.wait) return give_host_a_moment(thread);
  // What a thread sends itself must act before anyone else can look.
  if (!thread.exited) deliver_signals(thread);
}

// If the others ran while input was on its way, the interleaving would depend on the host's speed.
// So we wait briefly, until the host has once had nothing to say: it may be waiting for an answer
// from one of the others, at every turn of a dialogue.
void Scheduler::give_host_a_moment(const Thread& thread) {
  constexpr int64_t kMoment = 100 * kMillisecond;
  if (!host_is_prompt_ || kernel_.threads.size() == 1 || kernel_.clock.real()) return;
  kernel_.files.forget_host_waits();
  if (!thread.wait || !thread.wait->ready || thread.wait->ready() ||
      !kernel_.files.waits_for_host())
    return;
  host_is_prompt_ = kernel_.files.wait_for_host(kMoment);
}

void Scheduler::idle() {
  // Bounds the delay for a host signal that arrives just before we start to wait.
  constexpr int64_t kLongestNap = 100 * kMillisecond;
  Clock& clock = kernel_.clock;
  Deadline next = next_timer(kernel_);
  bool outsider_may_help = kernel_.debugger && kernel_.debugger->is_attached();
  kernel_.files.forget_host_waits();
  for (const auto& thread : kernel_.threads) {
    if (can_run(*thread)) return;
    if (!thread->process.stopped && thread->call.deadline.time < next.time)
      next = thread->call.deadline;
    outsider_may_help |= expects_host_signal(*thread);
  }
  const int64_t nap = next ? std::min(clock.left(next), kLongestNap) : kLongestNap;
  if (kernel_.files.waits_for_host()) {
    // The host's slowness counts as work: deadlines come nearer, but the clock does not show it.
    if (!kernel_.files.wait_for_host(nap) && next) clock.add_work(nap);
  } else if (next && !clock.real()) {
    clock.skip_to(next.time);
  } else if (next || outsider_may_help) {
    const timespec time{0, nap};
    nanosleep(&time, nullptr);
  } else if (kernel_.outcome->wait_status) {
    kernel_.finished = true;
  } else {
    report_deadlock();
  }
}

void Scheduler::report_deadlock() {
  constexpr size_t kMostNamed = 16;
  std::string line = "deadlock:";
  size_t named = 0;
  for (const auto& thread : kernel_.threads) {
    if (named++ == kMostNamed) {
      line += "; and " + std::to_string(kernel_.threads.size() - kMostNamed) + " more";
      break;
    }
    line += (named == 1 ? " thread " : "; thread ") + std::to_string(thread->id) + " (" +
            thread->name + ")";
    if (thread->process.stopped || !thread->wait) {
      line += " is stopped";
    } else {
      line += std::string(" waits for ") + thread->wait->what + " in " + thread->call.row->name;
    }
  }
  kernel_.limit_reached(line);
}

}  // namespace rewritelab::emu
