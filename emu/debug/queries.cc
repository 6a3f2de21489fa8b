#include "emu/debug/queries.h"

#include <algorithm>

#include "emu/cpu/cpu.h"
#include "emu/debug/connection.h"

namespace rewritelab::emu {
namespace {

constexpr const char* kRefused = "E01";

using Register = Options::Debugging::Register;

Bytes read_register(Thread& thread, const Register& which) {
  constexpr size_t kWidest = 64;
  Bytes value(kWidest);
  if (which.name != 0) uc_reg_read(thread.kernel.cpu->processor().engine, which.name, value.data());
  value.resize(which.size);
  return value;
}

// The emulator has read the registers of a call that waits, and will overwrite one of them.
bool write_register(Thread& thread, const Register& which, Bytes value) {
  if (which.name == 0 || value == read_register(thread, which)) return true;
  value.resize(64);
  return !thread.wait &&
         uc_reg_write(thread.kernel.cpu->processor().engine, which.name, value.data()) == UC_ERR_OK;
}

std::string about_registers(Thread& thread, char kind, std::string_view rest) {
  std::span<const Register> chosen = thread.kernel.options.debugging.registers;
  if (kind == 'p' || kind == 'P') {
    const uint64_t number = take_number(rest);
    if (number >= chosen.size()) return kRefused;
    chosen = chosen.subspan(number, 1);
  }
  std::string values;
  for (const Register& each : chosen) {
    if (kind == 'g' || kind == 'p') {
      values += to_hex(read_register(thread, each));
    } else if (!write_register(thread, each, take_bytes(rest, each.size))) {
      return kRefused;
    }
  }
  return values.empty() ? "OK" : values;
}

std::string about_memory(AddressSpace& memory, char kind, std::string_view rest) {
  const Buffer place{take_number(rest)};
  const uint64_t size = take_number(rest);
  if (kind == 'M') return memory.poke(place, take_bytes(rest, size)) == size ? "OK" : kRefused;
  Bytes bytes(std::min<uint64_t>(size, Connection::kLargestPacket / 2));
  bytes.resize(memory.peek(place, bytes));
  return bytes.empty() ? kRefused : to_hex(bytes);
}

std::string part_of(std::string_view whole, std::string_view packet) {
  std::string_view range = packet.substr(packet.rfind(':') + 1);
  whole.remove_prefix(std::min<uint64_t>(take_number(range), whole.size()));
  const std::string_view part = whole.substr(0, take_number(range));
  return (part.size() == whole.size() ? "l" : "m") + std::string(part);
}

std::string list_threads(const Process& process) {
  std::string list;
  for (const Thread* each : process.threads) list += (list.empty() ? "m" : ",") + to_hex(each->id);
  return list;
}

}  // namespace

std::string answer_query(Thread& thread, std::string_view packet) {
  const char kind = packet.empty() ? '\0' : packet.front();
  if (std::string_view("gGpP").find(kind) != std::string_view::npos) {
    thread.kernel.cpu->load(thread.registers, thread.memory());
    return about_registers(thread, kind, packet.substr(1));
  }
  if (kind == 'm' || kind == 'M') return about_memory(thread.memory(), kind, packet.substr(1));
  if (packet.starts_with("qXfer:features:read:target.xml:"))
    return part_of(thread.kernel.options.debugging.description, packet);
  if (packet.starts_with("qXfer:auxv:read:")) {
    const Bytes& vector = thread.memory().layout.auxiliary_vector;
    return part_of({reinterpret_cast<const char*>(vector.data()), vector.size()}, packet);
  }
  if (packet == "qfThreadInfo") return list_threads(thread.process);
  if (packet == "qsThreadInfo") return "l";
  if (packet == "qC") return "QC" + to_hex(thread.id);
  if (packet.starts_with("qAttached")) return "0";  // so that leaving gdb ends the program
  return "";
}

int to_gdb_signal(int signal) {
  constexpr int kUnknown = 143;
  constexpr std::array<uint8_t, 33> kOrdinary = {0,  1,  2,  3,  4,  5,        6,  10, 8,  9,  30,
                                                 11, 31, 13, 14, 15, kUnknown, 20, 19, 17, 18, 21,
                                                 22, 16, 24, 25, 26, 27,       28, 23, 32, 12, 77};
  if (signal < std::ssize(kOrdinary)) return kOrdinary[signal];
  return signal == kSignalCount ? 78 : signal + 12;
}

int from_gdb_signal(uint64_t number) {
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    if (static_cast<uint64_t>(to_gdb_signal(signal)) == number) return signal;
  }
  return 0;
}

}  // namespace rewritelab::emu
