// System calls about who a process is. Every guest is the same ordinary user.
#include "emu/calls/table.h"
#include "emu/kernel/kernel.h"

namespace rewritelab::emu {
namespace {

Process& process_or_own(Thread& thread, int id) {
  Process* process = id == 0 ? &thread.process : thread.kernel.find_process(id);
  if (process == nullptr) fail(ESRCH);
  return *process;
}

bool group_exists(const Kernel& kernel, int group, int session) {
  for (const auto& [id, process] : kernel.processes) {
    if (process->group == group && process->session == session) return true;
  }
  return false;
}

Result sys_getpid(Thread& thread) { return thread.process.id; }
Result sys_gettid(Thread& thread) { return thread.id; }
Result sys_getppid(Thread& thread) { return thread.process.parent; }
Result sys_getpgrp(Thread& thread) { return thread.process.group; }
Result sys_getpgid(Thread& thread, int id) { return process_or_own(thread, id).group; }
Result sys_getsid(Thread& thread, int id) { return process_or_own(thread, id).session; }

Result sys_setpgid(Thread& thread, int id, int group) {
  require(group >= 0, EINVAL);
  const Process& caller = thread.process;
  Process& target = process_or_own(thread, id);
  if (&target != &caller) {
    require(target.parent == caller.id, ESRCH);
    require(target.session == caller.session, EPERM);
    require(!target.has_executed, EACCES);
  }
  if (group == 0) group = target.id;
  require(target.session != target.id, EPERM);
  require(group == target.id || group_exists(thread.kernel, group, caller.session), EPERM);
  target.group = group;
  return 0;
}

Result sys_setsid(Thread& thread) {
  Process& process = thread.process;
  require(!group_exists(thread.kernel, process.id, process.session), EPERM);
  return process.session = process.group = process.id;
}

Result sys_get_id(Thread& /*thread*/) { return kGuestUser; }

Result sys_get_three_ids(Thread& thread, Pointer<uint32_t> real, Pointer<uint32_t> effective,
                         Pointer<uint32_t> saved) {
  for (const auto id : {real, effective, saved}) thread.memory().store(id, kGuestUser);
  return 0;
}

template <size_t kCount>
Result sys_set_ids(Thread& thread) {
  constexpr uint32_t kUnchanged = ~0U;
  for (size_t i = 0; i < kCount; ++i) {
    const auto id = static_cast<uint32_t>(thread.call.arguments[i]);
    require(id == kGuestUser || id == kUnchanged, EPERM);
  }
  return 0;
}

Result sys_getgroups(Thread& thread, int room, Pointer<uint32_t> groups) {
  require(room >= 0, EINVAL);
  if (room > 0) thread.memory().store(groups, kGuestUser);
  return 1;
}

Result sys_needs_privilege(Thread& /*thread*/) { return -EPERM; }

using Capabilities = std::array<uint32_t, 6>;

void check_capability_version(Thread& thread, Pointer<uint32_t> header, bool needed) {
  constexpr uint32_t kVersion = 0x20080522;
  if (thread.memory().load(header) == kVersion) return;
  thread.memory().store(header, kVersion);
  require(!needed, EINVAL);
}

Result sys_capget(Thread& thread, Pointer<uint32_t> header, Pointer<Capabilities> sets) {
  check_capability_version(thread, header, static_cast<bool>(sets));
  if (sets) thread.memory().store(sets, {});
  return 0;
}

Result sys_capset(Thread& thread, Pointer<uint32_t> header, Pointer<Capabilities> sets) {
  check_capability_version(thread, header, true);
  return thread.memory().load(sets) == Capabilities{} ? 0 : -EPERM;
}

}  // namespace

Rows identity_calls() {
  using enum Type;
  constexpr const char* kRefused = "always EPERM";
  return {
      row<sys_getpid>("getpid", {}).returns(process),
      row<sys_gettid>("gettid", {}).returns(process),
      row<sys_getppid>("getppid", {}).returns(process),
      row<sys_getpgrp>("getpgrp", {}).returns(process),
      row<sys_getpgid>("getpgid", {process}).returns(process),
      row<sys_getsid>("getsid", {process}).returns(process),
      row<sys_setpgid>("setpgid", {process, process}),
      row<sys_setsid>("setsid", {}).returns(process),
      row<sys_get_id>("getuid", {}),
      row<sys_get_id>("geteuid", {}),
      row<sys_get_id>("getgid", {}),
      row<sys_get_id>("getegid", {}),
      row<sys_get_id>("setfsuid", {integer}),
      row<sys_get_id>("setfsgid", {integer}),
      row<sys_get_three_ids>("getresuid", {address, address, address}),
      row<sys_get_three_ids>("getresgid", {address, address, address}),
      row<sys_set_ids<1>>("setuid", {integer}),
      row<sys_set_ids<1>>("setgid", {integer}),
      row<sys_set_ids<2>>("setreuid", {integer, integer}),
      row<sys_set_ids<2>>("setregid", {integer, integer}),
      row<sys_set_ids<3>>("setresuid", {integer, integer, integer}),
      row<sys_set_ids<3>>("setresgid", {integer, integer, integer}),
      row<sys_getgroups>("getgroups", {integer, address}),
      row<sys_needs_privilege>("setgroups", {integer, address}).partial(kRefused),
      row<sys_needs_privilege>("sethostname", {bytes_in, size}).partial(kRefused),
      row<sys_capget>("capget", {address, address}),
      row<sys_capset>("capset", {address, address}),
  };
}

}  // namespace rewritelab::emu
