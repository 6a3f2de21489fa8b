// Values that fit a register: numbers, constants and flags.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <linux/futex.h>
#include <linux/magic.h>
#include <linux/prctl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "rewriters/syscall_hook/plugins/format/format.h"

struct name {
  uint64_t value;
  const char* text;
};

struct name_set {
  uint64_t field;       // these bits hold one of the constants; the others are flags
  const char* unknown;  // the comment on a value that has no name
  const struct name* names;
};

#define N(name) {(uint32_t)(name), #name}
#define SET(type, field, unknown, ...) \
  [type] = {field, unknown, (const struct name[]){__VA_ARGS__, {0}}},
#define ONE_OF(type, unknown, ...) SET(TYPE_##type, UINT64_MAX, unknown, __VA_ARGS__)
#define BITS(type, unknown, ...) SET(TYPE_##type, 0, unknown, __VA_ARGS__)
#define FIELD(type, field, ...) SET(TYPE_##type, field, NULL, __VA_ARGS__)

static const struct name_set sets[ALL_TYPES] = {
#include "rewriters/syscall_hook/plugins/format/names.inc"
};

static const char* name_of(const struct name_set* set, uint64_t value) {
  for (const struct name* name = set->names; name->text != NULL; ++name) {
    if (name->value == value) return name->text;
  }
  return NULL;
}

static void put_names(struct line* line, const struct name_set* set, uint64_t value) {
  const char* constant = set->field != 0 || value == 0 ? name_of(set, value & set->field) : NULL;
  bool named = constant != NULL;
  if (named) {
    put(line, constant);
    value &= ~set->field;
  }
  for (const struct name* name = set->names; value != 0 && name->text != NULL; ++name) {
    if ((name->value & ~set->field) == 0 || (value & name->value) != name->value) continue;
    if (named) put_character(line, '|');
    put(line, name->text);
    value &= ~name->value;
    named = true;
  }
  if (named && value == 0) return;
  if (named) put_character(line, '|');
  put_hex(line, value);
  if (!named && set->unknown != NULL && (value | set->field) != 0) {
    PRINT(line, " /* %s */", (long)set->unknown);
  }
}

static void put_file_mode(struct line* line, long mode) {
  if (mode & S_IFMT) PRINT(line, "%v|", TYPE_FILE_KIND, mode & S_IFMT);
  if (mode & S_ISUID) put(line, "S_ISUID|");
  if (mode & S_ISGID) put(line, "S_ISGID|");
  if (mode & S_ISVTX) put(line, "S_ISVTX|");
  PRINT(line, "%o", mode & 0777);
}

static void put_futex_command(struct line* line, uint32_t command) {
  const char* name = name_of(&sets[TYPE_FUTEX_COMMAND], command & FUTEX_CMD_MASK);
  if (name == NULL) return put_names(line, &sets[TYPE_FUTEX_COMMAND], command);
  put(line, name);
  if (command & FUTEX_PRIVATE_FLAG) put(line, "_PRIVATE");
  if (command & FUTEX_CLOCK_REALTIME) put(line, "|FUTEX_CLOCK_REALTIME");
}

static void put_ioctl_command(struct line* line, uint32_t command) {
  static const char* const ways[] = {"NONE", "WRITE", "READ", "READ|_IOC_WRITE"};
  const char* name = name_of(&sets[TYPE_IOCTL_COMMAND], command);
  if (name != NULL) return put(line, name);
  PRINT(line, "_IOC(_IOC_%s, %x, %x, %x)", (long)ways[command >> 30], command >> 8 & 0xff,
        command & 0xff, command >> 16 & 0x3fff);
}

void put_value(struct line* line, int type, long value) {
  switch (type) {
    case TYPE_SIGNED: return put_signed(line, value);
    case TYPE_UNSIGNED: return put_unsigned(line, value);
    case TYPE_ADDRESS: return put_address(line, value);
    case TYPE_DIRECTORY:
      if ((int)value == AT_FDCWD) return put(line, "AT_FDCWD");
      return put_signed(line, (int)value);
    case TYPE_DESCRIPTOR:
    case TYPE_PROCESS: return put_signed(line, (int)value);
    case TYPE_USER: return put_signed(line, (int)value == -1 ? -1 : (long)(uint32_t)value);
    case TYPE_MODE: return PRINT(line, "%o", value & 0xffff);
    case TYPE_FILE_MODE: return put_file_mode(line, value);
    case TYPE_DEVICE:
      return PRINT(line, "makedev(%x, %x)", value >> 8 & 0xfff,
                   (value & 0xff) | (value >> 12 & 0xfff00));
    case TYPE_SIGNAL: return put_signal(line, (int)value);
    case TYPE_FUTEX_COMMAND: return put_futex_command(line, (uint32_t)value);
    case TYPE_IOCTL_COMMAND: return put_ioctl_command(line, (uint32_t)value);
    default: return sets[type].names ? put_names(line, &sets[type], value) : put_hex(line, value);
  }
}
