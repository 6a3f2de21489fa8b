// Sending and receiving.
#include "emu/net/socket.h"

#include <algorithm>
#include <utility>

namespace rewritelab::emu {
namespace {

constexpr size_t kCostOfPacket = 256;
constexpr size_t kTcpBufferSize = 4 << 20;
constexpr size_t kLargestUdpDatagram = 65507;
constexpr size_t kMostFilesInFlight = 4096;

Network& network_of(Volume& volume) {
  if (!volume.network) volume.network = std::make_shared<Network>();
  return *volume.network;
}

}  // namespace

std::shared_ptr<Socket> Socket::make(Kernel& kernel, int family, int type, int flags) {
  const Status status = kernel.files.volume().new_status(S_IFSOCK | 0777, kSocketDevice);
  Location location{std::make_shared<Inode>(status), nullptr,
                    "socket:[" + std::to_string(status.number) + "]"};
  return std::make_shared<Socket>(kernel, std::move(location), family, type, flags);
}

Socket::Socket(Kernel& kernel, Location location, int family, int type, int flags)
    : OpenFile(std::move(location), O_RDWR | flags),
      family(family),
      type(type),
      kernel_(kernel),
      volume_(kernel.files.volume()),
      network_(network_of(volume_)),
      local_(Address::wildcard(family)),
      process_(kernel.current->process.id) {}

Socket::~Socket() {
  const auto [first, last] = network_.bound.equal_range(key_);
  const auto entry =
      std::find_if(first, last, [&](const auto& each) { return each.second == this; });
  if (entry != last) network_.bound.erase(entry);
  for (const auto& caller : callers_) {
    if (const auto client = caller->peer_.lock()) client->lose_peer(true);
  }
  const auto peer = peer_.lock();
  if (peer && type != SOCK_DGRAM) peer->lose_peer(!queue_.empty());
  while (!queue_.empty()) drop_packet();
}

void Socket::lose_peer(bool reset) {
  receiving_ended_ = true;
  // A TCP socket learns that nobody listens only when it next sends.
  if (reset || !is_tcp()) sending_ended_ = true;
  if (reset) error_ = ECONNRESET;
  ++activity_;
}

size_t Socket::room() const {
  const size_t capacity = is_tcp() ? kTcpBufferSize : kBufferSize;
  return capacity - std::min(capacity, queued_);
}

void Socket::deliver(ByteView bytes, Envelope envelope) {
  require(network_.files_in_flight + envelope.files.size() <= kMostFilesInFlight, ETOOMANYREFS);
  Packet* last = queue_.empty() ? nullptr : &queue_.back();
  const bool joins = is_stream() && last && last->taken == 0 && envelope.files.empty() &&
                     last->envelope.files.empty() && last->envelope.process == envelope.process;
  const size_t cost = bytes.size() + (joins ? 0 : kCostOfPacket);
  volume_.charge(cost);
  queued_ += cost;
  network_.files_in_flight += envelope.files.size();
  if (!joins) last = &queue_.emplace_back(Packet{{}, 0, std::move(envelope)});
  last->bytes.insert(last->bytes.end(), bytes.begin(), bytes.end());
  ++activity_;
}

void Socket::drop_packet() {
  const Packet packet = std::move(queue_.front());
  queue_.pop_front();
  const size_t cost = packet.bytes.size() - packet.taken + kCostOfPacket;
  volume_.refund(cost);
  queued_ -= cost;
  network_.files_in_flight -= packet.envelope.files.size();
}

int64_t Socket::send(ByteView bytes, const std::optional<Address>& to,
                     std::vector<FilePointer> files) {
  if (error_) return -std::exchange(error_, 0);
  if (sending_ended_) return -EPIPE;
  Envelope envelope{{}, kernel_.current->process.id, std::move(files)};
  if (type == SOCK_DGRAM) return send_datagram(bytes, to, std::move(envelope));
  if (state_ != State::connected) return is_tcp() ? -EPIPE : -ENOTCONN;
  if (to && family == AF_UNIX && is_stream()) return -EISCONN;
  return send_connected(bytes, std::move(envelope));
}

int64_t Socket::send_connected(ByteView bytes, Envelope envelope) {
  if (is_stream() && bytes.empty()) return 0;
  if (!is_stream() && bytes.size() > kBufferSize) return -EMSGSIZE;
  const auto peer = peer_.lock();
  if (!peer) {
    lose_peer(true);
    error_ = EPIPE;
    return bytes.size();
  }
  if (peer->room() == 0) return -EAGAIN;
  if (is_stream()) bytes = bytes.first(std::min(bytes.size(), peer->room()));
  envelope.from = local_;
  peer->deliver(bytes, std::move(envelope));
  return bytes.size();
}

int64_t Socket::send_datagram(ByteView bytes, const std::optional<Address>& to, Envelope envelope) {
  if (!to && state_ != State::connected) return family == AF_UNIX ? -ENOTCONN : -EDESTADDRREQ;
  if (bytes.size() > (family == AF_UNIX ? kBufferSize : kLargestUdpDatagram)) return -EMSGSIZE;
  if (family != AF_UNIX) {
    const Address destination = to ? route(*to) : remote_;
    envelope.from = source_for(destination);
    Socket* receiver = find_receiver(destination, envelope.from);
    if (receiver && receiver->room() > 0) receiver->deliver(bytes, std::move(envelope));
    if (!receiver && state_ == State::connected) {
      error_ = ECONNREFUSED;
      ++activity_;
    }
    return bytes.size();
  }
  Socket* receiver = to ? find_receiver(*to, local_) : peer_.lock().get();
  if (!receiver) return -ECONNREFUSED;
  if (receiver->state_ == State::connected && receiver->peer_.lock().get() != this) return -EPERM;
  if (receiver->receiving_ended_) return -EPIPE;
  full_.reset();
  if (receiver->room() == 0) {
    full_ = receiver->self();
    return -EAGAIN;
  }
  envelope.from = local_;
  receiver->deliver(bytes, std::move(envelope));
  return bytes.size();
}

int64_t Socket::receive(std::span<uint8_t> bytes, bool peek, Envelope& envelope) {
  if (queue_.empty()) {
    if (error_ && error_ != EPIPE) return -std::exchange(error_, 0);
    if (receiving_ended_) return 0;
    if (type == SOCK_DGRAM || state_ == State::connected) return -EAGAIN;
    return family == AF_UNIX && is_stream() ? -EINVAL : -ENOTCONN;
  }
  // The sender wakes for the change from no room to some.
  const auto sender = peer_.lock();
  if (sender && !peek && room() == 0) ++sender->activity_;
  if (is_stream()) return receive_stream(bytes, peek, envelope);
  const Packet& packet = queue_.front();
  const size_t size = packet.bytes.size();
  std::copy_n(packet.bytes.begin(), std::min(size, bytes.size()), bytes.begin());
  envelope = packet.envelope;
  if (!peek) drop_packet();
  return size;
}

int64_t Socket::receive_stream(std::span<uint8_t> bytes, bool peek, Envelope& envelope) {
  envelope = {queue_.front().envelope.from, queue_.front().envelope.process};
  const bool by_sender = is_on(SOL_SOCKET, SO_PASSCRED);
  size_t done = 0;
  // Files arrive with the first byte that was sent with them, and a read goes no further than
  // those bytes.
  for (size_t index = 0; index < queue_.size() && done < bytes.size() && envelope.files.empty();) {
    Packet& packet = queue_[index];
    if (by_sender && packet.envelope.process != envelope.process) break;
    const size_t count = std::min(bytes.size() - done, packet.bytes.size() - packet.taken);
    std::copy_n(&packet.bytes[packet.taken], count, &bytes[done]);
    done += count;
    envelope.files = packet.envelope.files;
    if (peek) {
      ++index;
      continue;
    }
    network_.files_in_flight -= envelope.files.size();
    packet.envelope.files.clear();
    packet.taken += count;
    queued_ -= count;
    volume_.refund(count);
    if (packet.taken == packet.bytes.size()) drop_packet();
  }
  return done;
}

int64_t Socket::read(std::span<uint8_t> bytes) {
  if (bytes.empty()) return 0;
  Envelope envelope;
  return std::min<int64_t>(receive(bytes, false, envelope), bytes.size());
}

unsigned Socket::poll(unsigned /*wanted*/) {
  if (state_ == State::listening) {
    return receiving_ended_ ? POLLIN | POLLHUP : callers_.empty() ? 0 : POLLIN;
  }
  unsigned events = error_ ? POLLERR : 0;
  if (!queue_.empty()) events |= POLLIN;
  if (receiving_ended_) events |= POLLIN | POLLRDHUP;
  if (receiving_ended_ && sending_ended_) events |= POLLHUP;
  if (type != SOCK_DGRAM && state_ == State::fresh) {
    const auto listener = full_.lock();
    const bool waiting = listener && listener->callers_.size() > listener->backlog_;
    return waiting ? events : events | POLLOUT | POLLHUP;
  }
  const auto receiver = (type == SOCK_DGRAM ? full_ : peer_).lock();
  if (sending_ended_ || !receiver || receiver->room() > 0) events |= POLLOUT;
  return events;
}

int64_t Socket::available() {
  if (state_ == State::listening) return -EINVAL;
  size_t total = 0;
  for (const Packet& packet : queue_) {
    total += packet.bytes.size() - packet.taken;
    if (type == SOCK_DGRAM) break;
  }
  return total;
}

const char* Socket::awaited(unsigned wanted) const {
  if (state_ == State::listening) return "a connection to accept";
  return wanted & POLLIN ? "data on a socket" : "room on a socket";
}

}  // namespace rewritelab::emu
