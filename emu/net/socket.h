// Unix, TCP and UDP sockets among the guests of one run. No host socket stands behind any of them:
// sending puts the bytes straight into the receiver's queue.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "emu/files/volume.h"
#include "emu/kernel/kernel.h"
#include "emu/net/address.h"

namespace rewritelab::emu {

class Socket;

struct Network {
  // By port or name: see `Socket::key_of`.
  std::multimap<std::string, Socket*> bound;
  uint32_t ports_given = 0;
  size_t files_in_flight = 0;
};

// What travels with the bytes.
struct Envelope {
  Address from;
  int process = 0;
  std::vector<FilePointer> files;
};

class Socket final : public OpenFile {
 public:
  // The largest datagram, and what a Unix socket holds.
  static constexpr int kBufferSize = 212992;

  static std::shared_ptr<Socket> make(Kernel& kernel, int family, int type, int flags);
  Socket(Kernel& kernel, Location location, int family, int type, int flags);
  ~Socket() override;

  // connections.cc. Like all that follows, they throw Errno or give minus an error number.
  static void join(Socket& one, Socket& other);
  void bind(Address address);
  void listen(int backlog);
  // -EAGAIN while the listener has no room.
  int64_t connect(const Address& address);
  void disconnect();
  // Null while there is none.
  std::shared_ptr<Socket> accept();
  void shut_down(int how);
  const Address& local_address() const { return local_; }
  const Address& peer_address() const;

  // socket.cc
  int64_t send(ByteView bytes, const std::optional<Address>& to, std::vector<FilePointer> files);
  // Gives a datagram's whole size, even if `bytes` holds less.
  int64_t receive(std::span<uint8_t> bytes, bool peek, Envelope& envelope);
  bool is_stream() const { return type == SOCK_STREAM; }

  int64_t read(std::span<uint8_t> bytes) override;
  int64_t write(ByteView bytes) override { return send(bytes, std::nullopt, {}); }
  unsigned poll(unsigned wanted) override;
  uint64_t activity() const override { return activity_; }
  int64_t available() override;
  const char* awaited(unsigned wanted) const override;
  int64_t patience(unsigned wanted) const override;

  // options.cc
  void set_option(int level, int name, ByteView value);
  Bytes option(int level, int name);
  bool is_on(int level, int name) const;

  const int family;
  const int type;

 private:
  enum class State : uint8_t { fresh, listening, connected };

  struct Packet {
    Bytes bytes;
    size_t taken = 0;
    Envelope envelope;
  };

  std::shared_ptr<Socket> self() { return static_pointer_cast<Socket>(shared_from_this()); }
  bool is_tcp() const { return family != AF_UNIX && is_stream(); }
  std::string key_of(const Address& address) const;
  void take_name(const Address& address, std::string key);
  void bind_automatically(Address address);
  bool covers(const Address& own, const Address& other) const;
  bool conflicts(const Address& address) const;
  Address route(const Address& address);
  Address source_for(const Address& destination) const;
  Socket* find_receiver(const Address& address, const Address& from);
  int64_t connect_stream(const Address& address, Socket* listener);
  void lose_peer(bool reset);

  size_t room() const;
  void deliver(ByteView bytes, Envelope envelope);
  void drop_packet();
  int64_t send_connected(ByteView bytes, Envelope envelope);
  int64_t send_datagram(ByteView bytes, const std::optional<Address>& to, Envelope envelope);
  int64_t receive_stream(std::span<uint8_t> bytes, bool peek, Envelope& envelope);

  Kernel& kernel_;
  Volume& volume_;
  Network& network_;
  State state_ = State::fresh;
  Address local_;
  Address remote_;
  std::string key_;  // in `network_.bound`; empty if it is not there
  std::weak_ptr<Socket> peer_;
  std::weak_ptr<Socket> full_;  // the receiver or listener that last had no room for us
  int process_;                 // that made it, or that listens on it
  int peer_process_ = 0;
  size_t backlog_ = 0;
  std::deque<std::shared_ptr<Socket>> callers_;
  std::deque<Packet> queue_;
  size_t queued_ = 0;  // with a cost for each packet
  bool receiving_ended_ = false;
  bool sending_ended_ = false;
  bool connecting_ = false;  // it has said EINPROGRESS, and not yet how that went
  int error_ = 0;
  uint64_t activity_ = 0;
  std::map<std::pair<int, int>, Bytes> options_;
};

}  // namespace rewritelab::emu
