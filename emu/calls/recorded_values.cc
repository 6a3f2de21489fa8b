#include "emu/calls/recorded_values.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/calls/names.h"
#include "emu/calls/tracer.h"
#include "emu/kernel/kernel.h"
#include "isa/errors.h"

namespace rewritelab::emu {
namespace {

using std::to_string;

constexpr size_t kDataShown = 48;
constexpr size_t kNameShown = 256;
constexpr uint64_t kItemsShown = 64;
constexpr uint64_t kMostItems = 1024;
constexpr uint64_t kMostData = uint64_t{1} << 31;  // no call moves more
constexpr uint64_t kAll = ~uint64_t{0};
constexpr const char* kUnknown = "=_";

// The same bytes give the same text, however they are split.
class Digest {
 public:
  explicit Digest(size_t shown) : shown_(shown) {}

  void add(ByteView bytes) {
    const size_t kept = std::min(bytes.size(), shown_ - prefix_.size());
    prefix_.append(reinterpret_cast<const char*>(bytes.data()), kept);
    for (const uint8_t byte : bytes) hash_ = (hash_ ^ byte) * 0x100000001b3;  // FNV-1a
    size_ += bytes.size();
  }
  void add(std::string_view text) {
    add({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  }
  void add(AddressSpace& memory, uint64_t address, uint64_t size) {
    size = memory.accessible(Buffer{address}, std::min(size, kMostData - size_), Access::read);
    for (uint64_t done = 0; done < size;) {
      const ByteView part = memory.view(Buffer{address + done}, size - done, Access::read);
      add(part);
      done += part.size();
    }
  }
  std::string text() const {
    if (size_ <= shown_) return quoted(prefix_);
    return quoted(prefix_) + "... (" + to_string(size_) + " bytes, hash " + hex(hash_) + ")";
  }

 private:
  size_t shown_;
  std::string prefix_;
  uint64_t size_ = 0;
  uint64_t hash_ = 0xcbf29ce484222325;
};

std::string name(std::string_view text) {
  Digest digest(kNameShown);
  digest.add(text);
  return digest.text();
}

std::string data(AddressSpace& memory, uint64_t address, uint64_t size) {
  Digest digest(kDataShown);
  digest.add(memory, address, size);
  return "=" + digest.text();
}

std::string vectors(AddressSpace& memory, uint64_t address, uint64_t count, uint64_t filled) {
  Digest digest(kDataShown);
  for (uint64_t i = 0; i < std::min(count, kMostItems); ++i) {
    const auto [start, room] = memory.load(Pointer<std::array<uint64_t, 2>>{address} + i);
    digest.add(memory, start, std::min(room, filled));
    filled -= std::min(room, filled);
  }
  return "=" + digest.text();
}

// `item(index)` gives an empty string after the last.
template <typename Item>
std::string list(Item item) {
  constexpr uint64_t kLongest = 1 << 16;
  std::string text = "=[";
  Digest rest(0);
  uint64_t count = 0;
  for (std::string next; count < kLongest && !(next = item(count)).empty(); ++count) {
    if (count < kItemsShown) {
      text.append("\t").append(next);
    } else {
      rest.add(next);
    }
  }
  return text + (count > kItemsShown ? "\t=" + rest.text() : "") + "\t=]";
}

std::string strings(AddressSpace& memory, uint64_t address, const char* letter) {
  return list([&](uint64_t i) {
    const String text = memory.load(Pointer<String>{address} + i);
    return text ? letter + name(memory.read_string(text, 32 * kPageSize)) : "";
  });
}

std::string words(AddressSpace& memory, uint64_t address, size_t count) {
  std::string text = "={";
  for (size_t i = 0; i < count; ++i) {
    text.append(i == 0 ? "" : ", ").append(to_string(memory.load(Pointer<int64_t>{address} + i)));
  }
  return text + "}";
}

// Programs leave the padding, and what follows a path, as they found it on the stack.
std::string socket_address(AddressSpace& memory, uint64_t address, uint32_t size) {
  if (address == 0 || size < sizeof(sa_family_t)) return "=NULL";
  std::array<uint8_t, sizeof(sockaddr_storage) + 1> bytes{};
  size = std::min<uint32_t>(size, sizeof(sockaddr_storage));
  memory.read(Buffer{address}, {bytes.data(), size});
  const auto family = load<sa_family_t>(bytes.data());
  if (family == AF_UNIX) {
    const char* path = reinterpret_cast<const char*>(&bytes[2]);
    return "p" + name(*path != 0 ? std::string_view(path) : std::string_view(path, size - 2));
  }
  if (family != AF_INET && family != AF_INET6) return "={family " + to_string(family) + "}";
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(family, &bytes[family == AF_INET ? 4 : 8], host.data(), host.size());
  return std::string("={") + host.data() + ", port " + to_string(bytes[2] << 8 | bytes[3]) + "}";
}

// A guest's struct mmsghdr, which begins with a struct msghdr.
struct Message {
  uint64_t address;
  uint32_t address_size;
  uint64_t vectors, count, control, control_size, flags;
};
constexpr uint64_t kMessageStride = sizeof(Message) + sizeof(uint64_t);

std::string message(AddressSpace& memory, uint64_t address, uint64_t filled) {
  const Message header = memory.load(Pointer<Message>{address});
  std::string text = vectors(memory, header.vectors, header.count, filled);
  if (filled != kAll) return text;
  return text + "\t" + socket_address(memory, header.address, header.address_size) +
         "\t=" + to_string(header.control_size) + " control bytes";
}

std::string signal_action(Thread& thread, uint64_t address) {
  constexpr uint64_t kHasRestorer = 0x04000000;
  const Pointer<uint64_t> fields{address};
  const uint64_t handler = thread.memory().load(fields);
  if (handler == SignalAction::kDefault) return "=SIG_DFL";
  if (handler == SignalAction::kIgnore) return "=SIG_IGN";
  const auto flags = static_cast<uint32_t>(thread.memory().load(fields + 1) & ~kHasRestorer);
  const uint64_t mask =
      thread.memory().load(fields + (thread.kernel.machine.action_has_restorer ? 3 : 2));
  return "=a handler\t=" + hex(flags) + "\ts" + hex(mask);
}

bool duplicates(const Call& call) {
  const auto command = static_cast<int>(call.arguments[1]);
  return call.row->arguments.size() == 3 && call.row->arguments[2] == Type::file_operand &&
         (command == F_DUPFD || command == F_DUPFD_CLOEXEC);
}

}  // namespace

bool is_written(Type type) {
  using enum Type;
  return type == bytes_out || type == vectors_out || type == descriptor_pair ||
         type == message_out || type == messages_out || type == timer_out || type == integer_out;
}

void RecordedValues::meet(Thread& thread) {
  if (lineages_.empty()) {
    int number = 0;
    for (const char* stream : {"stdin", "stdout", "stderr"}) {
      if (const OpenFile* file = thread.descriptors().find(number++))
        streams_.emplace(file->path(), stream);
    }
  }
  lineages_.try_emplace(thread.id, thread.lineage);
}

std::string RecordedValues::descriptor(Thread& thread, int number) const {
  const OpenFile* file = thread.descriptors().find(number);
  if (file == nullptr) return "=" + show_value(thread, Type::descriptor, number);
  const std::string path = file->path();
  const auto stream = streams_.find(path);
  return "d" + to_string(number) + " " + to_string(file->serial) + " " +
         (stream != streams_.end() ? stream->second : name(path));
}

std::string RecordedValues::process(Thread& thread, int id) {
  const int64_t magnitude = std::abs(int64_t{id});
  if (magnitude < kFirstProcess || magnitude >= thread.kernel.next_id) return "=" + to_string(id);
  const auto [known, is_new] = lineages_.try_emplace(std::abs(id), "?");
  if (const Thread* living = is_new ? thread.kernel.find_thread(known->first) : nullptr)
    known->second = living->lineage;
  return (id < 0 ? "=group " : "=thread ") + known->second;
}

std::string RecordedValues::value(Thread& thread, Type type, uint64_t value) {
  const auto low = static_cast<int>(value);
  switch (type) {
    case Type::descriptor: return descriptor(thread, low);
    case Type::process: return process(thread, low);
    case Type::signal: return "g" + to_string(low);
    case Type::timer: return "t" + to_string(low);
    case Type::address: return kUnknown;
    case Type::integer:
    case Type::offset:
    case Type::size:
    case Type::hex:
    case Type::mode:
    case Type::open_flags:
    case Type::protection:
    case Type::map_flags:
    case Type::clone_flags:
    case Type::nothing: return "=" + show_value(thread, type, value);
    default: return "";
  }
}

// A command that takes no operand leaves the register to chance.
std::string RecordedValues::operand(Thread& thread, size_t index) {
  const uint64_t given = thread.call.arguments[index];
  const auto is = [command = static_cast<uint32_t>(thread.call.arguments[index - 1])](
                      std::initializer_list<uint32_t> commands) {
    return std::ranges::count(commands, command) != 0;
  };
  AddressSpace& memory = thread.memory();
  switch (thread.call.row->arguments[index]) {
    case Type::file_operand:
      if (is({F_DUPFD, F_DUPFD_CLOEXEC, F_SETFD, F_SETFL, F_SETPIPE_SZ, F_ADD_SEALS}))
        return value(thread, Type::hex, given);
      if (!is({F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW})) break;
      return "=" + hex(memory.load(Pointer<uint32_t>{given})) + "\t" + words(memory, given + 8, 2);
    case Type::device_operand:
      if (is({FIONBIO})) return "=" + to_string(memory.load(Pointer<int>{given}));
      if (is({TCSETS, TCSETSW, TCSETSF})) return words(memory, given, 2);
      break;
    default:
      if (is({PR_SET_NAME})) {
        std::array<uint8_t, 16> text{};
        memory.peek(Buffer{given}, {text.data(), text.size() - 1});
        return "=" + name(reinterpret_cast<const char*>(text.data()));
      }
      if (is({PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, PR_SET_CHILD_SUBREAPER}))
        return value(thread, Type::integer, given);
  }
  return kUnknown;
}

std::string RecordedValues::pointed_to(Thread& thread, size_t index, Result result) {
  const auto& arguments = thread.call.arguments;
  const Type type = thread.call.row->arguments[index];
  const uint64_t address = arguments[index];
  uint64_t next = index + 1 < arguments.size() ? arguments[index + 1] : 0;
  if (index + 1 < thread.call.row->arguments.size() &&
      thread.call.row->arguments[index + 1] == Type::integer)
    next = static_cast<uint32_t>(next);
  if (type >= Type::file_operand) return operand(thread, index);
  if (address == 0) return "=NULL";
  AddressSpace& memory = thread.memory();
  const Pointer<int> integers{address};
  switch (type) {
    case Type::string: return "p" + name(memory.read_string({address}));
    case Type::strings: return strings(memory, address, "=");
    case Type::environment: return strings(memory, address, "e");
    case Type::bytes_in: return data(memory, address, next);
    case Type::bytes_out: return data(memory, address, std::min<uint64_t>(result, next));
    case Type::vectors_in: return vectors(memory, address, next, kAll);
    case Type::vectors_out: return vectors(memory, address, next, result);
    case Type::descriptor_pair:
      return descriptor(thread, memory.load(integers)) + "\t" +
             descriptor(thread, memory.load(integers + 1));
    case Type::signal_set: return "s" + hex(memory.load(Pointer<SignalSet>{address}));
    case Type::socket_address: return socket_address(memory, address, next);
    case Type::message_in: return message(memory, address, kAll);
    case Type::message_out: return message(memory, address, result);
    case Type::messages_in:
      return list([&](uint64_t i) {
        return i < std::min(next, kMostItems) ? message(memory, address + i * kMessageStride, kAll)
                                              : "";
      });
    case Type::messages_out:
      return list([&](uint64_t i) -> std::string {
        if (std::cmp_greater_equal(i, result)) return "";
        const uint64_t header = address + i * kMessageStride;
        return message(memory, header, memory.load(Pointer<uint32_t>{header + sizeof(Message)}));
      });
    case Type::poll_set:
      return list([&](uint64_t i) -> std::string {
        if (i >= std::min(next, kItemsShown)) return "";
        const pollfd entry = memory.load(Pointer<pollfd>{address} + i);
        return entry.fd < 0 ? "=-1" : descriptor(thread, entry.fd) + "\t=" + hex(entry.events);
      });
    case Type::signal_action: return signal_action(thread, address);
    case Type::signal_event:
      return memory.load(integers + 3) == SIGEV_NONE ? "g0"
                                                     : "g" + to_string(memory.load(integers + 2));
    case Type::timer_out: return "t" + to_string(memory.load(integers));
    case Type::integer_in: return "=" + hex(memory.load(Pointer<uint32_t>{address}));
    case Type::integer_out: return result == 0 ? kUnknown : "=" + hex(memory.load(integers));
    case Type::one_word: return words(memory, address, 1);
    case Type::timespec:
    case Type::two_words: return words(memory, address, 2);
    case Type::four_words: return words(memory, address, 4);
    default: return kUnknown;
  }
}

std::string RecordedValues::argument(Thread& thread, size_t index, Result result) {
  const Call& call = thread.call;
  const Type type = call.row->arguments[index];
  constexpr uint64_t kTakesMode = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
  if (type == Type::mode && index > 0 && call.row->arguments[index - 1] == Type::open_flags &&
      !(call.arguments[index - 1] & kTakesMode))
    return kUnknown;
  if (std::string text = value(thread, type, call.arguments[index]); !text.empty()) return text;
  if (result < 0 || thread.exited) return kUnknown;
  try {
    return pointed_to(thread, index, result);
  } catch (const Errno&) {
    return "=unreadable";
  }
}

std::string RecordedValues::result(Thread& thread, Result result) {
  constexpr Result kLastError = -4095;
  if (result < 0 && result >= kLastError) {
    const char* error = error_name(static_cast<int>(-result));
    return "=-1 " + (error != nullptr ? error : to_string(-result));
  }
  return value(thread, duplicates(thread.call) ? Type::descriptor : thread.call.row->result,
               result);
}

}  // namespace rewritelab::emu
