// Runs before and after each of the program's system calls.
//
// A signal may abandon either function at any point and have it start again, so what cannot be done
// twice is done with signals blocked.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

enum { SHARES_MEMORY = 0x100, PARENT_WAITS = 0x4000, NO_CALL = -1 };

static int is_output(long call) {
  return call == SYSCALL_WRITE || call == SYSCALL_WRITEV || call == SYSCALL_PWRITE ||
         call == SYSCALL_PWRITEV || call == SYSCALL_PWRITEV2 || call == SYSCALL_SENDTO ||
         call == SYSCALL_SENDMSG || call == SYSCALL_SENDMMSG || call == SYSCALL_SENDFILE;
}

static int is_input(long call) {
  return call == SYSCALL_READ || call == SYSCALL_READV || call == SYSCALL_PREAD ||
         call == SYSCALL_PREADV || call == SYSCALL_PREADV2 || call == SYSCALL_RECVFROM ||
         call == SYSCALL_RECVMSG || call == SYSCALL_RECVMMSG;
}

// Which argument the thread's `operand` is, or -1.
static int operand_number(long call) {
  switch (call) {
    case SYSCALL_RT_SIGSUSPEND: return 0;
    case SYSCALL_WAITID: return 2;
    case SYSCALL_PPOLL: return 3;
    case SYSCALL_EPOLL_PWAIT:
    case SYSCALL_EPOLL_PWAIT2: return 4;
    case SYSCALL_PSELECT: return 5;
    default: return -1;
  }
}

// A call that waits under a mask of its own would let the timer's signal in.
uintptr_t fill_stand_in(struct process* process, const struct thread* thread) {
  enum { LOWEST_ADDRESS = 4096 };
  if (process->masks == NULL || thread->operand < LOWEST_ADDRESS || thread->call == SYSCALL_WAITID)
    return 0;
  struct stand_in_mask* stand_in = &process->masks[thread - process->threads];
  const uintptr_t* operand = (const uintptr_t*)thread->operand;
  const uintptr_t mask = thread->call == SYSCALL_PSELECT ? operand[0] : thread->operand;
  if (mask < LOWEST_ADDRESS) return 0;
  stand_in->mask = *(const uint64_t*)mask | signal_bit(process->own_signal);
  stand_in->pointer = (uintptr_t)&stand_in->mask;
  if (thread->call != SYSCALL_PSELECT) return stand_in->pointer;
  stand_in->size = operand[1];
  return (uintptr_t)stand_in;
}

static int is_stand_in(const struct process* process, uintptr_t value) {
  return process->masks != NULL &&
         value - (uintptr_t)process->masks < MOST_THREADS * sizeof *process->masks;
}

static void note_operand(struct process* process, struct thread* thread,
                         struct saved_registers* registers) {
  const int number = operand_number(thread->call);
  const uintptr_t operand = number < 0 ? 0 : argument(registers, number);
  thread->was_woken = 0;
  if (!is_stand_in(process, operand)) thread->operand = operand;
  const uintptr_t stand_in = fill_stand_in(process, thread);
  if (stand_in != 0) set_argument(registers, number, stand_in);
}

static uint64_t clone_flags(const struct saved_registers* registers) {
  const long call = call_number(registers), first = argument(registers, 0);
  if (call == SYSCALL_CLONE3)
    return first != 0 && argument(registers, 1) >= 8 ? *(uint64_t*)first : 0;
  return call == SYSCALL_CLONE ? first : call == SYSCALL_VFORK ? SHARES_MEMORY | PARENT_WAITS : 0;
}

static void prepare_for_child(struct process* process, struct thread* thread, uint64_t flags) {
  if ((flags & (SHARES_MEMORY | PARENT_WAITS)) == SHARES_MEMORY) {
    process->has_threads = 1;
    process->only_thread = NULL;
    return;
  }
  const uint64_t mask = block_signals();
  begin_spawning(process, thread, (flags & SHARES_MEMORY) != 0 ? LENDING_MEMORY : FORKING);
  set_signal_mask(mask);
}

// The kernel gives a timer's signal to any thread that does not block it.
static void admit_timer(const struct process* process, int how) {
  const uint64_t own = signal_bit(process->own_signal);
  if ((process->flags & LAYOUT_ON_TIMER) == 0) return;
  system_call(SYSCALL_RT_SIGPROCMASK, how, (long)&own, 0, sizeof own, 0, 0);
}

// A first thread stays, as a sign that its process did not crash.
static void end_thread(struct process* process, struct thread* thread) {
  block_signals();
  park(process, thread);
  presence_of(process, thread)->leaves_in_order = 1;
  if (thread->id != process->id) forget_thread(process, thread);
}

void enter_system_call(struct saved_registers* registers) {
  struct process* process = this_process();
  struct thread* thread = current_thread(process);
  if (thread == &process->borrower) return;
  const long call = (int)call_number(registers);
  if (call == SYSCALL_EXIT) return end_thread(process, thread);
  thread->call = call;
  thread->timed_out_at = 0;
  note_operand(process, thread, registers);
  if ((process->flags & LAYOUT_ON_INPUT) != 0 && is_output(call)) process->has_written = 1;
  const int executes = call == SYSCALL_EXECVE || call == SYSCALL_EXECVEAT;
  if (executes) {
    set_timer(process, 0);  // the next program must not inherit a blocked signal
  } else {
    admit_timer(process, SIGNALS_BLOCK);
  }
  park(process, thread);
  if (executes || call == SYSCALL_EXIT_GROUP) presence_of(process, thread)->leaves_in_order = 1;
  if (call == SYSCALL_CLONE || call == SYSCALL_CLONE3 || call == SYSCALL_FORK ||
      call == SYSCALL_VFORK) {
    prepare_for_child(process, thread, clone_flags(registers));
  }
}

static int reaped_child(const struct thread* thread, long result) {
  if (thread->call == SYSCALL_WAIT4) return (int)result;
  if (thread->call != SYSCALL_WAITID || result != 0 || thread->operand == 0) return 0;
  return ((const struct signal_information*)thread->operand)->sender;
}

void leave_system_call(struct saved_registers* registers) {
  struct process* process = this_process();
  struct thread* thread = current_thread(process);
  if (thread == &process->borrower) return admit_timer(process, SIGNALS_UNBLOCK);
  const int number = operand_number(thread->call);
  if (number >= 0 && is_stand_in(process, argument(registers, number))) {
    set_argument(registers, number, thread->operand);
  }
  if (process->has_written && is_input(thread->call)) {
    __atomic_store_n(&process->due, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&process->has_written, 0, __ATOMIC_SEQ_CST);
  }
  const int child =
      (process->flags & LAYOUT_ON_CRASH) != 0 ? reaped_child(thread, *call_result(registers)) : 0;
  struct presence* presence = presence_of(process, thread);
  int parked = PARKED;
  __atomic_compare_exchange_n(&presence->state, &parked, RUNNING, 0, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
  if (child > 0 || thread->spawning != NOT_SPAWNING || presence->leaves_in_order ||
      must_resume_slowly(process)) {
    const uint64_t mask = block_signals();
    if (child > 0) child_was_reaped(process, child);
    resume(process, thread);
    thread->call = NO_CALL;
    set_signal_mask(mask);
  }
  thread->call = NO_CALL;
  if (!thread->holds_own_signal) admit_timer(process, SIGNALS_UNBLOCK);
}

// Stands in for the two calls by which a thread frees its own stack and ends.
void unmap_and_exit(struct saved_registers* registers) {
  struct process* process = this_process();
  const long address = argument(registers, 0), size = argument(registers, 1);
  end_thread(process, current_thread(process));
  system_call(SYSCALL_MUNMAP, address, size, 0, 0, 0, 0);
  for (;;) system_call(SYSCALL_EXIT, 0, 0, 0, 0, 0, 0);
}
