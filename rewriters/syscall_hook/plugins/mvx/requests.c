// Says what of a call the variants must agree on: all that the kernel acts upon, but no address.
//
// Padding and unused fields are left out, since they hold whatever was on each variant's stack.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { LONGEST_STRING = 32 * 4096, MOST_STRINGS = 1 << 20 };

static size_t string_size(uintptr_t address, size_t limit) {
  char piece[128];
  for (size_t size = 0; size < limit; size += sizeof piece) {
    const size_t wanted = least(sizeof piece, limit - size);
    const size_t got = rewritelab_read(piece, address + size, wanted);
    for (size_t i = 0; i < got; ++i) {
      if (piece[i] == 0) return size + i + 1;
    }
    if (got < wanted) return size + got;
  }
  return limit;
}

// Reads a structure that holds pointers. The variants agree on whether that is possible.
static bool fetch_in_all(int argument, void* to, uintptr_t from, size_t size) {
  const bool fetched = fetch(to, from, size);
  agree_on(argument, &fetched, sizeof fetched);
  return fetched;
}

static void agree_on_strings(int argument, uintptr_t list) {
  for (uintptr_t i = 0, text; i < MOST_STRINGS; ++i) {
    if (!fetch_in_all(argument, &text, list + (i * sizeof text), sizeof text)) return;
    const size_t size = text != 0 ? string_size(text, LONGEST_STRING) : 0;
    agree_on_memory(argument, text, size);
    if (size == 0) return;
  }
}

static void agree_on_vectors(int argument, struct span vectors, bool with_data) {
  struct span vector;
  for (size_t i = 0; vectors.size <= MOST_VECTORS && i < vectors.size; ++i) {
    if (!fetch_in_all(argument, &vector, vectors.address + (i * sizeof vector), sizeof vector))
      return;
    agree_on(argument, &vector.size, sizeof vector.size);
    if (with_data && !agree_on_memory(argument, vector.address, vector.size)) return;
  }
}

static void agree_on_peer(int argument, uintptr_t address, size_t size) {
  enum { FAMILY = sizeof(sa_family_t), PORT_AND_HOST = 8, NETLINK_PADDING = 2 };
  struct {
    sa_family_t family;
    char first;
  } start = {0};
  size = least(size, sizeof(struct sockaddr_storage));
  rewritelab_read(&start, address, least(size, sizeof start));
  if (!agree_on_memory(argument, address, least(size, FAMILY)) || size <= FAMILY) return;
  size_t skipped = FAMILY;
  if (start.family == AF_UNSPEC) size = FAMILY;
  if (start.family == AF_INET) size = least(size, PORT_AND_HOST);
  if (start.family == AF_NETLINK) skipped = least(size, FAMILY + NETLINK_PADDING);
  if (start.family == AF_UNIX && start.first != 0)
    size = FAMILY + string_size(address + FAMILY, size - FAMILY);
  agree_on_memory(argument, address + skipped, size - skipped);
}

static void agree_on_control(int argument, struct span control) {
  for (size_t at = 0, size; at + sizeof(struct cmsghdr) <= control.size; at += CMSG_ALIGN(size)) {
    if (!fetch_in_all(argument, &size, control.address + at, sizeof size)) return;
    agree_on(argument, &size, sizeof size);
    if (size < sizeof(struct cmsghdr) || size > control.size - at) return;
    agree_on_memory(argument, control.address + at, size);
  }
}

static bool agree_on_message(int argument, uintptr_t address, bool is_sent) {
  struct message message;
  if (!fetch_in_all(argument, &message, address, sizeof message)) return false;
  const size_t sizes[] = {message.name != 0 ? message.name_size : 0, message.vectors.size,
                          message.control.size};
  agree_on(argument, sizes, sizeof sizes);
  agree_on_vectors(argument, message.vectors, is_sent);
  if (is_sent) agree_on_peer(argument, message.name, sizes[0]);
  if (is_sent) agree_on_control(argument, message.control);
  return true;
}

static void agree_on_polled(int argument, uintptr_t address, size_t size) {
  const uint64_t without_answer = UINT64_MAX >> 16;
  uint64_t entries[32];
  for (size_t at = 0; at < size; at += sizeof entries) {
    const size_t part = least(size - at, sizeof entries);
    if (!fetch_in_all(argument, entries, address + at, part)) return;
    for (size_t i = 0; i < part / sizeof *entries; ++i) entries[i] &= without_answer;
    agree_on(argument, entries, part);
  }
}

static void agree_on_file_times(int argument, uintptr_t address) {
  struct timespec times[2];
  if (!fetch_in_all(argument, times, address, sizeof times)) return;
  for (struct timespec* time = times; time < times + 2; ++time) {
    if (time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT) time->tv_sec = 0;
  }
  agree_on(argument, times, sizeof times);
}

static void agree_on_structure(struct call call, int index, uintptr_t address) {
  const struct argument_type* type = &call.signature->arguments[index];
  const long* arguments = call.raw->arguments;
  size_t size = buffer_size(call.raw, call.signature, index, 0), skipped = 0;
  switch (call.signature->id) {
    case CALL_utimensat: return agree_on_file_times(index, address);
    case CALL_timer_create: skipped = 8, size = 16; break;  // the signal, and how it is sent
    case CALL_mq_open:
    case CALL_mq_getsetattr: return;
    case CALL_setsockopt:
      if ((int)arguments[1] == SOL_SOCKET && (int)arguments[2] == SO_ATTACH_FILTER) size = 2;
      break;
    default: break;
  }
  struct span mask;
  switch (type->type) {
    case TYPE_SOCKADDR: return agree_on_peer(index, address, size);
    case TYPE_POLLFD: return agree_on_polled(index, address, size);
    case TYPE_MASK_AND_SIZE:
      if (!fetch_in_all(index, &mask, address, sizeof mask)) return;
      address = mask.address, size = address != 0 ? sizeof(uint64_t) : 0;
      break;
    case TYPE_FLOCK:
      agree_on_memory(index, address, offsetof(struct flock, l_whence) + sizeof(short));
      skipped = offsetof(struct flock, l_start), size = offsetof(struct flock, l_pid);
      break;
    case TYPE_EPOLL_EVENT:
    case TYPE_WINSIZE: size = 4; break;
    case TYPE_SIGINFO: skipped = 8, size = 12; break;  // its code
    case TYPE_RECORD:
      if (type->access & ACCESS_WRITES) return;  // which parts are the question is not known
      break;
    default: break;
  }
  agree_on_memory(index, address + skipped, size - skipped);
}

static void agree_on_contents(struct call call, int index) {
  const struct argument_type* type = &call.signature->arguments[index];
  const uintptr_t address = call.raw->arguments[index];
  const size_t count = (uint32_t)call.raw->arguments[type->counter];
  const bool is_read = type->access & ACCESS_READS;
  if (address == 0) return;
  switch (type->extent) {
    case EXTENT_VALUE:
    case EXTENT_OPAQUE: return;
    case EXTENT_STRING:
      agree_on_memory(index, address, string_size(address, LONGEST_STRING));
      return;
    case EXTENT_STRINGS: return agree_on_strings(index, address);
    case EXTENT_VECTORS: return agree_on_vectors(index, (struct span){address, count}, is_read);
    case EXTENT_MESSAGE: agree_on_message(index, address, is_read); return;
    case EXTENT_MESSAGES:
      for (size_t i = 0; i < least(count, MOST_VECTORS); ++i) {
        if (!agree_on_message(index, address + (i * MESSAGE_STRIDE), is_read)) return;
      }
      return;
    default:
      if (is_read) agree_on_structure(call, index, address);
  }
}

static long value_of(const struct argument_type* type, long argument) {
  if (type->extent == EXTENT_OPAQUE || type->type == TYPE_UNUSED) return 0;
  if (type->extent != EXTENT_VALUE) return argument != 0;
  if (type->type == TYPE_ADDRESS) return 0;
  return type->size == sizeof(int) ? (int)argument : argument;
}

void compare_call(struct call call) {
  struct request request = {.number = (uint32_t)call.raw->number};
  for (int i = 0; i < call.signature->count; ++i)
    request.values[i] = value_of(&call.signature->arguments[i], call.raw->arguments[i]);
  begin_request(&request);
  for (int i = 0; i < call.signature->count; ++i) agree_on_contents(call, i);
  end_request();
}
