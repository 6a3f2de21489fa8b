#include "emu/kernel/lifetime.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "emu/cpu/cpu.h"
#include "emu/kernel/futex.h"
#include "emu/kernel/outcome.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

void end_thread(Thread& thread) {
  leave_memory(thread);
  thread.exited = true;
  thread.wait.reset();
  thread.call.kept.reset();
  thread.descriptor_table.reset();
  thread.registers.reset();
  std::erase(thread.process.threads, &thread);
  thread.kernel.attention = true;
}

int adopter(Kernel& kernel, const Process& dying) {
  for (Process* at = kernel.find_process(dying.parent); at != nullptr;
       at = kernel.find_process(at->parent)) {
    if (at->adopts_orphans) return at->id;
  }
  return kOutsideProcess;
}

void give_up_children(Kernel& kernel, const Process& dying) {
  for (const auto& [id, child] : kernel.processes) {
    if (child->parent != dying.id) continue;
    child->parent = adopter(kernel, dying);
    child->exit_signal = SIGCHLD;
    if (child->parent_death_signal != 0) {
      signal_process(*child, sent_by(dying, child->parent_death_signal, SI_USER));
    }
    if (child->zombie) tell_parent(kernel, *child, child->news.value_or(0));
  }
}

}  // namespace

Thread& start_first_process(Kernel& kernel) {
  const Options& options = kernel.options;
  Process& process = kernel.add_process();
  process.parent = process.session = kOutsideProcess;
  process.group = process.id;
  process.actions = std::make_shared<std::array<SignalAction, kSignalCount + 1>>();
  process.limits[RLIMIT_STACK].soft = 8 << 20;
  process.limits[RLIMIT_CORE].soft = 0;
  process.limits[RLIMIT_NOFILE] = {std::min<uint64_t>(1024, options.open_file_limit),
                                   options.open_file_limit};
  process.limits[RLIMIT_SIGPENDING] = {4096, 4096};
  process.limits[RLIMIT_MEMLOCK] = {8 << 20, 8 << 20};
  process.limits[RLIMIT_NICE] = process.limits[RLIMIT_RTPRIO] = {0, 0};
  Thread& thread = kernel.add_thread(process);
  thread.descriptor_table = kernel.files.inherit(options.descriptors);
  thread.workplace = kernel.files.first_workplace();
  return thread;
}

void leave_memory(Thread& thread) {
  Process& process = thread.process;
  if (!process.memory) return;
  release_futexes(thread);
  if (thread.clear_on_exit && (process.threads.size() > 1 || process.memory.use_count() > 1)) {
    try {
      thread.memory().store(thread.clear_on_exit, 0);
      wake_futex(thread.kernel, futex_key(thread, thread.clear_on_exit, false), 1);
    } catch (const Errno&) {  // NOLINT(bugprone-empty-catch): as the kernel, with nobody to tell
    }
  }
  thread.clear_on_exit = {};
  thread.robust_list = thread.restartable_sequences = 0;
}

void exit_thread(Thread& thread, int wait_status) {
  if (thread.process.threads.size() == 1)
    return exit_process(thread.kernel, thread.process, wait_status);
  end_thread(thread);
}

void exit_process(Kernel& kernel, Process& process, int wait_status) {
  while (!process.threads.empty()) end_thread(*process.threads.back());
  process.memory.reset();
  process.program.reset();
  process.timers.clear();
  process.zombie = true;
  process.stopped = process.holds_vfork_parent = false;
  if (process.id == kFirstProcess) kernel.outcome->wait_status = wait_status;
  give_up_children(kernel, process);
  tell_parent(kernel, process, wait_status);
}

SignalInfo child_news(const Process& child, int wait_status) {
  const auto news = [&](int code, int status) {
    SignalInfo info = sent_by(child, SIGCHLD, code);
    info.value = status;
    return info;
  };
  if (WIFCONTINUED(wait_status)) return news(CLD_CONTINUED, SIGCONT);
  if (WIFSTOPPED(wait_status)) return news(CLD_STOPPED, WSTOPSIG(wait_status));
  if (WIFSIGNALED(wait_status)) return news(CLD_KILLED, WTERMSIG(wait_status));
  return news(CLD_EXITED, WEXITSTATUS(wait_status));
}

void tell_parent(Kernel& kernel, Process& child, int wait_status) {
  child.news = wait_status;
  Process* parent = kernel.find_process(child.parent);
  if (parent == nullptr) {
    if (child.zombie) reap(child);
    return;
  }
  const SignalAction& action = (*parent->actions)[SIGCHLD];
  const bool ignores = action.handler == SignalAction::kIgnore;
  SignalInfo info = child_news(child, wait_status);
  if (child.zombie) info.number = child.exit_signal;
  if (child.zombie && info.number == SIGCHLD && (ignores || action.flags & SA_NOCLDWAIT))
    reap(child);
  if (info.number == 0 || (info.number == SIGCHLD && ignores)) return;
  if (child.zombie || !(action.flags & SA_NOCLDSTOP)) signal_process(*parent, info);
}

void free_the_dead(Kernel& kernel) {
  kernel.current = nullptr;
  std::erase_if(kernel.threads, [](const auto& thread) { return thread->exited; });
  std::erase_if(kernel.processes, [](const auto& entry) { return entry.second->parent == 0; });
}

void restart_sequence(Thread& thread) {
  struct Section {
    uint64_t version_and_flags, start, size, abort;
  };
  if (thread.restartable_sequences == 0) return;
  isa::Processor& processor = thread.kernel.cpu->processor();
  try {
    const Pointer<Pointer<Section>> current{thread.restartable_sequences + 8};
    const auto pointer = thread.memory().load(current);
    if (!pointer) return;
    const Section section = thread.memory().load(pointer);
    if (processor.program_counter() - section.start < section.size) {
      processor.set(processor.model.program_counter, section.abort);
    }
    thread.memory().store(current, {});
  } catch (const Errno&) {
    thread.restartable_sequences = 0;
    thread.raise(SIGSEGV);
  }
}

}  // namespace rewritelab::emu
