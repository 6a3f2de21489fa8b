#include "emu/kernel/dispatcher.h"

#include <utility>

#include "emu/calls/snapshots.h"
#include "emu/cpu/cpu.h"
#include "emu/kernel/outcome.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

constexpr int64_t kBlocksPerCall = 100;

Result invoke(Thread& thread) {
  try {
    return thread.call.row->handler(thread);
  } catch (const Errno& error) {
    thread.wait.reset();
    return -error.number;
  }
}

}  // namespace

Dispatcher::Dispatcher(Kernel& kernel) : kernel_(kernel), calls_(calls_by_number(kernel.machine)) {
  if (kernel.options.trace) tracer_.emplace();
  if (kernel.options.record) recorder_.emplace(kernel, calls_);
}

void Dispatcher::begin(Thread& thread) {
  const isa::Processor& processor = kernel_.cpu->processor();
  Call& call = thread.call = {};
  call.number = static_cast<uint32_t>(processor.get(processor.model.call_number));
  call.row = call.number < calls_.size() ? calls_[call.number] : nullptr;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    call.arguments[i] = processor.get(processor.model.call_arguments[i]);
  }
  Cpu::charge(kBlocksPerCall);
  if (tracer_) tracer_->enter(thread);
  if (recorder_) recorder_->enter(thread);
  if (kernel_.snapshots) kernel_.snapshots->enter(thread);
  postponed_ = call.row != nullptr && call.row->needs_stopped_cpu;
  if (!postponed_) serve(thread);
  if (postponed_ || kernel_.attention || thread.wait || thread.mask_to_restore ||
      deliverable(thread) != 0) {
    kernel_.cpu->stop();
  }
}

void Dispatcher::serve_postponed(Thread& thread) {
  if (std::exchange(postponed_, false)) serve(thread);
}

void Dispatcher::serve(Thread& thread) {
  constexpr size_t kMostListed = 100;
  if (thread.call.row == nullptr) {
    auto& unsupported = kernel_.outcome->unsupported;
    if (unsupported.size() < kMostListed)
      unsupported.insert(call_name(kernel_.machine, thread.call.number));
    return finish(thread, -ENOSYS);
  }
  const Result result = invoke(thread);
  if (!thread.wait) finish(thread, result);
}

void Dispatcher::resume(Thread& thread) {
  const SignalAction* handler = next_handler(thread);
  if (!thread.wait || thread.process.stopped) return;
  if (thread.wait->on_signal == OnSignal::keep_waiting) handler = nullptr;
  thread.wait.reset();
  thread.call.resumed = true;
  thread.call.interrupted = handler != nullptr;
  const Result result = invoke(thread);
  if (!thread.wait) return finish(thread, result);
  if (handler == nullptr) return;
  thread.call.cut_short_by = static_cast<int>(handler - thread.process.actions->data());
  const OnSignal on_signal = thread.wait->on_signal;
  const bool restarts = on_signal == OnSignal::carry_on ||
                        (on_signal == OnSignal::restart && (handler->flags & SA_RESTART) != 0);
  thread.wait.reset();
  if (thread.call.progress != 0) return finish(thread, static_cast<Result>(thread.call.progress));
  return restarts ? restart(thread) : finish(thread, -EINTR);
}

void Dispatcher::finish(Thread& thread, Result result) {
  if (tracer_) tracer_->leave(thread, result);
  if (recorder_) recorder_->leave(thread, result);
  if (kernel_.snapshots) kernel_.snapshots->leave(thread, result);
  thread.call.kept.reset();
  thread.futex.bits = 0;
  thread.awaited = 0;
  if (thread.exited || thread.call.replaced_registers) return;
  // After EINTR the handler is yet to run, and it runs under the call's mask.
  if (thread.mask_to_restore && result != -EINTR) {
    thread.blocked = *thread.mask_to_restore;
    thread.mask_to_restore.reset();
  }
  const isa::Processor& processor = kernel_.cpu->processor();
  processor.set(processor.model.call_result, result);
}

void Dispatcher::restart(Thread& thread) {
  if (tracer_) tracer_->restart(thread);
  thread.call.kept.reset();
  thread.futex.bits = 0;
  const isa::Processor& processor = kernel_.cpu->processor();
  processor.set(processor.model.program_counter,
                processor.program_counter() - processor.model.call_size);
}

}  // namespace rewritelab::emu
