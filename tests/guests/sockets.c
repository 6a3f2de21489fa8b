// Unix sockets, and TCP and UDP on the loopback address. Every peer is one of our own sockets.
#include "file_helpers.h"
//
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>

static int ends[2];
static char block[6 << 20];

static int option(int socket, int level, int name) {
  int value = -1;
  CHECK_OK(getsockopt(socket, level, name, &value, &(socklen_t){sizeof value}));
  return value;
}

// A socket on a free port of the loopback address, which is stored in `address`.
static int bound(int type, struct sockaddr_in* address) {
  const int made = CHECK_OK(socket(AF_INET, type, 0));
  *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  CHECK_OK(bind(made, (struct sockaddr*)address, sizeof *address));
  CHECK_OK(getsockname(made, (struct sockaddr*)address, &(socklen_t){sizeof *address}));
  CHECK(address->sin_port != 0);
  return made;
}

static void connect_ends(void) {
  struct sockaddr_in address;
  const int listener = bound(SOCK_STREAM, &address);
  CHECK_OK(listen(listener, 1));
  ends[0] = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
  CHECK_OK(connect(ends[0], (struct sockaddr*)&address, sizeof address));
  ends[1] = CHECK_OK(accept(listener, NULL, NULL));
  close(listener);
}

CASE(a_stream_pair) {
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  CHECK(S_ISSOCK(status_of_open(ends[0]).st_mode));
  CHECK_FAILS(recv(ends[1], block, 1, MSG_DONTWAIT), EAGAIN);
  put(ends[0], "one");
  put(ends[0], "two");
  CHECK_EQ(recv(ends[1], block, 4, MSG_PEEK), 4);
  CHECK_TEXT(take(ends[1]), "onetwo");
  CHECK_OK(shutdown(ends[0], SHUT_WR));
  CHECK_EQ(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP);
  CHECK_TEXT(take(ends[1]), "");
  CHECK_FAILS(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
  CHECK_EQ(ending_of(IN_CHILD(send(ends[0], "x", 1, 0))), -SIGPIPE);
  put(ends[1], "unread");
  close(ends[0]);
  CHECK_FAILS(read(ends[1], block, 1), ECONNRESET);
  CHECK_EQ(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
  CHECK_FAILS(send(1, "x", 1, 0), ENOTSOCK);
  close(ends[1]);
}

CASE(messages_keep_their_bounds) {
  for (int type = SOCK_DGRAM; type <= SOCK_SEQPACKET; type += SOCK_SEQPACKET - SOCK_DGRAM) {
    CHECK_OK(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends));
    put(ends[0], "first");
    put(ends[0], "");
    put(ends[0], "third");
    CHECK_EQ(recv(ends[1], block, 2, MSG_TRUNC), 5);
    CHECK_TEXT(take(ends[1]), "");
    CHECK_TEXT(take(ends[1]), "third");
    CHECK_FAILS(send(ends[0], block, sizeof block, 0), EMSGSIZE);
    while (send(ends[0], block, 1000, 0) > 0) continue;
    CHECK(errno == EAGAIN && events_now(ends[0]) == 0);
    close_both(ends);
  }
}

CASE(passing_descriptors) {
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
  } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  struct iovec data = {block, 2};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  CHECK_EQ(ending_of(IN_CHILD({
             const int file = file_with("passed", "by a child");
             memcpy(CMSG_DATA(&control.header), &file, sizeof file);
             CHECK_EQ(sendmsg(ends[0], &message, 0), 2);
             CHECK_EQ(sendmsg(ends[0], &message, 0), 2);
           })),
           0);
  memset(&control, 0, sizeof control);
  data.iov_len = 100;
  CHECK_EQ(recvmsg(ends[1], &message, MSG_CMSG_CLOEXEC), 2);
  CHECK(control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(int)));
  int received;
  memcpy(&received, CMSG_DATA(&control.header), sizeof received);
  CHECK_TEXT(take(received), "by a child");
  CHECK_EQ(fcntl(received, F_GETFD), FD_CLOEXEC);
  message.msg_controllen = 0;
  CHECK_EQ(recvmsg(ends[1], &message, 0), 2);
  CHECK_EQ(message.msg_flags, MSG_CTRUNC);
  close(received);
  close_both(ends);
}

CASE(a_socket_with_a_path) {
  const struct sockaddr_un address = {AF_UNIX, "meeting"};
  const struct sockaddr* name = (const struct sockaddr*)&address;
  const int listener = CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0));
  const int late = CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0));
  CHECK_FAILS(connect(late, name, sizeof address), ENOENT);
  CHECK_OK(bind(listener, name, sizeof address));
  CHECK(S_ISSOCK(status_of("meeting").st_mode));
  CHECK_FAILS(bind(late, name, sizeof address), EADDRINUSE);
  CHECK_FAILS(connect(late, name, sizeof address), ECONNREFUSED);
  CHECK_OK(listen(listener, 0));
  const pid_t client = IN_CHILD(for (int i = 0; i < 3; i++) {
    const int caller = CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0));
    CHECK_OK(connect(caller, name, sizeof address));
    put(caller, "hello");
  });
  usleep(10000);
  for (int i = 0; i < 3; i++) {
    const int served = CHECK_OK(accept(listener, NULL, NULL));
    CHECK_TEXT(take(served), "hello");
    struct ucred peer;
    CHECK_OK(getsockopt(served, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    CHECK(peer.pid == client && peer.uid == geteuid());
    close(served);
  }
  CHECK_EQ(ending_of(client), 0);
  close(listener);
  CHECK_FAILS(connect(late, name, sizeof address), ECONNREFUSED);
  CHECK_OK(unlink("meeting"));
  close(late);
}

CASE(an_abstract_name) {
  struct sockaddr_un address = {AF_UNIX, ""};
  socklen_t size = sizeof address;
  for (int i = 0; i < 2; i++) ends[i] = CHECK_OK(socket(AF_UNIX, SOCK_DGRAM, 0));
  CHECK_OK(bind(ends[0], (struct sockaddr*)&address, sizeof(sa_family_t)));
  CHECK_OK(getsockname(ends[0], (struct sockaddr*)&address, &size));
  CHECK(size == 8 && address.sun_path[0] == 0);
  CHECK_FAILS(write(ends[1], "x", 1), ENOTCONN);
  CHECK_EQ(sendto(ends[1], "note", 4, 0, (struct sockaddr*)&address, size), 4);
  CHECK_TEXT(take(ends[0]), "note");
  close_both(ends);
}

CASE(tcp_addresses_and_options) {
  struct sockaddr_in address, seen, own;
  const int listener = bound(SOCK_STREAM | SOCK_NONBLOCK, &address);
  const int client = CHECK_OK(socket(AF_INET, SOCK_STREAM, IPPROTO_TCP));
  CHECK_FAILS(bind(client, (struct sockaddr*)&address, sizeof address), EADDRINUSE);
  CHECK_FAILS(connect(client, (struct sockaddr*)&address, sizeof address), ECONNREFUSED);
  CHECK_FAILS(read(client, block, 1), ENOTCONN);
  CHECK_FAILS(accept(listener, NULL, NULL), EINVAL);
  CHECK_OK(listen(listener, 8));
  CHECK_FAILS(accept(listener, NULL, NULL), EAGAIN);
  CHECK_OK(connect(client, (struct sockaddr*)&address, sizeof address));
  CHECK_FAILS(connect(client, (struct sockaddr*)&address, sizeof address), EISCONN);
  await(listener, POLLIN);
  socklen_t size = sizeof seen;
  const int served = CHECK_OK(accept4(listener, (struct sockaddr*)&seen, &size, SOCK_NONBLOCK));
  CHECK_OK(getsockname(client, (struct sockaddr*)&own, &size));
  CHECK(memcmp(&seen, &own, sizeof own) == 0);
  CHECK_OK(getpeername(client, (struct sockaddr*)&seen, &size));
  CHECK(memcmp(&seen, &address, sizeof seen) == 0);
  CHECK_FAILS(read(served, block, 1), EAGAIN);
  CHECK_OK(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
  CHECK(option(client, IPPROTO_TCP, TCP_NODELAY) && option(listener, SOL_SOCKET, SO_ACCEPTCONN));
  CHECK_EQ(option(client, SOL_SOCKET, SO_TYPE), SOCK_STREAM);
  const struct timeval patience = {0, 10000};
  CHECK_OK(setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience));
  CHECK_FAILS(read(client, block, 1), EAGAIN);
  close(served);
  close(client);
  close(listener);
}

CASE(tcp_connecting_without_waiting) {
  struct sockaddr_in address;
  const int listener = bound(SOCK_STREAM, &address);
  for (int listening = 0; listening < 2; listening++) {
    if (listening) CHECK_OK(listen(listener, 8));
    const int client = CHECK_OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    CHECK_FAILS(connect(client, (struct sockaddr*)&address, sizeof address), EINPROGRESS);
    await(client, POLLOUT);
    CHECK_EQ(option(client, SOL_SOCKET, SO_ERROR), listening ? 0 : ECONNREFUSED);
    close(client);
  }
  close(listener);
}

CASE(tcp_in_bulk) {
  connect_ends();
  const int file = file_with("page", "the end");
  const pid_t sender = IN_CHILD({
    for (size_t i = 0; i < sizeof block; i += 1000) block[i] = (char)(i % 113);
    CHECK_EQ(send(ends[0], block, sizeof block, 0), sizeof block);
    CHECK_EQ(sendfile(ends[0], file, NULL, 100), 7);
  });
  CHECK_EQ(recv(ends[1], block, sizeof block, MSG_WAITALL), sizeof block);
  for (size_t i = 0; i < sizeof block; i += 1000) CHECK_EQ(block[i], i % 113);
  CHECK_EQ(ending_of(sender), 0);
  CHECK_TEXT(take(ends[1]), "the end");
  close(file);
  close_both(ends);
}

CASE(tcp_after_the_peer_has_gone) {
  connect_ends();
  put(ends[0], "last");
  close(ends[0]);
  await(ends[1], POLLRDHUP);
  CHECK_EQ(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP);
  CHECK_TEXT(take(ends[1]), "last");
  CHECK_TEXT(take(ends[1]), "");
  put(ends[1], "lost");
  await(ends[1], 0);
  CHECK_FAILS(send(ends[1], "x", 1, MSG_NOSIGNAL), EPIPE);
  close(ends[1]);
}

CASE(an_edge_when_room_returns) {
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
  const int instance = CHECK_OK(epoll_create1(0));
  struct epoll_event event = {EPOLLOUT | EPOLLET, {0}};
  CHECK_OK(epoll_ctl(instance, EPOLL_CTL_ADD, ends[0], &event));
  CHECK_EQ(epoll_wait(instance, &event, 1, 0), 1);
  while (write(ends[0], block, 50000) > 0) continue;
  CHECK_EQ(epoll_wait(instance, &event, 1, 0), 0);
  while (read(ends[1], block, 1000) > 0) continue;
  CHECK_EQ(epoll_wait(instance, &event, 1, 0), 1);
  close(instance);
  close_both(ends);
}

CASE(udp) {
  struct sockaddr_in address, from;
  const int server = bound(SOCK_DGRAM, &address);
  const int client = CHECK_OK(socket(AF_INET, SOCK_DGRAM, 0));
  CHECK_FAILS(write(client, "x", 1), EDESTADDRREQ);
  CHECK_OK(connect(client, (struct sockaddr*)&address, sizeof address));
  CHECK_FAILS(write(client, block, 65508), EMSGSIZE);
  struct iovec parts[] = {{"ping", 4}, {"again", 5}};
  struct mmsghdr batch[] = {{{.msg_iov = parts, .msg_iovlen = 1}, 0},
                            {{.msg_iov = parts + 1, .msg_iovlen = 1}, 0}};
  CHECK(sendmmsg(client, batch, 2, 0) == 2 && batch[1].msg_len == 5);
  socklen_t size = sizeof from;
  CHECK_EQ(recvfrom(server, block, 100, 0, (struct sockaddr*)&from, &size), 4);
  CHECK_TEXT(take(server), "again");
  CHECK_EQ(sendto(server, "pong", 4, 0, (struct sockaddr*)&from, size), 4);
  CHECK_TEXT(take(client), "pong");
  close(server);
  close(client);
}

CASE(tcp_over_ipv6) {
  struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  socklen_t size = sizeof address;
  const int listener = CHECK_OK(socket(AF_INET6, SOCK_STREAM, 0));
  CHECK_OK(bind(listener, (struct sockaddr*)&address, size));
  CHECK_OK(getsockname(listener, (struct sockaddr*)&address, &size));
  CHECK_OK(listen(listener, 1));
  const pid_t sender = IN_CHILD({
    const int client = CHECK_OK(socket(AF_INET6, SOCK_STREAM, 0));
    CHECK_OK(connect(client, (struct sockaddr*)&address, size));
    put(client, "six");
  });
  struct sockaddr_in6 peer;
  const int served = CHECK_OK(accept(listener, (struct sockaddr*)&peer, &size));
  CHECK(size == sizeof peer && peer.sin6_family == AF_INET6);
  CHECK(IN6_IS_ADDR_LOOPBACK(&peer.sin6_addr) && peer.sin6_port != address.sin6_port);
  CHECK_TEXT(take(served), "six");
  CHECK_EQ(ending_of(sender), 0);
  close(served);
  close(listener);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
