// The framing of GDB's remote protocol, on the one connection that a listening socket accepts.
#pragma once

#include <optional>
#include <string>

#include "isa/bytes.h"

namespace rewritelab::emu {

class Connection {
 public:
  static constexpr size_t kLargestPacket = 0x4000;

  explicit Connection(int listener) : listener_(listener) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(); }

  // Waits. Gives nothing once the other side has gone, or the host has told us to end.
  std::optional<std::string> receive();
  void send(std::string_view packet);
  // Never waits. A closed connection counts too, so that `receive` gets to notice it.
  bool was_interrupted();
  void close();

  bool acknowledges = true;

 private:
  std::optional<char> next_byte();
  void write(std::string_view bytes) const;

  int listener_;
  int socket_ = -1;
  std::string unread_;
  size_t taken_ = 0;
  std::string last_sent_;
};

std::string to_hex(ByteView bytes);
std::string to_hex(uint64_t number);
// These take their part from the front of `text`, and one separator after it. They throw
// std::invalid_argument.
uint64_t take_number(std::string_view& text);
Bytes take_bytes(std::string_view& text, size_t count);

}  // namespace rewritelab::emu
