// The system-call table. Dispatch, `--trace`, the record and docs/system-calls.md derive from it.
//
// Each subject's file ends with its rows:
//
//   Result sys_read(Thread& thread, int descriptor, Buffer buffer, uint64_t size);
//   Rows file_calls() {
//     using enum Type;
//     return {row<sys_read>("read", {descriptor, bytes_out, size}),
//             row<sys_ioctl>("ioctl", {descriptor, hex, address}).partial("terminals only")};
//   }
//
// A row is matched by name with each ISA's numbers, so one for `open` serves only where it exists.
#pragma once

#include <utility>

#include "emu/kernel/process.h"
#include "isa/machine.h"

namespace rewritelab::emu {

// How an argument or a result is shown.
enum class Type : uint8_t {
  integer,     // signed, 32 bits
  offset,      // signed, 64 bits
  size,        // unsigned, 64 bits
  hex,         // flags, 32 bits
  mode,        // octal
  address,     // not followed
  descriptor,  // AT_FDCWD too
  string,
  strings,      // a null-terminated array of strings
  bytes_in,     // the call reads them; the next argument is their number
  bytes_out,    // the call writes them; the result is their number
  vectors_in,   // iovecs; the next argument is their number
  vectors_out,  // likewise, filled up to the result
  descriptor_pair,
  open_flags,
  protection,
  map_flags,
  clone_flags,
  signal,
  signal_set,
  timespec,
  nothing,  // the result of a call that does not return
  process,  // or thread; a group if negative
  timer,
  socket_address,  // the next argument is its size
  // `--trace` shows the rest as addresses, and only the record follows them.
  environment,
  message_in,  // struct msghdr
  message_out,
  messages_in,  // struct mmsghdr; the next argument is their number
  messages_out,
  poll_set,  // the next argument is their number
  signal_action,
  signal_event,
  timer_out,
  integer_in,  // the first 32 bits there
  integer_out,
  one_word,  // 64-bit words that hold no address and no padding
  two_words,
  four_words,
  file_operand,  // of fcntl, ioctl and prctl: the argument before it says what it is
  device_operand,
  process_operand,
};

struct SystemCall {
  const char* name;
  Result (*handler)(Thread&);
  std::vector<Type> arguments;
  Type result = Type::offset;
  const char* limitation = nullptr;  // null for full support
  // The handler copies or replaces the registers, which cannot be done inside Unicorn's hook.
  bool needs_stopped_cpu = false;

  SystemCall&& partial(const char* what_is_missing) && {
    limitation = what_is_missing;
    return std::move(*this);
  }
  SystemCall&& returns(Type type) && {
    result = type;
    return std::move(*this);
  }
  SystemCall&& stops_cpu() && {
    needs_stopped_cpu = true;
    return std::move(*this);
  }
};

using Rows = std::vector<SystemCall>;

namespace detail {

template <typename T>
T from_register(uint64_t value) {
  if constexpr (std::is_class_v<T>) {
    return T{value};
  } else {
    return static_cast<T>(value);
  }
}

template <typename... Arguments, size_t... kIndex>
Result invoke(Result (*handler)(Thread&, Arguments...), Thread& thread,
              std::index_sequence<kIndex...> /*unused*/) {
  return handler(thread, from_register<Arguments>(thread.call.arguments[kIndex])...);
}

template <typename... Arguments>
constexpr size_t arity(Result (* /*handler*/)(Thread&, Arguments...)) {
  return sizeof...(Arguments);
}

template <auto kHandler>
Result adapt(Thread& thread) {
  return invoke(kHandler, thread, std::make_index_sequence<arity(kHandler)>{});
}

}  // namespace detail

SystemCall make_row(const char* name, Result (*handler)(Thread&), std::initializer_list<Type>);

// A handler takes the thread, then integers and Pointers in the order of the call's arguments.
template <auto kHandler>
SystemCall row(const char* name, std::initializer_list<Type> arguments) {
  return make_row(name, detail::adapt<kHandler>, arguments);
}

struct Subject {
  const char* title;
  Rows rows;
};

// Every row, by subject. A new list of rows is declared below and named in table.cc.
const std::vector<Subject>& subjects();
// By number; null where the ISA has no such call or we do not serve it.
std::vector<const SystemCall*> calls_by_number(const isa::Machine& machine);
// As the ISA's headers have it, or else by number.
std::string call_name(const isa::Machine& machine, uint64_t number);

Rows memory_calls();
Rows process_calls();
Rows identity_calls();
Rows system_calls();
Rows futex_calls();
Rows signal_calls();
Rows time_calls();

}  // namespace rewritelab::emu
