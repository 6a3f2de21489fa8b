// The structures that calls point at, shortened as strace shortens them.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <linux/sched.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "rewriters/syscall_hook/plugins/format/format.h"

static void put_stat(struct line* line, const struct stat* status) {
  PRINT(line, "{st_mode=%v, ", TYPE_FILE_MODE, status->st_mode);
  if (S_ISCHR(status->st_mode) || S_ISBLK(status->st_mode)) {
    return PRINT(line, "st_rdev=%v, ...}", TYPE_DEVICE, status->st_rdev);
  }
  PRINT(line, "st_size=%u, ...}", status->st_size);
}

static void put_statx(struct line* line, const void* item) {
  const struct {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, user, group;
    uint16_t mode;
    uint64_t inode, size;
  }* status = item;
  enum { HAS_MODE = 3, HAS_SIZE = 0x200 };
  PRINT(line, "{stx_mask=%v, stx_attributes=%v", TYPE_STATX_MASK, status->mask,
        TYPE_STATX_ATTRIBUTES, status->attributes);
  if (status->mask & HAS_MODE) PRINT(line, ", stx_mode=%v", TYPE_FILE_MODE, status->mode);
  if (status->mask & HAS_SIZE) PRINT(line, ", stx_size=%u", status->size);
  put(line, ", ...}");
}

static void put_statfs(struct line* line, const struct statfs* status) {
  const uint32_t* id = (const uint32_t*)&status->f_fsid;
  PRINT(line,
        "{f_type=%v, f_bsize=%u, f_blocks=%u, f_bfree=%u, f_bavail=%u, f_files=%u, f_ffree=%u, "
        "f_fsid={val=[%x, %x]}, f_namelen=%u, f_frsize=%u, f_flags=%v}",
        TYPE_FILE_SYSTEM, status->f_type, status->f_bsize, status->f_blocks, status->f_bfree,
        status->f_bavail, status->f_files, status->f_ffree, id[0], id[1], status->f_namelen,
        status->f_frsize, TYPE_MOUNT_STATE, status->f_flags);
}

static void put_sysinfo(struct line* line, const struct sysinfo* system) {
  PRINT(line,
        "{uptime=%u, loads=[%u, %u, %u], totalram=%u, freeram=%u, sharedram=%u, bufferram=%u, "
        "totalswap=%u, freeswap=%u, procs=%u, totalhigh=%u, freehigh=%u, mem_unit=%u}",
        system->uptime, system->loads[0], system->loads[1], system->loads[2], system->totalram,
        system->freeram, system->sharedram, system->bufferram, system->totalswap, system->freeswap,
        system->procs, system->totalhigh, system->freehigh, system->mem_unit);
}

static void put_limit(struct line* line, const char* before, uint64_t limit) {
  put(line, before);
  if (limit == UINT64_MAX) return put(line, "RLIM64_INFINITY");
  if (limit > 1024 && limit % 1024 == 0) return PRINT(line, "%u*1024", limit / 1024);
  put_unsigned(line, limit);
}

static void put_timespec(struct line* line, const long* time) {
  if (time[1] == UTIME_NOW) return put(line, "UTIME_NOW");
  if (time[1] == UTIME_OMIT) return put(line, "UTIME_OMIT");
  PRINT(line, "{tv_sec=%d, tv_nsec=%u}", time[0], time[1]);
}

static void put_mask_and_size(struct line* line, const long* words) {
  uint64_t set = 0;
  put(line, "{sigmask=");
  if (fetch(line, &set, words[0], sizeof set)) put_signal_set(line, set);
  PRINT(line, ", sigsetsize=%u}", words[1]);
}

bool is_structure(int type) { return type >= TYPE_RECORD && type < TYPE_COUNT; }

void put_item(struct line* line, int type, const void* item, size_t size) {
  const long* words = item;
  const int* halves = item;
  const uint16_t* quarters = item;
  switch (type) {
    case TYPE_STAT: return put_stat(line, item);
    case TYPE_STATX: return put_statx(line, item);
    case TYPE_STATFS: return put_statfs(line, item);
    case TYPE_SYSINFO: return put_sysinfo(line, item);
    case TYPE_SIGACTION: return put_signal_action(line, item);
    case TYPE_SIGINFO: return put_signal_information(line, item);
    case TYPE_SIGSET: return put_signal_set(line, words[0]);
    case TYPE_MASK_AND_SIZE: return put_mask_and_size(line, words);
    case TYPE_WAIT_STATUS: return put_wait_status(line, halves[0]);
    case TYPE_TEXT: return put_padded_string(line, item, size);
    case TYPE_REMAINDER:
    case TYPE_TIMESPEC: return put_timespec(line, words);
    case TYPE_TIMEVAL: return print_values(line, "{tv_sec=%d, tv_usec=%u}", words);
    case TYPE_TIMEZONE:
      return PRINT(line, "{tz_minuteswest=%d, tz_dsttime=%d}", halves[0], halves[1]);
    case TYPE_ITIMERSPEC:
      return print_values(
          line, "{it_interval={tv_sec=%d, tv_nsec=%u}, it_value={tv_sec=%d, tv_nsec=%u}}", words);
    case TYPE_ITIMERVAL:
      return print_values(
          line, "{it_interval={tv_sec=%d, tv_usec=%u}, it_value={tv_sec=%d, tv_usec=%u}}", words);
    case TYPE_RUSAGE:
      return print_values(
          line, "{ru_utime={tv_sec=%d, tv_usec=%u}, ru_stime={tv_sec=%d, tv_usec=%u}, ...}", words);
    case TYPE_TMS:
      return print_values(line, "{tms_utime=%u, tms_stime=%u, tms_cutime=%u, tms_cstime=%u}",
                          words);
    case TYPE_RLIMIT:
      put_limit(line, "{rlim_cur=", words[0]);
      put_limit(line, ", rlim_max=", words[1]);
      return put_character(line, '}');
    case TYPE_UTSNAME: {
      const struct utsname* names = item;
      put(line, "{sysname=");
      put_padded_string(line, names->sysname, sizeof names->sysname);
      put(line, ", nodename=");
      put_padded_string(line, names->nodename, sizeof names->nodename);
      return put(line, ", ...}");
    }
    case TYPE_SIGNAL_STACK:
      return PRINT(line, "{ss_sp=%p, ss_flags=%v, ss_size=%u}", words[0], TYPE_STACK_FLAGS,
                   (uint32_t)halves[2], words[2]);
    case TYPE_FLOCK:
      return PRINT(line, "{l_type=%v, l_whence=%v, l_start=%d, l_len=%d}", TYPE_LOCK_KIND,
                   quarters[0], TYPE_WHENCE, quarters[1], words[1], words[2]);
    case TYPE_POLLFD:
      if (halves[0] < 0) return PRINT(line, "{fd=%d}", halves[0]);
      return PRINT(line, "{fd=%d, events=%v}", halves[0], TYPE_POLL_EVENTS, quarters[2]);
    case TYPE_EPOLL_EVENT: {
      const struct epoll_event* event = item;
      return PRINT(line, "{events=%v, data={u32=%u, u64=%u}}", TYPE_EPOLL_EVENTS, event->events,
                   event->data.u32, event->data.u64);
    }
    case TYPE_WINSIZE:
      return PRINT(line, "{ws_row=%u, ws_col=%u, ws_xpixel=%u, ws_ypixel=%u}", quarters[0],
                   quarters[1], quarters[2], quarters[3]);
    case TYPE_TERMIOS:
      return PRINT(line, "{c_iflag=%x, c_oflag=%x, c_cflag=%x, c_lflag=%x, ...}",
                   (uint32_t)halves[0], (uint32_t)halves[1], (uint32_t)halves[2],
                   (uint32_t)halves[3]);
    case TYPE_OPEN_HOW:
      PRINT(line, "{flags=%v", TYPE_OPEN_FLAGS, words[0]);
      if (words[1] != 0 || (words[0] & O_CREAT)) PRINT(line, ", mode=%o", words[1] & 0xffff);
      return PRINT(line, ", resolve=%v}", TYPE_RESOLVE_FLAGS, words[2]);
    default: return put_value(line, type, size == sizeof(int) ? halves[0] : words[0]);
  }
}

void put_array(struct line* line, int type, uintptr_t address, size_t size, size_t count) {
  long items[2 * MOST_SHOWN];  // none is longer than two words
  const size_t shown = count < MOST_SHOWN ? count : MOST_SHOWN;
  if (!fetch(line, items, address, shown * size)) return;
  put_character(line, '[');
  for (size_t i = 0; i < shown; ++i) {
    if (i != 0) put(line, ", ");
    put_item(line, type, (const char*)items + (i * size), size);
  }
  put(line, shown < count ? ", ...]" : "]");
}

void put_bit_set(struct line* line, uintptr_t address, size_t bits) {
  uint8_t set[1024];
  const size_t shown = bits < 8 * sizeof set ? bits : 8 * sizeof set;
  if (!fetch(line, set, address, (shown + 7) / 8)) return;
  const char* before = "";
  put_character(line, '[');
  for (size_t bit = 0; bit < shown; ++bit) {
    if (!(set[bit / 8] >> (bit % 8) & 1)) continue;
    PRINT(line, "%s%u", (long)before, bit);
    before = " ";
  }
  put(line, shown < bits ? " ...]" : "]");
}

void put_clone_arguments(struct line* line, uintptr_t address, size_t size) {
  struct clone_args fields;
  if (size < CLONE_ARGS_SIZE_VER0) return put_address(line, address);
  if (!fetch(line, &fields, address, CLONE_ARGS_SIZE_VER0)) return;
  PRINT(line, "{flags=%v", TYPE_CLONE_FLAGS, fields.flags);
  if (fields.flags & CLONE_PIDFD) PRINT(line, ", pidfd=%p", fields.pidfd);
  if (fields.flags & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID))
    PRINT(line, ", child_tid=%p", fields.child_tid);
  if (fields.flags & CLONE_PARENT_SETTID) PRINT(line, ", parent_tid=%p", fields.parent_tid);
  PRINT(line, ", exit_signal=%v, stack=%p, stack_size=%x", TYPE_SIGNAL, fields.exit_signal,
        fields.stack, fields.stack_size);
  if (fields.flags & CLONE_SETTLS) PRINT(line, ", tls=%p", fields.tls);
  put_character(line, '}');
}
