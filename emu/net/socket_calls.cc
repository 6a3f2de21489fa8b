// The socket calls.
#include <netinet/in.h>

#include <climits>

#include "emu/net/messages.h"

namespace rewritelab::emu {
namespace {

constexpr int kDescriptorFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

std::shared_ptr<Socket> make_socket(Thread& thread, int family, int type_and_flags, int protocol) {
  int type = type_and_flags & ~kDescriptorFlags;
  require(type >= SOCK_STREAM && type <= SOCK_PACKET, EINVAL);
  if (family == AF_UNIX) {
    if (type == SOCK_RAW) type = SOCK_DGRAM;
    require(protocol == 0 || protocol == PF_UNIX, EPROTONOSUPPORT);
    require(type == SOCK_STREAM || type == SOCK_DGRAM || type == SOCK_SEQPACKET, ESOCKTNOSUPPORT);
  } else {
    require(family == AF_INET || family == AF_INET6, EAFNOSUPPORT);
    require(type != SOCK_RAW, EPERM);
    require(type == SOCK_STREAM || type == SOCK_DGRAM, ESOCKTNOSUPPORT);
    const int usual = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
    require(protocol == 0 || protocol == usual, EPROTONOSUPPORT);
  }
  return Socket::make(thread.kernel, family, type, type_and_flags & SOCK_NONBLOCK);
}

Result sys_socket(Thread& thread, int family, int type, int protocol) {
  return add_descriptor(thread, make_socket(thread, family, type, protocol), type & SOCK_CLOEXEC);
}

Result sys_socketpair(Thread& thread, int family, int type, int protocol, Pointer<int> ends) {
  const auto one = make_socket(thread, family, type, protocol);
  require(family == AF_UNIX, EOPNOTSUPP);
  const auto other = make_socket(thread, family, type, protocol);
  Socket::join(*one, *other);
  add_descriptor_pair(thread, {one, other}, type & SOCK_CLOEXEC, ends);
  return 0;
}

Result sys_bind(Thread& thread, int descriptor, Buffer address, int size) {
  Socket& socket = socket_of(thread, descriptor);
  socket.bind(Address::parse(socket.family, read_address(thread, address, size)));
  return 0;
}

Result sys_listen(Thread& thread, int descriptor, int backlog) {
  socket_of(thread, descriptor).listen(backlog);
  return 0;
}

Result sys_connect(Thread& thread, int descriptor, Buffer address, int size) {
  Socket& socket = socket_of(thread, descriptor);
  const Bytes bytes = read_address(thread, address, size);
  if (bytes.size() >= sizeof(sa_family_t) && load<sa_family_t>(bytes.data()) == AF_UNSPEC) {
    socket.disconnect();
    return 0;
  }
  const Result result = socket.connect(Address::parse(socket.family, bytes));
  return result == -EAGAIN ? wait_for(thread, socket, POLLOUT) : result;
}

Result give_address(Thread& thread, const Socket& socket, const Address& address, Buffer buffer,
                    Pointer<int> size) {
  const int room = thread.memory().load(size);
  thread.memory().store(size, write_cut(thread, address.encode(socket.family), buffer, room));
  return 0;
}

Result sys_accept4(Thread& thread, int descriptor, Buffer address, Pointer<int> size, int flags) {
  require(!(flags & ~kDescriptorFlags), EINVAL);
  Socket& listener = socket_of(thread, descriptor);
  free_descriptor(thread);
  const auto caller = listener.accept();
  if (!caller) return wait_for(thread, listener, POLLIN);
  caller->flags |= flags & SOCK_NONBLOCK;
  if (address) give_address(thread, *caller, caller->peer_address(), address, size);
  return add_descriptor(thread, caller, flags & SOCK_CLOEXEC);
}

Result sys_accept(Thread& thread, int descriptor, Buffer address, Pointer<int> size) {
  return sys_accept4(thread, descriptor, address, size, 0);
}

Result sys_getsockname(Thread& thread, int descriptor, Buffer address, Pointer<int> size) {
  const Socket& socket = socket_of(thread, descriptor);
  return give_address(thread, socket, socket.local_address(), address, size);
}

Result sys_getpeername(Thread& thread, int descriptor, Buffer address, Pointer<int> size) {
  const Socket& socket = socket_of(thread, descriptor);
  return give_address(thread, socket, socket.peer_address(), address, size);
}

Result sys_shutdown(Thread& thread, int descriptor, int how) {
  socket_of(thread, descriptor).shut_down(how);
  return 0;
}

Result sys_setsockopt(Thread& thread, int descriptor, int level, int name, Buffer value, int size) {
  constexpr int kLargestOption = 64;
  Socket& socket = socket_of(thread, descriptor);
  require(size >= 0, EINVAL);
  socket.set_option(level, name, thread.memory().read(value, std::min(size, kLargestOption)));
  return 0;
}

Result sys_getsockopt(Thread& thread, int descriptor, int level, int name, Buffer value,
                      Pointer<int> size) {
  const Bytes bytes = socket_of(thread, descriptor).option(level, name);
  const int room = thread.memory().load(size);
  thread.memory().store(size, std::min(room, write_cut(thread, bytes, value, room)));
  return 0;
}

Result sys_sendto(Thread& thread, int descriptor, Buffer buffer, uint64_t size, int flags,
                  Buffer address, int address_size) {
  return send_message(thread, socket_of(thread, descriptor), Buffers(thread, buffer, size),
                      {address, address_size}, flags);
}

Result sys_recvfrom(Thread& thread, int descriptor, Buffer buffer, uint64_t size, int flags,
                    Buffer address, Pointer<int> address_size) {
  Socket& socket = socket_of(thread, descriptor);
  MessageHeader header{address, address ? thread.memory().load(address_size) : 0};
  const Result result =
      receive_message(thread, socket, Buffers(thread, buffer, size), header, flags);
  if (address && result >= 0 && !thread.wait) thread.memory().store(address_size, header.name_size);
  return result;
}

Buffers buffers_of(Thread& thread, const MessageHeader& header) {
  require(header.vector_count <= IOV_MAX, EMSGSIZE);
  return {thread, header.vectors, header.vector_count};
}

Result sys_sendmsg(Thread& thread, int descriptor, Pointer<MessageHeader> message, int flags) {
  Socket& socket = socket_of(thread, descriptor);
  const MessageHeader header = thread.memory().load(message);
  return send_message(thread, socket, buffers_of(thread, header), header, flags);
}

Result sys_recvmsg(Thread& thread, int descriptor, Pointer<MessageHeader> message, int flags) {
  Socket& socket = socket_of(thread, descriptor);
  MessageHeader header = thread.memory().load(message);
  const Result result = receive_message(thread, socket, buffers_of(thread, header), header, flags);
  if (result >= 0 && !thread.wait) thread.memory().store(message, header);
  return result;
}

struct BatchEntry {
  MessageHeader header;
  uint32_t size;
};

template <auto kSingle>
Result in_batch(Thread& thread, int descriptor, Pointer<BatchEntry> entries, uint32_t count,
                int flags) {
  uint32_t done = 0;
  for (; done < std::min<uint32_t>(count, IOV_MAX); ++done) {
    const Pointer<MessageHeader> message = (entries + done).as<MessageHeader>();
    const Result result = kSingle(thread, descriptor, message, flags | (done ? MSG_DONTWAIT : 0));
    if (done == 0 && (result < 0 || thread.wait)) return result;
    if (result < 0) break;
    thread.memory().store((message + 1).as<uint32_t>(), result);
    thread.call.progress = 0;
  }
  return done;
}

}  // namespace

Rows socket_calls() {
  using enum Type;
  const char* const no_urgent = "no out-of-band data";
  const char* const first_only = "waits for the first message only";
  const char* const common = "the common options; buffer sizes are fixed";
  return {
      row<sys_socket>("socket", {integer, hex, integer})
          .returns(descriptor)
          .partial("Unix sockets, and TCP and UDP on loopback addresses, among guests only"),
      row<sys_socketpair>("socketpair", {integer, hex, integer, descriptor_pair}),
      row<sys_bind>("bind", {descriptor, socket_address, integer}),
      row<sys_listen>("listen", {descriptor, integer}),
      row<sys_connect>("connect", {descriptor, socket_address, integer}),
      row<sys_accept>("accept", {descriptor, address, address}).returns(descriptor),
      row<sys_accept4>("accept4", {descriptor, address, address, hex}).returns(descriptor),
      row<sys_getsockname>("getsockname", {descriptor, address, address}),
      row<sys_getpeername>("getpeername", {descriptor, address, address}),
      row<sys_shutdown>("shutdown", {descriptor, integer}),
      row<sys_setsockopt>("setsockopt", {descriptor, integer, integer, bytes_in, integer})
          .partial(common),
      row<sys_getsockopt>("getsockopt", {descriptor, integer, integer, address, address})
          .partial(common),
      row<sys_sendto>("sendto", {descriptor, bytes_in, size, hex, socket_address, integer})
          .partial(no_urgent),
      row<sys_recvfrom>("recvfrom", {descriptor, bytes_out, size, hex, address, address})
          .partial(no_urgent),
      row<sys_sendmsg>("sendmsg", {descriptor, message_in, hex}).partial(no_urgent),
      row<sys_recvmsg>("recvmsg", {descriptor, message_out, hex}).partial(no_urgent),
      row<in_batch<sys_sendmsg>>("sendmmsg", {descriptor, messages_in, integer, hex})
          .partial(first_only),
      row<in_batch<sys_recvmsg>>("recvmmsg", {descriptor, messages_out, integer, hex, timespec})
          .partial(first_only),
  };
}

}  // namespace rewritelab::emu
