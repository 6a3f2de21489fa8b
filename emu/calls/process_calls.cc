// System calls that start, end and wait for processes and threads.
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "emu/calls/process_descriptors.h"
#include "emu/calls/usage.h"
#include "emu/cpu/cpu.h"
#include "emu/files/call_support.h"
#include "emu/kernel/lifetime.h"
#include "emu/kernel/loader.h"
#include "emu/kernel/outcome.h"

namespace rewritelab::emu {
namespace {

constexpr int kWithDescriptor = 0x1000;  // CLONE_PIDFD, which older headers lack

// A guest's struct clone_args, as far as we read it.
struct CloneRequest {
  uint64_t flags = 0;
  Pointer<uint32_t> process_descriptor;
  Pointer<uint32_t> child_id;
  Pointer<uint32_t> parent_id;
  uint64_t exit_signal = 0;
  uint64_t stack = 0;
  uint64_t stack_size = 0;
  uint64_t thread_pointer = 0;
};

constexpr uint64_t kClearHandlers = uint64_t{1} << 32;  // CLONE_CLEAR_SIGHAND
constexpr uint64_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                 CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;

template <typename T>
std::shared_ptr<T> share_or_copy(const std::shared_ptr<T>& original, uint64_t share) {
  return share != 0 ? original : std::make_shared<T>(*original);
}

Process& copy_process(Thread& thread, const CloneRequest& request) {
  const Process& parent = thread.process;
  Process& child = thread.kernel.add_process();
  child.parent = request.flags & CLONE_PARENT ? parent.parent : parent.id;
  child.group = parent.group;
  child.session = parent.session;
  child.memory = request.flags & CLONE_VM ? parent.memory : parent.memory->fork();
  child.program = parent.program;
  child.limits = parent.limits;
  child.actions = share_or_copy(parent.actions, request.flags & CLONE_SIGHAND);
  child.exit_signal = static_cast<int>(request.exit_signal);
  child.holds_vfork_parent = (request.flags & CLONE_VFORK) != 0;
  child.niceness = parent.niceness;
  child.processors = parent.processors;
  child.personality = parent.personality;
  child.settings = parent.settings;
  if (request.flags & kClearHandlers) {
    for (SignalAction& action : *child.actions) {
      if (action.handler != SignalAction::kIgnore) action = {};
    }
  }
  return child;
}

bool can_hold_id(const AddressSpace& memory, Pointer<uint32_t> where) {
  return memory.accessible(where.as<uint8_t>(), sizeof(int), Access::write) == sizeof(int);
}

void store_id(AddressSpace& memory, Pointer<uint32_t> where, int id) {
  if (can_hold_id(memory, where)) memory.store(where, id);
}

std::string next_lineage(Thread& parent) {
  constexpr size_t kLongest = 64;  // a chain of forks can go on for ever
  const std::string& stem = parent.lineage;
  return (stem.size() < kLongest ? stem : std::to_string(std::hash<std::string>{}(stem))) + "." +
         std::to_string(++parent.children);
}

Result await_vfork_child(Thread& thread) {
  const auto id = static_cast<int>(thread.call.progress);
  const auto released = [&kernel = thread.kernel, id] {
    const Process* child = kernel.find_process(id);
    return child == nullptr || !child->holds_vfork_parent;
  };
  return released()
             ? id
             : thread.block({"its child to execute a program", released, OnSignal::keep_waiting});
}

Result clone(Thread& thread, const CloneRequest& request) {
  if (thread.call.resumed) return await_vfork_child(thread);
  Kernel& kernel = thread.kernel;
  const uint64_t flags = request.flags;
  require(!(flags & CLONE_THREAD) || flags & CLONE_SIGHAND, EINVAL);
  require(!(flags & CLONE_SIGHAND) || flags & CLONE_VM, EINVAL);
  require(!(flags & kWithDescriptor && flags & (CLONE_THREAD | CLONE_DETACHED)), EINVAL);
  require(request.exit_signal <= kSignalCount, EINVAL);
  require(!(flags & kNamespaces), EPERM);
  require(kernel.threads.size() < thread.process.limits[RLIMIT_NPROC].soft, EAGAIN);
  if (std::max(kernel.threads.size(), kernel.processes.size()) >= kernel.options.thread_limit) {
    kernel.limit_reached("the limit of " + std::to_string(kernel.options.thread_limit) +
                         " processes and threads was reached");
    return -EAGAIN;
  }
  // What may fail comes before there is a child.
  if (flags & kWithDescriptor) {
    free_descriptor(thread);
    require(can_hold_id(thread.memory(), request.process_descriptor), EFAULT);
  }

  Thread& child =
      kernel.add_thread(flags & CLONE_THREAD ? thread.process : copy_process(thread, request));
  child.name = thread.name;
  child.lineage = next_lineage(thread);
  if (request.stack == 0) child.call_stack = thread.call_stack;
  child.trail = thread.trail;
  child.descriptor_table = share_or_copy(thread.descriptor_table, flags & CLONE_FILES);
  child.workplace = share_or_copy(thread.workplace, flags & CLONE_FS);
  child.blocked = thread.blocked;
  if ((flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM) child.signal_stack = thread.signal_stack;
  if (!(flags & CLONE_VM)) child.restartable_sequences = thread.restartable_sequences;
  const isa::ProcessorModel& model = kernel.cpu->model();
  child.registers = kernel.cpu->copy_registers();
  child.registers->set(model.call_result, 0);
  if (request.stack != 0)
    child.registers->set(model.stack_pointer, request.stack + request.stack_size);
  if (flags & CLONE_SETTLS) child.registers->set(model.thread_pointer, request.thread_pointer);
  if (flags & CLONE_CHILD_CLEARTID) child.clear_on_exit = request.child_id;
  if (flags & CLONE_CHILD_SETTID) store_id(child.memory(), request.child_id, child.id);
  if (flags & CLONE_PARENT_SETTID) store_id(thread.memory(), request.parent_id, child.id);
  if (flags & kWithDescriptor)
    store_id(thread.memory(), request.process_descriptor,
             add_process_descriptor(thread, child.id, 0));
  thread.call.progress = child.id;
  return flags & CLONE_VFORK ? await_vfork_child(thread) : child.id;
}

Result sys_clone(Thread& thread, uint32_t flags, uint64_t stack, Pointer<uint32_t> parent_id,
                 uint64_t fourth, uint64_t fifth) {
  if (!thread.kernel.machine.clone_takes_tls_last) std::swap(fourth, fifth);
  require(!(flags & kWithDescriptor && flags & CLONE_PARENT_SETTID), EINVAL);
  return clone(thread, {.flags = flags & ~CSIGNAL,
                        .process_descriptor = parent_id,
                        .child_id = {fourth},
                        .parent_id = parent_id,
                        .exit_signal = flags & CSIGNAL,
                        .stack = stack,
                        .thread_pointer = fifth});
}

Result sys_clone3(Thread& thread, Pointer<CloneRequest> pointer, uint64_t size) {
  if (thread.call.resumed) return await_vfork_child(thread);
  require(size <= kPageSize, E2BIG);
  require(size >= sizeof(CloneRequest), EINVAL);
  const CloneRequest request = thread.memory().load(pointer);
  require((request.stack == 0) == (request.stack_size == 0) && request.flags < 2 * kClearHandlers,
          EINVAL);
  require(!(request.flags & CSIGNAL) && !(request.flags & CLONE_THREAD && request.exit_signal != 0),
          EINVAL);
  return clone(thread, request);
}

Result sys_fork(Thread& thread) { return clone(thread, {.exit_signal = SIGCHLD}); }

Result sys_vfork(Thread& thread) {
  return clone(thread, {.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD});
}

Result sys_unshare(Thread& thread, uint32_t flags) {
  require(!(flags & kNamespaces), EPERM);
  require((flags & ~(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM)) == 0, EINVAL);
  thread.descriptor_table = share_or_copy(thread.descriptor_table, ~flags & CLONE_FILES);
  thread.workplace = share_or_copy(thread.workplace, ~flags & CLONE_FS);
  return 0;
}

std::vector<std::string> read_strings(AddressSpace& memory, Pointer<String> list, uint64_t& room) {
  constexpr size_t kLongest = 32 * kPageSize;
  std::vector<std::string> texts;
  while (const String next = list ? memory.load(list + texts.size()) : String{}) {
    texts.push_back(memory.read_string(next, kLongest, E2BIG));
    const uint64_t size = texts.back().size() + 1 + sizeof next;
    require(size <= room, E2BIG);
    room -= size;
  }
  return texts;
}

Result replace_program(Thread& thread, const std::string& path, Pointer<String> argument_list,
                       Pointer<String> environment_list) {
  constexpr size_t kMostListed = 20;
  uint64_t room =
      std::clamp<uint64_t>(thread.process.limits[RLIMIT_STACK].soft / 4, 128 << 10, 6 << 20);
  auto arguments = read_strings(thread.memory(), argument_list, room);
  const auto environment = read_strings(thread.memory(), environment_list, room);
  auto& unrunnable = thread.kernel.outcome->unrunnable;
  const std::string name = path.substr(path.rfind('/') + 1);
  const bool may_list = !name.empty() && unrunnable.size() < kMostListed;
  try {
    execute(thread, path, std::move(arguments), environment);
  } catch (const Unrunnable& error) {
    if (may_list) unrunnable[name] = {path, error.reason};
    throw;
  } catch (const Errno& error) {
    if (may_list && error.number == ENOENT) unrunnable.insert({name, {path, "it is missing"}});
    throw;
  }
  unrunnable.erase(name);
  thread.call_stack = {};
  thread.trail = {};
  thread.call.replaced_registers = true;
  return 0;
}

Result sys_execve(Thread& thread, String path, Pointer<String> arguments,
                  Pointer<String> environment) {
  return replace_program(thread, thread.memory().read_string(path), arguments, environment);
}

Result sys_execveat(Thread& thread, int directory, String name, Pointer<String> arguments,
                    Pointer<String> environment, int flags) {
  std::string path = thread.memory().read_string(name);
  require((flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) == 0, EINVAL);
  require(!path.empty() || flags & AT_EMPTY_PATH, ENOENT);
  if (directory != AT_FDCWD && !path.starts_with('/')) {
    require(thread.descriptors().find(directory) != nullptr, EBADF);
    path = "/dev/fd/" + std::to_string(directory) + (path.empty() ? "" : "/") + path;
  }
  return replace_program(thread, path, arguments, environment);
}

Result sys_exit(Thread& thread, uint8_t status) {
  exit_thread(thread, W_EXITCODE(status, 0));
  return 0;
}

Result sys_exit_group(Thread& thread, uint8_t status) {
  exit_process(thread.kernel, thread.process, W_EXITCODE(status, 0));
  return 0;
}

struct ChildSearch {
  Kernel& kernel;
  int parent;
  idtype_t type;
  int id;
  uint32_t options;

  struct Found {
    bool any_child = false;
    Process* with_news = nullptr;
  };

  Found run() const {
    Found found;
    for (const auto& [child_id, child] : kernel.processes) {
      if (child->parent != parent ||
          (type != P_ALL && id != (type == P_PID ? child_id : child->group)))
        continue;
      if (!(options & __WALL) && (child->exit_signal != SIGCHLD) != ((options & __WCLONE) != 0))
        continue;
      found.any_child |= !child->zombie || (options & WEXITED) != 0;
      if (!child->news) continue;
      if (options & (child->zombie ? WEXITED : WIFCONTINUED(*child->news) ? WCONTINUED : WSTOPPED))
        return {true, child.get()};
    }
    return found;
  }
};

// Gives null if there is no news yet; the thread then waits, unless it has asked not to.
Process* find_news(Thread& thread, const ChildSearch& search, Pointer<Usage> usage) {
  const auto [any_child, child] = search.run();
  require(any_child, ECHILD);
  if (child == nullptr && !(search.options & WNOHANG)) {
    thread.block({"a child", [search] {
                    const auto found = search.run();
                    return !found.any_child || found.with_news != nullptr;
                  }});
  }
  if (child != nullptr && usage) thread.memory().store(usage, {Timeval::of(child->processor_time)});
  return child;
}

int collect_news(Thread& thread, Process& child, bool leave_it) {
  const int status = child.news.value_or(0);
  if (leave_it) return status;
  child.news.reset();
  if (child.zombie) {
    thread.process.children_time += child.processor_time + child.children_time;
    reap(child);
    thread.kernel.attention = true;
  }
  return status;
}

constexpr uint32_t kCommonWaitOptions =
    WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WALL | __WCLONE;

Result sys_wait4(Thread& thread, int id, Pointer<int> status, uint32_t options,
                 Pointer<Usage> usage) {
  require((options & ~kCommonWaitOptions) == 0, EINVAL);
  require(id != std::numeric_limits<int>::min(), ESRCH);
  const idtype_t type = id > 0 ? P_PID : id == -1 ? P_ALL : P_PGID;
  Process* child = find_news(thread,
                             {thread.kernel, thread.process.id, type,
                              id == 0 ? thread.process.group : std::abs(id), options | WEXITED},
                             usage);
  if (child == nullptr) return 0;
  const int news = collect_news(thread, *child, false);
  if (status) thread.memory().store(status, news);
  return child->id;
}

Result sys_waitid(Thread& thread, int type, int id, Pointer<SignalInfo> info, uint32_t options,
                  Pointer<Usage> usage) {
  require((options & ~(kCommonWaitOptions | WEXITED | WNOWAIT)) == 0 &&
              options & (WEXITED | WSTOPPED | WCONTINUED),
          EINVAL);
  constexpr int kByDescriptor = 3;  // P_PIDFD
  bool may_not_wait = false;
  if (type == kByDescriptor && id >= 0) {
    // The descriptor may be closed during the wait.
    if (!thread.call.resumed) {
      thread.call.kept = std::make_shared<int>(process_behind(thread, id));
      may_not_wait = thread.descriptors().get(id).flags & O_NONBLOCK && !(options & WNOHANG);
    }
    type = P_PID;
    id = *static_cast<int*>(thread.call.kept.get());
  }
  if (may_not_wait) options |= WNOHANG;
  require(type == P_ALL || (type == P_PID && id > 0) || (type == P_PGID && id >= 0), EINVAL);
  Process* child = find_news(thread,
                             {thread.kernel, thread.process.id, static_cast<idtype_t>(type),
                              id == 0 ? thread.process.group : id, options},
                             usage);
  if (thread.wait) return 0;
  if (child == nullptr && may_not_wait) return -EAGAIN;
  const SignalInfo news =
      child != nullptr ? child_news(*child, collect_news(thread, *child, (options & WNOWAIT) != 0))
                       : SignalInfo{};
  if (info) thread.memory().store(info, news);
  return 0;
}

Result sys_set_tid_address(Thread& thread, Pointer<uint32_t> word) {
  thread.clear_on_exit = word;
  return thread.id;
}

Result sys_rseq(Thread& thread, uint64_t area, uint32_t size, int flags) {
  constexpr uint32_t kSmallest = 32;
  constexpr int kUnregister = 1;
  const Pointer<std::array<int32_t, 2>> processor_numbers{area};
  if (flags == kUnregister) {
    require(area != 0 && area == thread.restartable_sequences, EINVAL);
    thread.memory().store(processor_numbers, {0, -1});
    thread.restartable_sequences = 0;
    return 0;
  }
  require(flags == 0 && size >= kSmallest && area % kSmallest == 0, EINVAL);
  require(thread.restartable_sequences == 0, area == thread.restartable_sequences ? EBUSY : EINVAL);
  thread.memory().store(processor_numbers, {0, 0});
  thread.restartable_sequences = area;
  return 0;
}

Result sys_sched_yield(Thread& thread) {
  // Whoever yields in a loop is waiting for another, which may be asleep.
  constexpr int64_t kWorkPerYield = 10'000;
  thread.kernel.clock.add_work(kWorkPerYield);
  thread.kernel.attention = true;
  return 0;
}

}  // namespace

Rows process_calls() {
  using enum Type;
  return {
      row<sys_clone>("clone", {clone_flags, address, address, address, address})
          .returns(process)
          .stops_cpu()
          .partial("no namespaces"),
      row<sys_clone3>("clone3", {one_word, size})
          .returns(process)
          .stops_cpu()
          .partial("no namespaces or chosen ids"),
      row<sys_fork>("fork", {}).returns(process).stops_cpu(),
      row<sys_vfork>("vfork", {}).returns(process).stops_cpu(),
      row<sys_unshare>("unshare", {clone_flags}).partial("no namespaces"),
      row<sys_execve>("execve", {string, strings, environment})
          .stops_cpu()
          .partial("programs of the same ISA only"),
      row<sys_execveat>("execveat", {descriptor, string, strings, environment, hex})
          .stops_cpu()
          .partial("always follows links"),
      row<sys_exit>("exit", {integer}).stops_cpu().returns(nothing),
      row<sys_exit_group>("exit_group", {integer}).stops_cpu().returns(nothing),
      row<sys_wait4>("wait4", {process, integer_out, hex, address}).returns(process),
      row<sys_waitid>("waitid", {integer, process, address, hex, address}),
      row<sys_set_tid_address>("set_tid_address", {address}).returns(process),
      row<sys_rseq>("rseq", {address, size, hex, hex}).partial("the signature is not checked"),
      row<sys_sched_yield>("sched_yield", {}),
  };
}

}  // namespace rewritelab::emu
