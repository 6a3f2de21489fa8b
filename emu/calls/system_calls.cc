// System calls about the machine and a process's settings. No answer depends on the host.
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "emu/calls/table.h"
#include "emu/cpu/cpu.h"
#include "emu/kernel/kernel.h"
#include "isa/feature_query.h"

namespace rewritelab::emu {
namespace {

// The process of a thread, or the caller's own for zero.
Process& process_of(Thread& thread, int id) {
  if (id == 0) return thread.process;
  if (Process* process = thread.kernel.find_process(id)) return *process;
  if (Thread* other = thread.kernel.find_thread(id)) return other->process;
  fail(ESRCH);
}

Result sys_uname(Thread& thread, Pointer<std::array<char, 65>> fields) {
  const char* const texts[] = {"Linux", "rewritelab", "6.1.0", "#1 SMP", thread.kernel.machine.name,
                               "(none)"};
  for (size_t i = 0; i < std::size(texts); ++i) {
    std::array<char, 65> field{};
    std::string_view(texts[i]).copy(field.data(), field.size() - 1);
    thread.memory().store(fields + i, field);
  }
  return 0;
}

struct SystemInfo {
  int64_t uptime;
  uint64_t loads[3];
  uint64_t total_memory;
  uint64_t free_memory;
  uint64_t shared_buffers_and_swap[4];
  uint64_t processes;
  uint64_t high_memory[2];
  uint64_t unit;
};

// The free memory is constant, since the true figure would differ for a rewritten program.
Result sys_sysinfo(Thread& thread, Pointer<SystemInfo> info) {
  const Kernel& kernel = thread.kernel;
  thread.memory().store(info, {.uptime = kernel.clock.monotonic() / kSecond,
                               .total_memory = kernel.options.memory_limit,
                               .free_memory = kernel.options.memory_limit / 4 * 3,
                               .processes = kernel.threads.size(),
                               .unit = 1});
  return 0;
}

Result sys_getrandom(Thread& thread, Buffer buffer, uint64_t size, uint32_t flags) {
  constexpr uint64_t kMostAtOnce = (32 << 20) - 1;
  constexpr uint32_t kInsecure = 4;
  require((flags & ~(GRND_NONBLOCK | GRND_RANDOM | kInsecure)) == 0, EINVAL);
  Bytes bytes(thread.memory().accessible(buffer, std::min(size, kMostAtOnce), Access::write));
  require(!bytes.empty() || size == 0, EFAULT);
  constexpr uint32_t kApart = 1 << 8;
  thread.kernel.random_bytes(thread, flags | (thread.call.apart ? kApart : 0), bytes);
  thread.memory().write(buffer, bytes);
  return std::ssize(bytes);
}

// The stack is mapped whole, so a higher limit has to extend it.
void extend_stack(const Kernel& kernel, AddressSpace& memory, uint64_t size) {
  constexpr uint64_t kGuardGap = 1 << 20;
  const uint64_t top = kernel.machine.address_limit;
  const uint64_t start =
      top - align_down(std::min(size, top - memory.layout.mappings_top - kGuardGap), kPageSize);
  const Region* stack = memory.region_at(top - 1);
  if (stack == nullptr || start >= stack->start || !memory.is_free(start, stack->start)) return;
  memory.map(
      {.start = start, .end = stack->start, .protection = stack->protection, .name = stack->name});
}

Result sys_prlimit64(Thread& thread, int id, uint32_t resource, Pointer<ResourceLimit> wanted,
                     Pointer<ResourceLimit> previous) {
  Process& process = process_of(thread, id);
  require(resource < process.limits.size(), EINVAL);
  const ResourceLimit old = process.limits[resource];
  if (wanted) {
    const ResourceLimit limit = thread.memory().load(wanted);
    require(limit.soft <= limit.hard, EINVAL);
    require(limit.hard <= old.hard, EPERM);
    process.limits[resource] = limit;
    if (resource == RLIMIT_STACK && process.memory)
      extend_stack(thread.kernel, *process.memory, limit.soft);
  }
  if (previous) thread.memory().store(previous, old);
  return 0;
}

Result sys_getrlimit(Thread& thread, uint32_t resource, Pointer<ResourceLimit> limit) {
  return limit ? sys_prlimit64(thread, 0, resource, {}, limit) : -EFAULT;
}

Result sys_setrlimit(Thread& thread, uint32_t resource, Pointer<ResourceLimit> limit) {
  return limit ? sys_prlimit64(thread, 0, resource, limit, {}) : -EFAULT;
}

Result sys_prctl(Thread& thread, int option, uint64_t value) {
  using Name = std::array<char, 16>;
  Process& process = thread.process;
  AddressSpace& memory = thread.memory();
  const auto setting = [&](int key, uint64_t initial) {
    return static_cast<Result>(process.settings.try_emplace(key, initial).first->second);
  };
  switch (option) {
    case PR_SET_NAME:
      thread.name.clear();
      while (thread.name.size() + 1 < sizeof(Name)) {
        const char letter = memory.load(String{value} + thread.name.size());
        if (letter == 0) break;
        thread.name += letter;
      }
      return 0;
    case PR_GET_NAME: {
      Name name{};
      thread.name.copy(name.data(), name.size() - 1);
      memory.store(Pointer<Name>{value}, name);
      return 0;
    }
    case PR_SET_PDEATHSIG:
      require(value <= kSignalCount, EINVAL);
      process.parent_death_signal = static_cast<int>(value);
      return 0;
    case PR_GET_PDEATHSIG: memory.store(Pointer<int>{value}, process.parent_death_signal); return 0;
    case PR_SET_CHILD_SUBREAPER: process.adopts_orphans = value != 0; return 0;
    case PR_GET_CHILD_SUBREAPER:
      memory.store(Pointer<int>{value}, process.adopts_orphans ? 1 : 0);
      return 0;
    case PR_SET_DUMPABLE:
    case PR_SET_KEEPCAPS:
    case PR_SET_NO_NEW_PRIVS:
    case PR_SET_THP_DISABLE:
    case PR_SET_TIMERSLACK: process.settings[option] = value; return 0;
    case PR_GET_DUMPABLE: return setting(PR_SET_DUMPABLE, 1);
    case PR_GET_KEEPCAPS: return setting(PR_SET_KEEPCAPS, 0);
    case PR_GET_NO_NEW_PRIVS: return setting(PR_SET_NO_NEW_PRIVS, 0);
    case PR_GET_THP_DISABLE: return setting(PR_SET_THP_DISABLE, 0);
    case PR_GET_TIMERSLACK: return setting(PR_SET_TIMERSLACK, 50'000);
    case PR_CAPBSET_READ: {
      constexpr uint64_t kLastCapability = 40;
      return value <= kLastCapability ? 1 : -EINVAL;
    }
    default: return -EINVAL;
  }
}

Result sys_personality(Thread& thread, uint32_t wanted) {
  constexpr uint32_t kQuery = ~0U;
  const uint32_t old = thread.process.personality;
  if (wanted != kQuery) thread.process.personality = wanted;
  return old;
}

constexpr uint64_t kAllProcessors = (1 << kProcessorCount) - 1;

Result sys_sched_getaffinity(Thread& thread, int id, uint32_t size, Pointer<uint64_t> mask) {
  require(size != 0 && size % sizeof(uint64_t) == 0, EINVAL);
  thread.memory().store(mask, process_of(thread, id).processors & kAllProcessors);
  return sizeof(uint64_t);
}

Result sys_sched_setaffinity(Thread& thread, int id, uint32_t size, Buffer mask) {
  const uint64_t wanted = size != 0 ? thread.memory().load(mask) & kAllProcessors : 0;
  require(wanted != 0, EINVAL);
  process_of(thread, id).processors = wanted;
  return 0;
}

Result sys_getcpu(Thread& thread, Pointer<uint32_t> processor, Pointer<uint32_t> node) {
  if (processor) thread.memory().store(processor, 0);
  if (node) thread.memory().store(node, 0);
  return 0;
}

Result sys_sched_getscheduler(Thread& thread, int id) {
  process_of(thread, id);
  return SCHED_OTHER;
}

bool is_real_time(int policy) { return policy == SCHED_FIFO || policy == SCHED_RR; }

Result sys_sched_setparam(Thread& thread, int id, Pointer<int> priority) {
  process_of(thread, id);
  return thread.memory().load(priority) == 0 ? 0 : -EINVAL;
}

Result sys_sched_setscheduler(Thread& thread, int id, int policy, Pointer<int> priority) {
  return is_real_time(policy) ? -EPERM : sys_sched_setparam(thread, id, priority);
}

Result sys_sched_getparam(Thread& thread, int id, Pointer<int> priority) {
  process_of(thread, id);
  thread.memory().store(priority, 0);
  return 0;
}

Result sys_sched_get_priority_max(Thread& /*thread*/, int policy) {
  return is_real_time(policy) ? 99 : 0;
}
Result sys_sched_get_priority_min(Thread& /*thread*/, int policy) {
  return is_real_time(policy) ? 1 : 0;
}

Process& priority_target(Thread& thread, int which, int id) {
  require(which >= PRIO_PROCESS && which <= PRIO_USER, EINVAL);
  return process_of(thread, which == PRIO_USER ? 0 : id);
}

Result sys_getpriority(Thread& thread, int which, int id) {
  return 20 - priority_target(thread, which, id).niceness;
}

Result sys_setpriority(Thread& thread, int which, int id, int niceness) {
  Process& process = priority_target(thread, which, id);
  require(niceness >= process.niceness, EACCES);
  process.niceness = std::min(niceness, 19);
  return 0;
}

Result sys_own_call(Thread& thread, uint64_t first, uint64_t second) {
  return thread.kernel.cpu->processor().own_call(first, second);
}

struct Feature {
  int64_t key;
  uint64_t value;
};

Result sys_query_features(Thread& thread, Pointer<Feature> features, uint64_t count,
                          uint64_t mask_size, Buffer mask, uint32_t flags) {
  AddressSpace& memory = thread.memory();
  require(flags == 0, EINVAL);
  require(mask_size == 0 ? !mask : (memory.load(mask) & kAllProcessors) != 0, EINVAL);
  for (uint64_t i = 0; i < count; ++i) {
    const int64_t key = memory.load(features + i).key;
    const std::optional<uint64_t> value = isa::feature_query().value_of(key);
    memory.store(features + i, {value ? key : -1, value.value_or(0)});
  }
  return 0;
}

// Only for what programs try and then do without. A call that they depend on must stay out of the
// table, so that the result lists it and no verdict rests on a run that gave up early.
template <int kError>
Result switched_off(Thread& /*thread*/) {
  return -kError;
}

}  // namespace

Rows system_calls() {
  using enum Type;
  constexpr const char* kNoEffect = "no effect on scheduling";
  constexpr const char* kNoLandlock = "always EOPNOTSUPP, as with Landlock switched off";
  constexpr const char* kNoNodes = "always ENOSYS, as on a kernel without NUMA";
  Rows rows = {
      row<sys_uname>("uname", {address}),
      row<sys_sysinfo>("sysinfo", {address}).partial("the free memory is constant"),
      row<sys_getrandom>("getrandom", {bytes_out, size, hex}),
      row<sys_prlimit64>("prlimit64", {process, integer, two_words, address})
          .partial("the limits on processor time and locked memory have no effect"),
      row<sys_getrlimit>("getrlimit", {integer, address}),
      row<sys_setrlimit>("setrlimit", {integer, two_words}).partial("as `prlimit64`"),
      row<sys_prctl>("prctl", {integer, process_operand})
          .partial("names, parent-death signals, subreapers and plain settings; no seccomp"),
      row<sys_personality>("personality", {hex}).partial("remembered, with no effect"),
      row<sys_sched_getaffinity>("sched_getaffinity", {process, size, address}),
      row<sys_sched_setaffinity>("sched_setaffinity", {process, size, address}).partial(kNoEffect),
      row<sys_getcpu>("getcpu", {address, address}),
      row<sys_sched_getscheduler>("sched_getscheduler", {process}),
      row<sys_sched_setscheduler>("sched_setscheduler", {process, integer, address})
          .partial(kNoEffect),
      row<sys_sched_getparam>("sched_getparam", {process, address}),
      row<sys_sched_setparam>("sched_setparam", {process, address}),
      row<sys_sched_get_priority_max>("sched_get_priority_max", {integer}),
      row<sys_sched_get_priority_min>("sched_get_priority_min", {integer}),
      row<sys_getpriority>("getpriority", {integer, process}),
      row<sys_setpriority>("setpriority", {integer, process, integer}).partial(kNoEffect),
      row<sys_query_features>(isa::feature_query().call, {address, size, size, address, hex})
          .partial("the keys of Linux 6.4; no flags"),
      row<switched_off<EOPNOTSUPP>>("landlock_create_ruleset", {address, size, hex})
          .partial(kNoLandlock),
      row<switched_off<EOPNOTSUPP>>("landlock_add_rule", {descriptor, integer, address, hex})
          .partial(kNoLandlock),
      row<switched_off<EOPNOTSUPP>>("landlock_restrict_self", {descriptor, hex})
          .partial(kNoLandlock),
      row<switched_off<EPERM>>("io_uring_setup", {integer, address})
          .partial("always EPERM, as with io_uring switched off"),
      row<switched_off<ENOSYS>>("get_mempolicy", {address, address, size, address, hex})
          .partial(kNoNodes),
      row<switched_off<ENOSYS>>("set_mempolicy", {integer, address, size}).partial(kNoNodes),
      row<switched_off<ENOSYS>>("mbind", {address, size, integer, address, size, hex})
          .partial(kNoNodes),
      row<switched_off<EOPNOTSUPP>>("name_to_handle_at",
                                    {descriptor, string, address, address, hex})
          .partial("always EOPNOTSUPP, as on a file system without handles"),
  };
  for (const isa::Machine* machine : isa::machines()) {
    if (machine->own_call != nullptr)
      rows.push_back(row<sys_own_call>(machine->own_call, {address, address}));
  }
  return rows;
}

}  // namespace rewritelab::emu
