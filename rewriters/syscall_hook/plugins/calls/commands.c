// The calls whose later arguments depend on an earlier one.
// SPDX-License-Identifier: MIT
#include <asm/ioctls.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sched.h>

#include "rewriters/syscall_hook/plugins/calls/constants.h"
#include "rewriters/syscall_hook/plugins/calls/notation.h"

// Replaces the arguments from `first` on.
#define THEN(first, ...)                                                          \
  then(signature, first, (const struct argument_type[]){UNUSED, __VA_ARGS__} + 1, \
       COUNT_OF(__VA_ARGS__))

static void then(struct call_signature* signature, int first, const struct argument_type* types,
                 size_t count) {
  for (size_t i = 0; i < count; ++i) signature->arguments[first + i] = types[i];
  signature->count = (uint8_t)(first + count);
}

static void settle_fcntl(struct call_signature* signature, int command) {
  switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC: signature->result = RESULT_DESCRIPTOR; return THEN(2, INT);
    case F_GETFD:
    case F_GETFL:
    case F_GETOWN:
    case F_GETSIG:
    case F_GETLEASE:
    case F_GETPIPE_SZ:
    case F_GET_SEALS: return THEN(2);
    case F_SETFD: return THEN(2, V(DESCRIPTOR_FLAGS));
    case F_SETFL: return THEN(2, V(OPEN_FLAGS));
    case F_GETLK:
    case F_OFD_GETLK: return THEN(2, BOTH(FLOCK));
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW: return THEN(2, IN(FLOCK));
    case F_SETOWN: return THEN(2, PID);
    case F_SETSIG: return THEN(2, V(SIGNAL));
    case F_SETLEASE:
    case F_SETPIPE_SZ: return THEN(2, INT);
    case F_NOTIFY: return THEN(2, FLAGS);
    case F_ADD_SEALS: return THEN(2, V(SEALS));
    case F_GETOWN_EX: return THEN(2, RECORD(OUT, 8));
    case F_SETOWN_EX: return THEN(2, RECORD(IN, 8));
    default: return;
  }
}

static void settle_ioctl(struct call_signature* signature, unsigned command) {
  switch (command) {
    case TCGETS: return THEN(2, OUT(TERMIOS));
    case TCSETS:
    case TCSETSW:
    case TCSETSF: return THEN(2, IN(TERMIOS));
    case TIOCGWINSZ: return THEN(2, OUT(WINSIZE));
    case TIOCSWINSZ: return THEN(2, IN(WINSIZE));
    case TIOCGPGRP:
    case TIOCGSID: return THEN(2, FIXED(OUT, PROCESS, 4));
    case TIOCSPGRP: return THEN(2, FIXED(IN, PROCESS, 4));
    case FIONREAD:
    case TIOCOUTQ:
    case TIOCGPTN: return THEN(2, OUT(SIGNED));
    case FIONBIO:
    case FIOASYNC:
    case TIOCSPTLCK: return THEN(2, IN(SIGNED));
    case FIOCLEX:
    case FIONCLEX:
    case TIOCNOTTY:
    case TIOCEXCL:
    case TIOCNXCL: return THEN(2);
    case TIOCSCTTY:
    case TCFLSH:
    case TCXONC:
    case TCSBRK: return THEN(2, INT);
    case IOCTL_FICLONE: return THEN(2, FD);
    case TIOCGPTPEER: signature->result = RESULT_DESCRIPTOR; return THEN(2, FLAGS);
    // The size in a command's number is no promise: many such structures hold pointers.
    default: return;
  }
}

// The word itself is only an address here: other threads change it at any time.
static void settle_futex(struct call_signature* signature, int command) {
  switch (command & FUTEX_CMD_MASK) {
    case FUTEX_WAIT: return THEN(3, IN(TIMESPEC));
    case FUTEX_WAKE: return THEN(3);
    case FUTEX_WAIT_BITSET: return THEN(3, IN(TIMESPEC), UNUSED, V(FUTEX_BITS));
    case FUTEX_WAKE_BITSET: return THEN(3, UNUSED, UNUSED, V(FUTEX_BITS));
    case FUTEX_REQUEUE: return THEN(3, UINT, POINTER);
    case FUTEX_CMP_REQUEUE:
    case FUTEX_CMP_REQUEUE_PI: return THEN(3, UINT, POINTER, UINT);
    case FUTEX_WAKE_OP: return THEN(3, UINT, POINTER, FLAGS);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: return THEN(2, UNUSED, IN(TIMESPEC));
    case FUTEX_UNLOCK_PI:
    case FUTEX_TRYLOCK_PI: return THEN(2);
    case FUTEX_WAIT_REQUEUE_PI: return THEN(3, IN(TIMESPEC), POINTER);
    default: return;
  }
}

static void settle_prctl(struct call_signature* signature, int command) {
  switch (command) {
    case PR_SET_NAME: return THEN(1, STRING);
    case PR_GET_NAME: return THEN(1, FIXED(OUT, TEXT, 16));
    case PR_SET_PDEATHSIG: return THEN(1, V(SIGNAL));
    case PR_GET_PDEATHSIG: return THEN(1, FIXED(OUT, SIGNAL, 4));
    case PR_GET_CHILD_SUBREAPER: return THEN(1, OUT(SIGNED));
    case PR_GET_DUMPABLE:
    case PR_GET_KEEPCAPS:
    case PR_GET_SECCOMP:
    case PR_GET_SECUREBITS:
    case PR_GET_TIMERSLACK: return THEN(1);
    case PR_SET_DUMPABLE:
    case PR_SET_KEEPCAPS:
    case PR_SET_CHILD_SUBREAPER:
    case PR_SET_TIMERSLACK:
    case PR_CAPBSET_READ:
    case PR_CAPBSET_DROP: return THEN(1, SIZE);
    case PR_SET_NO_NEW_PRIVS:
    case PR_GET_NO_NEW_PRIVS:
    case PR_SET_THP_DISABLE:
    case PR_GET_THP_DISABLE: return THEN(1, SIZE, WORD, WORD, WORD);
    case PR_SET_VMA: return THEN(1, WORD, POINTER, SIZE, STRING);
    default: return;
  }
}

static void settle_clone(struct call_signature* signature, long flags) {
  struct argument_type* arguments = signature->arguments;
  const struct argument_type unused = UNUSED;
  if (!(flags & (CLONE_PARENT_SETTID | CLONE_PIDFD))) arguments[2] = unused;
  if (!(flags & CLONE_SETTLS)) arguments[CLONE_TLS_ARGUMENT] = unused;
  if (!(flags & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)))
    arguments[CLONE_CHILD_ARGUMENT] = unused;
}

// Leaves out the last argument unless `needed`.
static const struct call_signature* last_if(bool needed, const struct call_signature* listed,
                                            struct call_signature* room) {
  if (needed) return listed;
  *room = *listed;
  --room->count;
  return room;
}

static bool creates(long flags) { return flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY)); }

static bool is_device(long mode) { return S_ISCHR(mode) || S_ISBLK(mode); }

const struct call_signature* exact_signature(const struct rewritelab_call* call,
                                             struct call_signature* room) {
  const struct call_signature* listed = signature_of(call->number);
  const long* arguments = call->arguments;
  struct call_signature* signature = room;
  switch (listed->id) {
    case CALL_open: return last_if(creates(arguments[1]), listed, room);
    case CALL_openat: return last_if(creates(arguments[2]), listed, room);
    case CALL_mknod: return last_if(is_device(arguments[1]), listed, room);
    case CALL_mknodat: return last_if(is_device(arguments[2]), listed, room);
    case CALL_mremap: return last_if(arguments[3] & MREMAP_FIXED, listed, room);
    case CALL_fcntl: *room = *listed, settle_fcntl(room, (int)arguments[1]); break;
    case CALL_ioctl: *room = *listed, settle_ioctl(room, (unsigned)arguments[1]); break;
    case CALL_futex: *room = *listed, settle_futex(room, (int)arguments[1]); break;
    case CALL_prctl: *room = *listed, settle_prctl(room, (int)arguments[0]); break;
    case CALL_clone: *room = *listed, settle_clone(room, arguments[0]); break;
    case CALL_arch_prctl:
      *room = *listed;
      if (arguments[0] == ARCH_GET_FS || arguments[0] == ARCH_GET_GS)
        THEN(1, FIXED(OUT, ADDRESS, 8));
      break;
    default: return listed;
  }
  return room;
}
