#include "emu/calls/tracer.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <cstring>

#include "emu/calls/names.h"
#include "emu/kernel/kernel.h"
#include "isa/errors.h"

namespace rewritelab::emu {
namespace {

using std::to_string;

constexpr uint64_t kBytesShown = 32;
constexpr uint64_t kItemsShown = 16;

struct Flag {
  uint64_t bits;
  const char* name;
};
// The host's values, for flags that are the same on every ISA.
#define FLAG(name) \
  Flag { name, #name }

std::string flag_names(uint64_t value, std::string text, std::initializer_list<Flag> known) {
  const auto add = [&](const std::string& name) { text += (text.empty() ? "" : "|") + name; };
  for (const Flag& flag : known) {
    if ((value & flag.bits) != flag.bits) continue;
    add(flag.name);
    value &= ~flag.bits;
  }
  if (value != 0) add(hex(value));
  return text.empty() ? "0" : text;
}

std::string open_flags(const isa::OpenFlags& own, uint32_t value) {
  constexpr const char* kModes[] = {"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"};
  return flag_names(value & ~O_ACCMODE, kModes[value & O_ACCMODE],
                    {FLAG(O_CREAT),
                     FLAG(O_EXCL),
                     FLAG(O_NOCTTY),
                     FLAG(O_TRUNC),
                     FLAG(O_APPEND),
                     FLAG(O_NONBLOCK),
                     FLAG(O_SYNC),
                     FLAG(O_PATH),
                     FLAG(O_CLOEXEC),
                     {own.directory, "O_DIRECTORY"},
                     {own.no_follow, "O_NOFOLLOW"},
                     {own.direct, "O_DIRECT"},
                     {own.large_file, "O_LARGEFILE"}});
}

std::string signal_name(int number) {
  const char* name =
      number > 0 && number < kFirstRealTimeSignal ? signal_abbreviation(number) : nullptr;
  return name != nullptr ? std::string("SIG") + name : to_string(number);
}

std::string clone_flags(uint64_t value) {
  return flag_names(
      value & ~uint64_t{CSIGNAL}, value & CSIGNAL ? signal_name(value & CSIGNAL) : "",
      {FLAG(CLONE_VM), FLAG(CLONE_FS), FLAG(CLONE_FILES), FLAG(CLONE_SIGHAND), FLAG(CLONE_VFORK),
       FLAG(CLONE_PARENT), FLAG(CLONE_THREAD), FLAG(CLONE_SYSVSEM), FLAG(CLONE_SETTLS),
       FLAG(CLONE_PARENT_SETTID), FLAG(CLONE_CHILD_CLEARTID), FLAG(CLONE_CHILD_SETTID)});
}

std::string signal_set(SignalSet set) {
  const bool inverted = std::popcount(set) > kSignalCount / 2;
  std::string text;
  for (int number = 1; number <= kSignalCount; ++number) {
    if (((set & signal_bit(number)) != 0) != inverted)
      text += (text.empty() ? "" : " ") + signal_name(number);
  }
  return (inverted ? "~[" : "[") + text + "]";
}

std::string some_bytes(AddressSpace& memory, uint64_t address, uint64_t size) {
  const Bytes bytes = memory.read(Buffer{address}, std::min(size, kBytesShown));
  return quoted(std::string(bytes.begin(), bytes.end())) + (size > kBytesShown ? "..." : "");
}

// `item(index)` gives an empty string after the last.
template <typename Item>
std::string list(Item item) {
  std::string text;
  for (uint64_t i = 0; i <= kItemsShown; ++i) {
    const std::string next = item(i);
    if (next.empty()) break;
    text += (i == 0 ? "" : ", ") + (i == kItemsShown ? "..." : next);
  }
  return "[" + text + "]";
}

std::string vectors(AddressSpace& memory, uint64_t address, uint64_t count, uint64_t filled) {
  return list([&](uint64_t i) -> std::string {
    if (i >= count) return "";
    const auto [start, room] = memory.load(Pointer<std::array<uint64_t, 2>>{address} + i);
    const uint64_t size = std::min(room, filled);
    filled -= size;
    return some_bytes(memory, start, size);
  });
}

std::string pointed_to(AddressSpace& memory, Type type, uint64_t value, uint64_t next,
                       Result result) {
  switch (type) {
    case Type::string: return quoted(memory.read_string({value}));
    case Type::strings:
      return list([&](uint64_t i) {
        const String text = memory.load(Pointer<String>{value} + i);
        return text ? quoted(memory.read_string(text)) : "";
      });
    case Type::socket_address:
    case Type::bytes_in: return some_bytes(memory, value, next);
    case Type::bytes_out: return some_bytes(memory, value, result);
    case Type::vectors_in: return vectors(memory, value, next, ~uint64_t{0});
    case Type::vectors_out: return vectors(memory, value, next, result);
    case Type::descriptor_pair:
      return list(
          [&](uint64_t i) { return i < 2 ? to_string(memory.load(Pointer<int>{value} + i)) : ""; });
    case Type::signal_set: return signal_set(memory.load(Pointer<SignalSet>{value}));
    case Type::timespec: {
      const Timespec time = memory.load(Pointer<Timespec>{value});
      return "{" + to_string(time.seconds) + " s, " + to_string(time.nanoseconds) + " ns}";
    }
    default: return hex(value);
  }
}

std::string show(Thread& thread, Type type, uint64_t value, uint64_t next = 0, Result result = 0) {
  const auto low = static_cast<uint32_t>(value);
  switch (type) {
    case Type::descriptor:
      if (static_cast<int32_t>(low) == AT_FDCWD) return "AT_FDCWD";
      [[fallthrough]];
    case Type::process:
    case Type::timer:
    case Type::integer: return to_string(static_cast<int32_t>(low));
    case Type::offset: return to_string(static_cast<int64_t>(value));
    case Type::size: return to_string(value);
    case Type::hex: return flag_names(low, "", {});
    case Type::mode:
      return "0" + (low & 07000 ? to_string(low >> 9 & 7) : "") + to_string(low >> 6 & 7) +
             to_string(low >> 3 & 7) + to_string(low & 7);
    case Type::open_flags: return open_flags(thread.kernel.machine.open_flags, low);
    case Type::protection:
      return flag_names(low, low == 0 ? "PROT_NONE" : "",
                        {FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC)});
    case Type::map_flags:
      return flag_names(low, "",
                        {FLAG(MAP_SHARED), FLAG(MAP_PRIVATE), FLAG(MAP_FIXED), FLAG(MAP_ANONYMOUS),
                         FLAG(MAP_DENYWRITE), FLAG(MAP_NORESERVE), FLAG(MAP_POPULATE),
                         FLAG(MAP_STACK), FLAG(MAP_FIXED_NOREPLACE)});
    case Type::clone_flags: return clone_flags(value);
    case Type::signal: return signal_name(static_cast<int>(low));
    case Type::nothing: return "?";
    default: break;
  }
  if (value == 0) return "NULL";
  if (result < 0 || !thread.process.memory) return hex(value);
  try {
    return pointed_to(thread.memory(), type, value, next, result);
  } catch (const Errno&) {
    return hex(value);
  }
}

bool is_output(Type type) {
  return type == Type::bytes_out || type == Type::vectors_out || type == Type::descriptor_pair;
}

std::string show_argument(Thread& thread, size_t index, Result result) {
  const auto& values = thread.call.arguments;
  return show(thread, thread.call.row->arguments[index], values[index],
              index + 1 < values.size() ? values[index + 1] : 0, result);
}

// The guest shares this stream, and may have been given it in non-blocking mode.
void write_to_stderr(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(STDERR_FILENO, text.data(), text.size());
    if (count < 0 && errno != EAGAIN) return;
    pollfd stream{STDERR_FILENO, POLLOUT, 0};
    if (count < 0) poll(&stream, 1, -1);
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

}  // namespace

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    if (const size_t at = std::string_view("\n\t\r\"\\").find(byte); at != std::string_view::npos) {
      text += {'\\', "ntr\"\\"[at]};
    } else if (byte >= ' ' && byte <= '~') {
      text += byte;
    } else {
      text += "\\x" + hex(0x100 | static_cast<uint8_t>(byte)).substr(3);
    }
  }
  return text + '"';
}

std::string show_value(Thread& thread, Type type, uint64_t value) {
  return show(thread, type, value);
}

void Tracer::enter(Thread& thread) {
  std::vector<std::string>& shown = arguments_[&thread] = {};
  const SystemCall* row = thread.call.row;
  for (size_t i = 0; i < (row != nullptr ? row->arguments.size() : thread.call.arguments.size());
       ++i) {
    if (row == nullptr) {
      shown.push_back(hex(thread.call.arguments[i]));
    } else {
      shown.push_back(is_output(row->arguments[i]) ? "" : show_argument(thread, i, 0));
    }
  }
}

void Tracer::leave(Thread& thread, Result result) {
  constexpr Result kLastError = -4095;
  if (result >= 0 || result < kLastError) {
    return print(thread, result,
                 result == 0 && thread.call.row->result == Type::address
                     ? "0"
                     : show(thread, thread.call.row->result, result));
  }
  const int error = static_cast<int>(-result);
  const char* name = error_name(error);
  print(thread, result,
        "-1 " + (name != nullptr ? name : to_string(error)) + " (" + std::strerror(error) + ")");
}

void Tracer::restart(Thread& thread) { print(thread, -EINTR, "? (to be restarted)"); }

void Tracer::print(Thread& thread, Result result, const std::string& outcome) {
  std::string line = thread.id == kFirstProcess ? "" : "[pid " + to_string(thread.id) + "] ";
  line += call_name(thread.kernel.machine, thread.call.number) + "(";
  const std::vector<std::string>& shown = arguments_[&thread];
  for (size_t i = 0; i < shown.size(); ++i) {
    line += (i == 0 ? "" : ", ") + (shown[i].empty() ? show_argument(thread, i, result) : shown[i]);
  }
  arguments_.erase(&thread);
  write_to_stderr(line + ") = " + outcome + "\n");
}

}  // namespace rewritelab::emu
