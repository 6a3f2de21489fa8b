#include "emu/kernel/fork_server.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

namespace rewritelab::emu {
namespace {

constexpr size_t kMostDescriptors = 64;

struct Request {
  std::vector<int> descriptors;  // the working folder, and then one for each of `numbers`
  std::vector<int> numbers;      // that they are to have; the last two are the Records
};

Request receive(int socket) {
  std::array<int, kMostDescriptors> numbers{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof numbers)> control{};
  iovec data{numbers.data(), sizeof numbers};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t size = recvmsg(socket, &message, 0);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (size <= 0 || header == nullptr || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) _exit(0);
  Request request{std::vector<int>(size / sizeof(int) + 1),
                  {numbers.begin(), numbers.begin() + size / sizeof(int)}};
  const size_t bytes = request.descriptors.size() * sizeof(int);
  if (request.numbers.size() < 2 || header->cmsg_len != CMSG_LEN(bytes)) _exit(1);
  std::memcpy(request.descriptors.data(), CMSG_DATA(header), bytes);
  return request;
}

// One that is in another's place must make room first, which may put it in the next one's.
void take_over(Request& request) {
  std::vector<int>& own = request.descriptors;
  if (setsid() < 0 || fchdir(own.front()) != 0) _exit(1);
  close(own.front());
  own.erase(own.begin());
  for (size_t n = 0; n < own.size(); ++n) {
    const int number = request.numbers[n];
    if (own[n] == number) continue;
    if (const auto other = std::ranges::find(own, number); other != own.end()) *other = dup(number);
    if (dup2(own[n], number) < 0) _exit(1);
    close(own[n]);
    own[n] = number;
  }
}

}  // namespace

Records serve_forks(int socket) {
  for (;;) {
    Request request = receive(socket);
    // Our parent must be able to wait for it. glibc's fork cannot do that, and has no other work
    // to do in a process with one thread.
    const auto child = static_cast<int>(syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      close(socket);
      take_over(request);
      return {request.numbers.end()[-2], request.numbers.back()};
    }
    const int answer = child < 0 ? -errno : child;
    for (const int descriptor : request.descriptors) close(descriptor);
    if (send(socket, &answer, sizeof answer, MSG_NOSIGNAL) < 0) _exit(0);
  }
}

}  // namespace rewritelab::emu
