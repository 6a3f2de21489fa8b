// Addresses of sockets, messages, and the vectors of buffers that they share with readv.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <netinet/in.h>
#include <sys/socket.h>

#include "rewriters/syscall_hook/plugins/format/format.h"

// As the kernel has them: musl's are padded to fit POSIX's types.
struct message {
  uintptr_t name;
  int name_length;
  uintptr_t vectors, vector_count, control, control_length;
  uint32_t flags;
};

struct control_header {
  size_t length;
  int level, kind;
};

static void put_ipv4(struct line* line, const uint8_t* bytes) {
  PRINT(line, "%u.%u.%u.%u", bytes[0], bytes[1], bytes[2], bytes[3]);
}

static void put_ipv6(struct line* line, const uint8_t* bytes) {
  enum { GROUPS = 8 };
  unsigned groups[GROUPS];
  int gap = GROUPS;  // the longest run of zeros
  int gap_length = 1;
  for (int i = 0, run = 0; i < GROUPS; ++i) {
    groups[i] = bytes[2 * i] << 8 | bytes[(2 * i) + 1];
    run = groups[i] == 0 ? run + 1 : 0;
    if (run > gap_length) gap = i + 1 - run, gap_length = run;
  }
  if (gap == 0 && gap_length == 5 && groups[5] == 0xffff) {
    put(line, "::ffff:");
    return put_ipv4(line, bytes + 12);
  }
  for (int i = 0; i < GROUPS; ++i) {
    if (i == gap) put(line, "::");
    if (i >= gap && i < gap + gap_length) continue;
    if (i != 0 && i != gap + gap_length) put_character(line, ':');
    for (int shift = 12; shift >= 0; shift -= 4) {
      if (shift == 0 || groups[i] >> shift != 0)
        put_character(line, "0123456789abcdef"[groups[i] >> shift & 15]);
    }
  }
}

void put_socket_address(struct line* line, uintptr_t address, size_t size) {
  union {
    sa_family_t family;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    uint32_t netlink[3];
    char bytes[sizeof(struct sockaddr_storage)];
  } any = {.bytes = {0}};
  if (size < sizeof any.family) return put_address(line, address);
  if (size > sizeof any) size = sizeof any;
  if (!fetch(line, &any, address, size)) return;
  const char* data = any.bytes + sizeof any.family;
  const size_t rest = size - sizeof any.family;
  PRINT(line, "{sa_family=%v", TYPE_FAMILY, any.family);
  if (any.family == AF_UNIX && rest != 0) {
    put(line, data[0] == 0 ? ", sun_path=@" : ", sun_path=");
    data[0] == 0 ? put_quoted(line, data + 1, rest - 1) : put_padded_string(line, data, rest);
  } else if (any.family == AF_INET && size >= sizeof any.ipv4) {
    PRINT(line, ", sin_port=htons(%u), sin_addr=inet_addr(\"",
          __builtin_bswap16(any.ipv4.sin_port));
    put_ipv4(line, (const uint8_t*)&any.ipv4.sin_addr);
    put(line, "\")");
  } else if (any.family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
    PRINT(line, ", sin6_port=htons(%u), sin6_flowinfo=htonl(%u), inet_pton(AF_INET6, \"",
          __builtin_bswap16(any.ipv6.sin6_port), __builtin_bswap32(any.ipv6.sin6_flowinfo));
    put_ipv6(line, any.ipv6.sin6_addr.s6_addr);
    PRINT(line, "\", &sin6_addr), sin6_scope_id=%u", any.ipv6.sin6_scope_id);
  } else if (any.family == AF_NETLINK && size >= sizeof any.netlink) {
    PRINT(line, ", nl_pid=%d, nl_groups=", (int)any.netlink[1]);
    any.netlink[2] == 0 ? put(line, "00000000") : put_hex(line, any.netlink[2]);
  } else if (rest != 0) {
    put(line, ", sa_data=");
    put_quoted(line, data, rest);
  }
  put_character(line, '}');
}

void put_vectors(struct line* line, uintptr_t address, size_t count, size_t filled) {
  struct iovec vectors[MOST_SHOWN];
  const size_t shown = count < MOST_SHOWN ? count : MOST_SHOWN;
  if (!fetch(line, vectors, address, shown * sizeof *vectors)) return;
  put_character(line, '[');
  for (size_t i = 0; i < shown; ++i) {
    const size_t size = vectors[i].iov_len < filled ? vectors[i].iov_len : filled;
    if (filled != SIZE_MAX) filled -= size;
    put(line, i == 0 ? "{iov_base=" : ", {iov_base=");
    put_bytes(line, (uintptr_t)vectors[i].iov_base, size, false);
    PRINT(line, ", iov_len=%u}", vectors[i].iov_len);
  }
  put(line, shown < count ? ", ...]" : "]");
}

static void put_control(struct line* line, uintptr_t address, size_t size) {
  struct control_header header;
  put(line, ", msg_control=[");
  for (size_t at = 0, count = 0; at + sizeof header <= size && count < MOST_SHOWN; ++count) {
    if (at != 0) put(line, ", ");
    if (!fetch(line, &header, address + at, sizeof header)) break;
    PRINT(line, "{cmsg_len=%u, cmsg_level=%v, cmsg_type=%v", header.length, TYPE_SOCKET_LEVEL,
          (uint32_t)header.level, header.level == SOL_SOCKET ? TYPE_CONTROL_KIND : TYPE_HEX,
          (uint32_t)header.kind);
    const bool whole = header.length >= sizeof header && header.length <= size - at;
    if (whole && header.level == SOL_SOCKET && header.kind == SCM_RIGHTS) {
      put(line, ", cmsg_data=");
      put_array(line, TYPE_DESCRIPTOR, address + at + sizeof header, sizeof(int),
                (header.length - sizeof header) / sizeof(int));
    }
    put_character(line, '}');
    if (!whole) break;
    at += (header.length + 7) & ~7UL;
  }
  put_character(line, ']');
}

void put_message(struct line* line, uintptr_t address, size_t filled, int name_room) {
  struct message message;
  if (!fetch(line, &message, address, sizeof message)) return;
  if (name_room < 0) name_room = message.name_length;
  put(line, "{msg_name=");
  put_socket_address(line, message.name,
                     name_room < message.name_length ? name_room : message.name_length);
  put(line, ", msg_namelen=");
  if (name_room != message.name_length) PRINT(line, "%d => ", name_room);
  PRINT(line, "%d, msg_iov=", message.name_length);
  put_vectors(line, message.vectors, message.vector_count, filled);
  PRINT(line, ", msg_iovlen=%u", message.vector_count);
  if (message.control_length != 0) put_control(line, message.control, message.control_length);
  PRINT(line, ", msg_controllen=%u, msg_flags=%v}", message.control_length, TYPE_MESSAGE_FLAGS,
        message.flags);
}

void put_messages(struct line* line, uintptr_t address, size_t count, bool received) {
  struct {
    struct message message;
    uint32_t length;
  } entry;
  if (!fetch(line, &entry, address, sizeof entry)) return;
  put_character(line, '[');
  for (size_t i = 0; i < count && i < MOST_SHOWN; ++i, address += sizeof entry) {
    if (i != 0) put(line, ", ");
    if (!fetch(line, &entry, address, sizeof entry)) break;
    put(line, "{msg_hdr=");
    put_message(line, address, received ? entry.length : SIZE_MAX, -1);
    if (received) PRINT(line, ", msg_len=%u", entry.length);
    put_character(line, '}');
  }
  put(line, count > MOST_SHOWN ? ", ...]" : "]");
}
