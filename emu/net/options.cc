// Socket options. Most tune a network that is not there, so they are only kept to be read back.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <utility>

#include "emu/net/socket.h"

namespace rewritelab::emu {
namespace {

struct Option {
  int level;
  int name;
  int initial = 0;
  size_t size = sizeof(int);
};

constexpr auto kOptions = std::to_array<Option>({
    {SOL_SOCKET, SO_REUSEADDR},
    {SOL_SOCKET, SO_REUSEPORT},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_BROADCAST},
    {SOL_SOCKET, SO_DONTROUTE},
    {SOL_SOCKET, SO_OOBINLINE},
    {SOL_SOCKET, SO_PASSCRED},
    {SOL_SOCKET, SO_PRIORITY},
    {SOL_SOCKET, SO_RCVLOWAT, 1},
    {SOL_SOCKET, SO_SNDBUF, Socket::kBufferSize},
    {SOL_SOCKET, SO_RCVBUF, Socket::kBufferSize},
    {SOL_SOCKET, SO_LINGER, 0, sizeof(linger)},
    {SOL_SOCKET, SO_RCVTIMEO, 0, sizeof(Timeval)},
    {SOL_SOCKET, SO_SNDTIMEO, 0, sizeof(Timeval)},
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_IP, IP_TTL, 64},
    {IPPROTO_IP, IP_RECVERR},
    {IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT},
    {IPPROTO_IPV6, IPV6_V6ONLY},
    {IPPROTO_IPV6, IPV6_RECVERR},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS, 64},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_MAXSEG, 32768},
    {IPPROTO_TCP, TCP_KEEPIDLE, 7200},
    {IPPROTO_TCP, TCP_KEEPINTVL, 75},
    {IPPROTO_TCP, TCP_KEEPCNT, 9},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT},
    {IPPROTO_TCP, TCP_QUICKACK, 1},
    {IPPROTO_TCP, TCP_FASTOPEN},
    {IPPROTO_TCP, TCP_USER_TIMEOUT},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
});

const Option& find_option(const Socket& socket, int level, int name) {
  require(level == SOL_SOCKET || socket.family != AF_UNIX, EOPNOTSUPP);
  require(level != IPPROTO_TCP || socket.is_stream(), ENOPROTOOPT);
  require(level != IPPROTO_IPV6 || socket.family == AF_INET6, ENOPROTOOPT);
  const auto* found = std::find_if(kOptions.begin(), kOptions.end(), [&](const Option& option) {
    return option.level == level && option.name == name;
  });
  require(found != kOptions.end(), ENOPROTOOPT);
  return *found;
}

template <typename T>
Bytes bytes_of(const T& value) {
  Bytes bytes;
  append(bytes, value);
  return bytes;
}

}  // namespace

void Socket::set_option(int level, int name, ByteView value) {
  const size_t size = find_option(*this, level, name).size;
  require(value.size() >= size, EINVAL);
  Bytes kept(value.begin(), value.begin() + size);
  if (size == sizeof(Timeval)) {
    const auto time = load<Timeval>(kept.data());
    require(time.microseconds >= 0 && time.microseconds < 1'000'000, EDOM);
    if (time.seconds < 0) kept = bytes_of(Timeval{});
  } else if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)) {
    // Linux doubles what it is asked for, and programs check that.
    kept = bytes_of(2 * std::clamp<uint32_t>(load<uint32_t>(kept.data()), 2304, kBufferSize));
  }
  options_[{level, name}] = std::move(kept);
}

Bytes Socket::option(int level, int name) {
  switch (level == SOL_SOCKET ? name : 0) {
    case SO_TYPE: return bytes_of(type);
    case SO_DOMAIN: return bytes_of(family);
    case SO_PROTOCOL:
      return bytes_of<int>(family == AF_UNIX ? IPPROTO_IP
                           : is_stream()     ? IPPROTO_TCP
                                             : IPPROTO_UDP);
    case SO_ERROR: return bytes_of(std::exchange(error_, 0));
    case SO_ACCEPTCONN: return bytes_of<int>(state_ == State::listening);
    case SO_PEERCRED:
      if (family != AF_UNIX || !peer_process_) return bytes_of(ucred{0, ~0U, ~0U});
      return bytes_of(ucred{peer_process_, kGuestUser, kGuestUser});
  }
  const Option& known = find_option(*this, level, name);
  if (const auto set = options_.find({level, name}); set != options_.end()) return set->second;
  return known.size == sizeof(int) ? bytes_of(known.initial) : Bytes(known.size);
}

bool Socket::is_on(int level, int name) const {
  const auto set = options_.find({level, name});
  return set != options_.end() && load<int>(set->second.data()) != 0;
}

int64_t Socket::patience(unsigned wanted) const {
  const auto set = options_.find({SOL_SOCKET, wanted & POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO});
  return set == options_.end() ? 0 : load<Timeval>(set->second.data()).total();
}

}  // namespace rewritelab::emu
