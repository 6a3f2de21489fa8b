// Only the leader has the program's descriptors. It lends one to the followers to map a file.
//
// They travel over a socket that the program must not notice, or close.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sys/resource.h>
#include <sys/socket.h>

struct rights {
  size_t size;
  int level, type, descriptor;
};

static uint64_t descriptor_limit(void) {
  uint64_t limits[2] = {0};
  OWN(prlimit64, 0, RLIMIT_NOFILE, NULL, limits);
  return limits[0];
}

// Moves it as high as it goes without making the kernel's table large.
int hide_descriptor(int descriptor) {
  enum { CEILING = 1024, LOWEST = 3 };
  for (long wish = (long)least(descriptor_limit(), CEILING) - 1; wish >= LOWEST; --wish) {
    const long moved = OWN(fcntl, descriptor, F_DUPFD_CLOEXEC, wish);
    if (moved < 0) continue;
    OWN(close, descriptor);
    return (int)moved;
  }
  give_up("it needs a descriptor of its own; raise ulimit -n");
}

void close_all_but(int kept) {
  if (OWN(close_range, kept + 1, UINT32_MAX) == 0 && (kept == 0 || !OWN(close_range, 0, kept - 1)))
    return;
  for (long descriptor = (long)descriptor_limit(); descriptor-- > 0;) {
    if (descriptor != kept) OWN(close, descriptor);
  }
}

static long close_around_socket(struct rewritelab_call* call) {
  const uint32_t first = call->arguments[0], last = call->arguments[1], socket = self->socket;
  const long flags = call->arguments[2];
  long result = 0;
  if (first < socket) result = perform_instead(call, call->number, first, socket - 1, flags, 0);
  return result == 0 && last > socket ? OWN(close_range, socket + 1, last, flags) : result;
}

bool guard_socket(struct call call, long* result) {
  const long* arguments = call.raw->arguments;
  const int id = call.signature->id;
  const uint32_t socket = self->socket;
  if (id == CALL_close_range && (uint32_t)arguments[0] <= socket &&
      socket <= (uint32_t)arguments[1]) {
    *result = close_around_socket(call.raw);
    return true;
  }
  if ((id == CALL_dup2 || id == CALL_dup3) && (uint32_t)arguments[1] == socket)
    self->socket = hide_descriptor(self->socket);
  for (int i = 0; i < call.signature->count; ++i) {
    const struct argument_type* type = &call.signature->arguments[i];
    if (type->type == TYPE_DESCRIPTOR && type->extent == EXTENT_VALUE &&
        (int)arguments[i] == self->socket) {
      *result = -EBADF;
      return true;
    }
  }
  return false;
}

static long transfer(long number, struct rights* rights, int flags) {
  char byte = 0;
  struct span vector = {(uintptr_t)&byte, 1};
  struct message message = {.vectors = {(uintptr_t)&vector, 1},
                            .control = {(uintptr_t)rights, sizeof *rights}};
  long result = 0;
  do result = OWN_CALL(number, self->socket, &message, flags, 0, 0, 0);
  while (result == -EINTR);
  return result;
}

// One copy for each follower. They all take theirs before the team's next turn.
void send_descriptor(int descriptor) {
  struct rights rights = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS, descriptor};
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    const long result = transfer(__NR_sendmsg, &rights, MSG_NOSIGNAL);
    // If they are gone, the next turn will tell how.
    if (result != 1 && result != -EPIPE) give_up("it cannot pass a descriptor to a follower");
  }
}

int receive_descriptor(void) {
  struct rights rights = {.descriptor = -1};
  if (transfer(__NR_recvmsg, &rights, 0) != 1 || rights.descriptor < 0)
    give_up("it did not get the leader's descriptor");
  return rights.descriptor;
}

long map_file(struct rewritelab_call* call) {
  const bool is_shared = call->arguments[3] & MAP_SHARED;
  const int descriptor = (int)call->arguments[4];
  const long result = rewritelab_perform(call);
  if (is_failure(result)) return result;
  self->is_racy |= is_shared && (OWN(fcntl, descriptor, F_GETFL) & O_ACCMODE) == O_RDWR;
  send_descriptor(descriptor);
  return result;
}

// The leader must not store to the file until each follower has a copy of every page.
void copy_shared_pages(const struct rewritelab_call* call, uintptr_t place) {
  enum { SMALLEST_PAGE = 4096 };
  if (!(call->arguments[3] & MAP_SHARED && call->arguments[2] & PROT_WRITE)) return;
  if (self->copy_count == MOST_COPIES) give_up("it can keep 64 files mapped shared and writable");
  self->copies[self->copy_count++] = place;
  char byte = 0;
  for (size_t at = 0; !is_leader() && at < (size_t)call->arguments[1]; at += SMALLEST_PAGE) {
    if (!fetch(&byte, place + at, 1)) break;  // the file ends here
    *(volatile char*)(place + at) = byte;
  }
  acknowledge();
  end_answer();
}

void forget_copies(uintptr_t begin, size_t size) {
  for (int i = self->copy_count; i-- > 0;) {
    if (self->copies[i] - begin < size) self->copies[i] = self->copies[--self->copy_count];
  }
}

// Privately, so that only the leader's stores reach the file.
long map_file_too(struct rewritelab_call* call) {
  struct thread* thread = running();
  if (thread->received == 0) thread->received = receive_descriptor() + 1;
  const struct rewritelab_call original = *call;
  call->arguments[3] = (call->arguments[3] & ~(MAP_TYPE | MAP_SYNC)) | MAP_PRIVATE;
  call->arguments[4] = thread->received - 1;
  const long result = rewritelab_perform(call);
  *call = original;
  if (result == REWRITELAB_RESTART) return result;
  if (is_failure(result)) give_up("it cannot map a file that the leader has mapped");
  OWN(close, thread->received - 1);
  thread->received = 0;
  return result;
}
