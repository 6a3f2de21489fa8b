// Sending and delivering signals. Sending only queues; a signal acts when its thread next has the
// CPU, so no handler of a system call ever sees its own process vanish.
#pragma once

#include "emu/kernel/process.h"

namespace rewritelab::isa {
struct Fault;
}

namespace rewritelab::emu {

SignalInfo sent_by(const Process& sender, int number, int code);
// Both are false if the queue of real-time signals is full.
bool signal_thread(Thread& thread, const SignalInfo& info);
bool signal_process(Process& process, const SignalInfo& info);

// The pending signals that this thread would take now.
SignalSet deliverable(const Thread& thread);
// Removes the most urgent of these from the thread's or its process's queue.
std::optional<SignalInfo> take_signal(Thread& thread, SignalSet wanted);
void discard_signals(Process& process, SignalSet unwanted);
bool is_ignored(const Process& process, int number);

// The rest need the thread on the stopped CPU.
// Acts on signals that have no handler, and gives the action of the first that has one.
const SignalAction* next_handler(Thread& thread);
void deliver_signals(Thread& thread);
// A fault can be neither blocked nor ignored.
void deliver_fault(Thread& thread, const isa::Fault& fault);

// The thread's alternate stack as sigaltstack reports it, and a change of it. The latter throws.
SignalStack current_signal_stack(const Thread& thread);
void change_signal_stack(Thread& thread, const SignalStack& stack);

}  // namespace rewritelab::emu
