// How threads and processes begin and end.
//
// A thread that has ended, and a process that has been waited for, are only marked: the scheduler
// frees them between turns, when no handler can be holding one.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

// The first process, with no program yet.
Thread& start_first_process(Kernel& kernel);

// `wait_status` is the process's, should this be its last thread.
void exit_thread(Thread& thread, int wait_status);
void exit_process(Kernel& kernel, Process& process, int wait_status);
// What a thread owes the memory that it is about to leave, by exit or exec.
void leave_memory(Thread& thread);
// Of an exit, a stop or a continuation.
void tell_parent(Kernel& kernel, Process& child, int wait_status);
SignalInfo child_news(const Process& child, int wait_status);
inline void reap(Process& zombie) { zombie.parent = 0; }
void free_the_dead(Kernel& kernel);

// Aborts the restartable sequence that the thread on the CPU is in, if any.
void restart_sequence(Thread& thread);

}  // namespace rewritelab::emu
