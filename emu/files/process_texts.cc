#include "emu/files/process_texts.h"

#include <sys/resource.h>
#include <sys/sysmacros.h>

#include <cstdarg>
#include <cstdio>

namespace rewritelab::emu {
namespace {

std::string memory_text(Thread& thread, uint64_t start, uint64_t end) {
  std::string text(end - start, '\0');
  text.resize(
      thread.memory().peek({start}, {reinterpret_cast<uint8_t*>(text.data()), text.size()}));
  return text;
}

uint64_t mapped_bytes(Thread& thread) {
  uint64_t total = 0;
  for (const auto& [start, region] : thread.memory().regions()) total += region.end - start;
  return total;
}

// Frames are not counted by process; no process holds more than the whole run does.
uint64_t resident_bytes(Thread& thread) {
  return std::min(mapped_bytes(thread), thread.kernel.frames.bytes_in_use());
}

const char* state_of(const Thread& thread) {
  if (thread.process.stopped) return "T (stopped)";
  return thread.wait && &thread != thread.kernel.current ? "S (sleeping)" : "R (running)";
}

// The signals that are ignored, and those that have a handler.
std::pair<SignalSet, SignalSet> dispositions(const Process& process) {
  SignalSet ignored = 0;
  SignalSet caught = 0;
  for (int number = 1; number <= kSignalCount; ++number) {
    const uint64_t handler = (*process.actions)[number].handler;
    if (handler == SignalAction::kIgnore) ignored |= signal_bit(number);
    if (handler > SignalAction::kIgnore) caught |= signal_bit(number);
  }
  return {ignored, caught};
}

}  // namespace

std::string formatted(const char* pattern, ...) {
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size(), pattern, arguments);
  va_end(arguments);
  return text.data();
}

std::string maps_text(Thread& thread) {
  constexpr size_t kNameColumn = 73;
  std::string text;
  for (const auto& [start, region] : thread.memory().regions()) {
    const RegionName unnamed;
    const RegionName& name = region.name ? *region.name : unnamed;
    const auto letter = [&, protection = region.protection](int bit, char shown) {
      return protection & bit ? shown : '-';
    };
    std::string line = formatted(
        "%08lx-%08lx %c%c%c%c %08lx %02x:%02x %lu ", start, region.end, letter(PROT_READ, 'r'),
        letter(PROT_WRITE, 'w'), letter(PROT_EXEC, 'x'), region.shared ? 's' : 'p',
        name.inode ? region.offset : 0, major(name.device), minor(name.device), name.inode);
    if (!name.path.empty()) line.resize(std::max(line.size() + 1, kNameColumn), ' ');
    text += line + name.path + "\n";
  }
  return text;
}

std::string stat_text(Thread& thread) {
  constexpr int64_t kTick = kSecond / 100;
  const Process& process = thread.process;
  const auto& layout = thread.memory().layout;
  const auto [ignored, caught] = dispositions(process);
  return formatted(
      "%d (%s) %c %d %d %d 0 -1 0 0 0 0 0 %ld 0 0 0 %d %d %zu 0 0 %lu %lu %lu 0 0 %lu 0 0 "
      "%lu %lu %lu %lu 0 0 0 %d 0 0 0 0 0 0 0 0 %lu %lu %lu %lu %lu 0\n",
      thread.id, thread.name.c_str(), *state_of(thread), process.parent, process.group,
      process.session, process.processor_time / kTick, 20 + process.niceness, process.niceness,
      process.threads.size(), mapped_bytes(thread), resident_bytes(thread) / kPageSize,
      process.limits[RLIMIT_RSS].soft, layout.stack_start, thread.pending.set & INT32_MAX,
      thread.blocked & INT32_MAX, ignored & INT32_MAX, caught & INT32_MAX, process.exit_signal,
      layout.heap_start, layout.arguments_start, layout.environment_start, layout.environment_start,
      layout.environment_end);
}

std::string statm_text(Thread& thread) {
  return formatted("%lu %lu 0 0 0 0 0\n", mapped_bytes(thread) / kPageSize,
                   resident_bytes(thread) / kPageSize);
}

std::string status_text(Thread& thread) {
  const Process& process = thread.process;
  const auto [ignored, caught] = dispositions(process);
  const std::string ids =
      formatted("%u\t%u\t%u\t%u", kGuestUser, kGuestUser, kGuestUser, kGuestUser);
  const uint64_t mapped = mapped_bytes(thread) >> 10;
  const uint64_t resident = resident_bytes(thread) >> 10;
  return formatted(
      "Name:\t%s\nUmask:\t%04o\nState:\t%s\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\n"
      "TracerPid:\t0\nUid:\t%s\nGid:\t%s\nFDSize:\t%lu\nGroups:\t\nVmPeak:\t%8lu kB\n"
      "VmSize:\t%8lu kB\nVmHWM:\t%8lu kB\nVmRSS:\t%8lu kB\nThreads:\t%zu\nSigPnd:\t%016lx\n"
      "ShdPnd:\t%016lx\nSigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n"
      "CapEff:\t0000000000000000\nSeccomp:\t0\n",
      thread.name.c_str(), thread.workplace->umask, state_of(thread), process.id, thread.id,
      process.parent, ids.c_str(), ids.c_str(), align_up(thread.descriptors().end(), 64), mapped,
      mapped, resident, resident, process.threads.size(), thread.pending.set, process.pending.set,
      thread.blocked, ignored, caught);
}

std::string limits_text(Thread& thread) {
  constexpr std::array<std::pair<const char*, const char*>, 16> kNames = {{
      {"cpu time", "seconds"},
      {"file size", "bytes"},
      {"data size", "bytes"},
      {"stack size", "bytes"},
      {"core file size", "bytes"},
      {"resident set", "bytes"},
      {"processes", "processes"},
      {"open files", "files"},
      {"locked memory", "bytes"},
      {"address space", "bytes"},
      {"file locks", "locks"},
      {"pending signals", "signals"},
      {"msgqueue size", "bytes"},
      {"nice priority", ""},
      {"realtime priority", ""},
      {"realtime timeout", "us"},
  }};
  const auto shown = [](uint64_t value) {
    return value == RLIM_INFINITY ? "unlimited" : std::to_string(value);
  };
  std::string text =
      formatted("%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
  for (size_t index = 0; index < kNames.size(); ++index) {
    const ResourceLimit& limit = thread.process.limits[index];
    text += formatted("Max %-21s %-20s %-20s %-10s\n", kNames[index].first,
                      shown(limit.soft).c_str(), shown(limit.hard).c_str(), kNames[index].second);
  }
  return text;
}

std::string command_line_text(Thread& thread) {
  const auto& layout = thread.memory().layout;
  return memory_text(thread, layout.arguments_start, layout.environment_start);
}

std::string environment_text(Thread& thread) {
  const auto& layout = thread.memory().layout;
  return memory_text(thread, layout.environment_start, layout.environment_end);
}

std::string auxiliary_vector_text(Thread& thread) {
  const Bytes& bytes = thread.memory().layout.auxiliary_vector;
  return {bytes.begin(), bytes.end()};
}

}  // namespace rewritelab::emu
