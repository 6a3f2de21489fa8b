#include "emu/net/address.h"

#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>

#include "emu/files/failure.h"

namespace rewritelab::emu {
namespace {

constexpr size_t kVersion4Start = 12;
constexpr std::array<uint8_t, 16> kVersion4Wildcard = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

Address Address::wildcard(int family) {
  return family == AF_INET ? Address{kVersion4Wildcard} : Address{};
}

Address Address::parse(int family, ByteView bytes) {
  require(bytes.size() >= sizeof(sa_family_t), EINVAL);
  const int named = load<sa_family_t>(bytes.data());
  Address address = wildcard(family);
  if (family == AF_UNIX) {
    require(named == AF_UNIX && bytes.size() <= sizeof(sockaddr_un), EINVAL);
    address.path.assign(bytes.begin() + sizeof(sa_family_t), bytes.end());
    if (!address.path.starts_with('\0')) address.path.resize(std::strlen(address.path.c_str()));
    return address;
  }
  const size_t needed =
      family == AF_INET ? sizeof(sockaddr_in) : offsetof(sockaddr_in6, sin6_scope_id);
  require(bytes.size() >= needed, EINVAL);
  require(named == family, EAFNOSUPPORT);
  address.port = ntohs(load<uint16_t>(&bytes[offsetof(sockaddr_in, sin_port)]));
  if (family == AF_INET) {
    std::copy_n(&bytes[offsetof(sockaddr_in, sin_addr)], 4, &address.ip[kVersion4Start]);
  } else {
    std::copy_n(&bytes[offsetof(sockaddr_in6, sin6_addr)], 16, address.ip.begin());
  }
  return address;
}

Bytes Address::encode(int family) const {
  Bytes bytes;
  if (family == AF_UNIX) {
    append(bytes, sa_family_t{AF_UNIX});
    bytes.insert(bytes.end(), path.begin(), path.end());
    if (!path.empty() && path[0] != '\0') bytes.push_back(0);
  } else if (family == AF_INET) {
    append(bytes, sockaddr_in{AF_INET, htons(port), load<in_addr>(&ip[kVersion4Start])});
  } else {
    append(bytes, sockaddr_in6{AF_INET6, htons(port), 0, load<in6_addr>(ip.data())});
  }
  return bytes;
}

bool Address::is_version_4() const {
  return std::equal(ip.begin(), ip.begin() + kVersion4Start, kVersion4Wildcard.begin());
}

bool Address::is_wildcard() const { return ip == kVersion4Wildcard || ip == Address{}.ip; }

bool Address::is_loopback() const {
  return is_version_4() ? ip[kVersion4Start] == IN_LOOPBACKNET : ip == loopback(0).ip;
}

Address Address::loopback(uint16_t with_port) const {
  Address result = wildcard(is_version_4() ? AF_INET : AF_INET6);
  if (is_version_4()) result.ip[kVersion4Start] = IN_LOOPBACKNET;
  result.ip.back() = 1;
  result.port = with_port;
  return result;
}

}  // namespace rewritelab::emu
