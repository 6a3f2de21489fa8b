// Signals that the host sends to the emulator are meant for the guest.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

// Usually these mean that the emulator itself has failed, so they have a handler of their own,
// which passes those from other processes to `note_host_signal`.
constexpr int kCrashSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
void note_host_signal(int number, const siginfo_t* info);

// Starts catching them. The thread inherits our mask and the signals that we ignore.
void adopt_host_signals(Thread& first);
// Whether one has arrived by which people end a program.
bool host_asks_to_end();
// Passes on those that have arrived.
void forward_host_signals(Kernel& kernel);

}  // namespace rewritelab::emu
