// Names, and how one socket finds another. Every address but the loopback ones is unreachable.
#include <netinet/in.h>

#include <algorithm>
#include <functional>

#include "emu/files/names.h"
#include "emu/net/socket.h"

namespace rewritelab::emu {
namespace {

constexpr uint16_t kFirstAutomaticPort = 32768;
constexpr uint16_t kAutomaticPorts = 28232;
constexpr size_t kLongestBacklog = 4096;

std::string key_of_file(const Inode& inode) {
  return "file " + std::to_string(inode.attributes.number);
}

}  // namespace

std::string Socket::key_of(const Address& address) const {
  const std::string kind = std::to_string(type) + " ";
  return kind + (family == AF_UNIX ? address.path : std::to_string(address.port));
}

void Socket::take_name(const Address& address, std::string key) {
  local_ = address;
  key_ = std::move(key);
  network_.bound.emplace(key_, this);
}

// Whether this socket, if it had the address `own`, would get what is sent to `other`.
bool Socket::covers(const Address& own, const Address& other) const {
  if (!own.is_wildcard()) return own.ip == other.ip;
  if (own.is_version_4()) return other.is_version_4();
  return !other.is_version_4() || !is_on(IPPROTO_IPV6, IPV6_V6ONLY);
}

bool Socket::conflicts(const Address& address) const {
  const auto [first, last] = network_.bound.equal_range(key_of(address));
  return std::any_of(first, last, [&](const auto& entry) {
    const Socket& other = *entry.second;
    if (&other == this) return false;
    const auto both = [&](int name) {
      return is_on(SOL_SOCKET, name) && other.is_on(SOL_SOCKET, name);
    };
    if (both(SO_REUSEPORT) || (both(SO_REUSEADDR) && other.state_ != State::listening))
      return false;
    return covers(address, other.local_) || other.covers(other.local_, address);
  });
}

void Socket::bind_automatically(Address address) {
  for (int tries = 0; tries < kAutomaticPorts; ++tries) {
    const uint16_t number = kFirstAutomaticPort + network_.ports_given++ % kAutomaticPorts;
    if (family == AF_UNIX) {
      address.path = std::string(1, '\0') + std::to_string(number);
    } else {
      address.port = number;
    }
    if (!network_.bound.contains(key_of(address))) return take_name(address, key_of(address));
  }
  fail(EADDRINUSE);
}

void Socket::bind(Address address) {
  require(key_.empty() && (family == AF_UNIX || state_ == State::fresh), EINVAL);
  if (family != AF_UNIX) {
    require(address.is_wildcard() || address.is_loopback(), EADDRNOTAVAIL);
    if (address.port == 0) return bind_automatically(address);
    require(!conflicts(address), EADDRINUSE);
    return take_name(address, key_of(address));
  }
  if (address.path.empty()) return bind_automatically(address);
  if (address.path[0] == '\0') {
    require(!network_.bound.contains(key_of(address)), EADDRINUSE);
    return take_name(address, key_of(address));
  }
  const Workplace& workplace = *kernel_.current->workplace;
  const Target target = resolve(volume_, {workplace.directory, address.path}, Follow::never);
  require(!target.inode, EADDRINUSE);
  take_name(address,
            key_of_file(*make_file(volume_, target, S_IFSOCK | (0777 & ~workplace.umask))));
}

void Socket::listen(int backlog) {
  require(type != SOCK_DGRAM, EOPNOTSUPP);
  require(state_ != State::connected && (family != AF_UNIX || !key_.empty()), EINVAL);
  if (key_.empty()) bind_automatically(local_);
  require(family == AF_UNIX || !conflicts(local_), EADDRINUSE);
  state_ = State::listening;
  // Where Linux drops a TCP caller's packet, to be sent again later, we let the caller queue.
  backlog_ = is_tcp() ? kLongestBacklog : std::min<size_t>(backlog, kLongestBacklog);
  process_ = kernel_.current->process.id;
}

// Where an IP packet really goes. The socket has a port afterwards.
Address Socket::route(const Address& address) {
  require(address.is_wildcard() || address.is_loopback(), ENETUNREACH);
  require(!(address.is_version_4() && is_on(IPPROTO_IPV6, IPV6_V6ONLY)), ENETUNREACH);
  if (key_.empty()) bind_automatically(local_);
  return address.is_wildcard() ? address.loopback(address.port) : address;
}

Address Socket::source_for(const Address& destination) const {
  return family != AF_UNIX && local_.is_wildcard() ? destination.loopback(local_.port) : local_;
}

Socket* Socket::find_receiver(const Address& address, const Address& from) {
  std::string key = key_of(address);
  if (family == AF_UNIX && !address.path.starts_with('\0')) {
    require(!address.path.empty(), EINVAL);
    const Path path{kernel_.current->workplace->directory, address.path};
    const InodePointer file = existing(volume_, path, Follow::yes).inode;
    volume_.check(*file, W_OK);
    key = key_of_file(*file);
  }
  std::vector<Socket*> found;
  const auto [first, last] = network_.bound.equal_range(key);
  for (auto entry = first; entry != last; ++entry) {
    Socket& other = *entry->second;
    require(other.type == type, EPROTOTYPE);
    if (type != SOCK_DGRAM && (other.state_ != State::listening || other.receiving_ended_))
      continue;
    if (family != AF_UNIX) {
      if (!other.covers(other.local_, address)) continue;
      if (other.state_ == State::connected && other.remote_ != from) continue;
    }
    found.push_back(&other);
  }
  const auto exact = [](const Socket* socket) { return !socket->local_.is_wildcard(); };
  if (std::any_of(found.begin(), found.end(), exact)) std::erase_if(found, std::not_fn(exact));
  // With SO_REUSEPORT there are several, and each sender keeps to one.
  return found.empty() ? nullptr : found[from.port % found.size()];
}

void Socket::join(Socket& one, Socket& other) {
  for (const auto& [socket, peer] : {std::pair{&one, &other}, {&other, &one}}) {
    socket->state_ = State::connected;
    socket->peer_ = peer->self();
    socket->remote_ = peer->local_;
    socket->peer_process_ = peer->process_;
    ++socket->activity_;
  }
}

int64_t Socket::connect(const Address& address) {
  if (std::exchange(connecting_, false)) {
    if (state_ == State::connected) return 0;
    receiving_ended_ = sending_ended_ = false;
    return error_ ? -std::exchange(error_, 0) : -ECONNABORTED;
  }
  if (type != SOCK_DGRAM && state_ != State::fresh) {
    return state_ == State::listening && family == AF_UNIX ? -EINVAL : -EISCONN;
  }
  const Address destination = family == AF_UNIX ? address : route(address);
  Socket* receiver = find_receiver(destination, source_for(destination));
  if (type != SOCK_DGRAM) return connect_stream(destination, receiver);
  if (family == AF_UNIX) {
    if (!receiver) return -ECONNREFUSED;
    peer_ = receiver->self();
  }
  local_ = source_for(destination);
  remote_ = destination;
  state_ = State::connected;
  return 0;
}

int64_t Socket::connect_stream(const Address& address, Socket* listener) {
  full_.reset();
  // TCP gives its answer later to a caller that will not wait, even when it has it at once.
  connecting_ = is_tcp() && flags & O_NONBLOCK;
  if (!listener || (is_tcp() && listener->callers_.size() > listener->backlog_)) {
    if (!connecting_) return -ECONNREFUSED;
    lose_peer(true);
    error_ = ECONNREFUSED;
    return -EINPROGRESS;
  }
  if (listener->callers_.size() > listener->backlog_) {
    full_ = listener->self();
    return -EAGAIN;
  }
  const auto served = make(kernel_, listener->family, type, 0);
  served->local_ = family == AF_UNIX ? listener->local_ : address;
  served->options_ = listener->options_;
  served->process_ = listener->process_;
  local_ = source_for(address);
  process_ = kernel_.current->process.id;
  join(*this, *served);
  listener->callers_.push_back(served);
  ++listener->activity_;
  return connecting_ ? -EINPROGRESS : 0;
}

void Socket::disconnect() {
  require(type == SOCK_DGRAM, EAFNOSUPPORT);
  state_ = State::fresh;
  peer_.reset();
}

std::shared_ptr<Socket> Socket::accept() {
  require(type != SOCK_DGRAM, EOPNOTSUPP);
  require(state_ == State::listening && !receiving_ended_, EINVAL);
  if (callers_.empty()) return nullptr;
  auto caller = std::move(callers_.front());
  callers_.pop_front();
  return caller;
}

void Socket::shut_down(int how) {
  require(how >= SHUT_RD && how <= SHUT_RDWR, EINVAL);
  require(family == AF_UNIX || state_ != State::fresh, ENOTCONN);
  receiving_ended_ |= how != SHUT_WR;
  sending_ended_ |= how != SHUT_RD;
  ++activity_;
  const auto peer = peer_.lock();
  if (!peer || type == SOCK_DGRAM) return;
  peer->receiving_ended_ |= how != SHUT_RD;
  peer->sending_ended_ |= how != SHUT_WR && !is_tcp();
  ++peer->activity_;
}

const Address& Socket::peer_address() const {
  require(state_ == State::connected, ENOTCONN);
  return remote_;
}

}  // namespace rewritelab::emu
