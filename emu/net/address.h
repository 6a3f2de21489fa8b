// A socket's address. An IPv4 address is held as IPv6 holds one, so that the two can meet.
#pragma once

#include <sys/socket.h>

#include <array>
#include <string>

#include "isa/bytes.h"

namespace rewritelab::emu {

struct Address {
  // Reads a sockaddr for a socket of this family. Throws EINVAL or EAFNOSUPPORT.
  static Address parse(int family, ByteView bytes);
  // What a socket that is not bound has.
  static Address wildcard(int family);
  // As a sockaddr of this family.
  Bytes encode(int family) const;

  bool is_version_4() const;
  bool is_wildcard() const;
  bool is_loopback() const;
  // The loopback address of the same IP version, with this port.
  Address loopback(uint16_t with_port) const;

  bool operator==(const Address&) const = default;

  std::array<uint8_t, 16> ip{};
  uint16_t port = 0;
  std::string path;  // of a Unix socket; an abstract name begins with a zero
};

}  // namespace rewritelab::emu
