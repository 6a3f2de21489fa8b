// Decides who makes a call: each variant for itself, or the leader for all.
//
// A call that each makes is not compared, so it must have no effect outside its process, whoever
// seems to make it: hijacked code can jump to the loader's instructions or to a defense's.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <linux/capability.h>
#include <linux/prctl.h>
#include <sched.h>
#include <sys/epoll.h>

static const struct argument_type unused = {.type = TYPE_UNUSED};

static struct argument_type record(int access, int size) {
  return (struct argument_type){TYPE_RECORD, access, EXTENT_FIXED, 0, size};
}

// Commands whose structures are known to hold no pointer.
static struct argument_type ioctl_argument(unsigned command, struct argument_type listed) {
  enum { TERMINAL = 44, INTERFACE = 40, BOTH = ACCESS_READS | ACCESS_WRITES };
  switch (command) {
    case 0x802c542a: return record(ACCESS_WRITES, TERMINAL);                // TCGETS2
    case 0x402c542b ... 0x402c542d: return record(ACCESS_READS, TERMINAL);  // TCSETS2 and its kin
    case 0x80086601:                                                        // FS_IOC_GETFLAGS
    case 0x1268: return record(ACCESS_WRITES, 4);                           // BLKSSZGET
    case 0x80081272: return record(ACCESS_WRITES, 8);                       // BLKGETSIZE64
    case 0x80306d02: return record(ACCESS_WRITES, 48);                      // MTIOCGET
    case 0x40086d01: return record(BOTH, 8);                                // MTIOCTOP
    case 0x8910:                                                            // SIOCGIFNAME
    case 0x8913:                                                            // SIOCGIFFLAGS
    case 0x8933: return record(BOTH, INTERFACE);                            // SIOCGIFINDEX
    default: return listed;
  }
}

static int capabilities_size(uintptr_t header) {
  uint32_t version = 0;
  fetch(&version, header, sizeof version);
  return (int)sizeof(struct __user_cap_data_struct) *
         (version == _LINUX_CAPABILITY_VERSION_1 ? 1 : 2);
}

const struct call_signature* refined_signature(const struct rewritelab_call* call,
                                               struct call_signature* room) {
  const struct call_signature* signature = exact_signature(call, room);
  const long* arguments = call->arguments;
  struct argument_type type = unused;
  int index = 2;
  switch (signature->id) {
    case CALL_futex: break;  // the value may be part of an address
    case CALL_ioctl: type = ioctl_argument(arguments[1], signature->arguments[2]); break;
    case CALL_capget:
    case CALL_capset:
      index = 1;
      type = record(signature->id == CALL_capget ? ACCESS_WRITES : ACCESS_READS,
                    capabilities_size(arguments[0]));
      break;
    case CALL_epoll_ctl:
      if ((int)arguments[1] != EPOLL_CTL_DEL) return signature;
      index = 3;
      break;
    default: return signature;
  }
  if (signature != room) *room = *signature;
  room->arguments[index] = type;
  return room;
}

static bool is_opaque(struct call call) {
  for (int i = 0; i < call.signature->count; ++i) {
    if (call.signature->arguments[i].extent == EXTENT_OPAQUE && call.raw->arguments[i] != 0)
      return true;
  }
  return false;
}

static bool is_a_defenses_own(int id) {
  return id == CALL_getrandom || id == CALL_getpid || id == CALL_gettid ||
         id == CALL_rt_sigprocmask || id == CALL_tgkill;
}

static bool loads_a_library(struct call call) {
  const long* arguments = call.raw->arguments;
  const int changing = O_ACCMODE | O_CREAT | O_TRUNC;
  switch (call.signature->id) {
    case CALL_open: return !(arguments[1] & changing);
    case CALL_openat: return !(arguments[2] & changing);
    case CALL_mmap: return (arguments[3] & MAP_TYPE) == MAP_PRIVATE;
    case CALL_read:
    case CALL_pread64:
    case CALL_lseek:
    case CALL_close:
    case CALL_stat:
    case CALL_fstat:
    case CALL_newfstatat:
    case CALL_statx:
    case CALL_access:
    case CALL_faccessat:
    case CALL_readlink:
    case CALL_readlinkat:
    case CALL_getcwd: return true;
    default: return false;
  }
}

// The others make the kernel change the word, or look at the thread ID in it.
static bool is_plain_futex(long command) {
  enum { WAIT, WAKE, REQUEUE = 3, CMP_REQUEUE, WAIT_BITSET = 9, WAKE_BITSET, MASK = 0x7f };
  command &= MASK;
  return command == WAIT || command == WAKE || command == REQUEUE || command == CMP_REQUEUE ||
         command == WAIT_BITSET || command == WAKE_BITSET;
}

enum handling handling_of(struct call call) {
  const long* arguments = call.raw->arguments;
  const unsigned origin = call.raw->flags;
  const int id = call.signature->id;
  if (origin & REWRITELAB_FROM_DEFENSE && is_a_defenses_own(id)) {
    return id != CALL_tgkill || (int)arguments[0] == OWN(getpid) ? IN_EACH : IN_LEADER;
  }
  if (origin & REWRITELAB_FROM_LOADER && self->run->loaders_differ && loads_a_library(call))
    return IN_EACH;
  switch (id) {
    case CALL_mmap: return arguments[3] & MAP_ANONYMOUS ? IN_EACH : IN_LEADER;
    case CALL_futex: return is_plain_futex(arguments[1]) ? IN_LEADER : DECLINED;
    case CALL_prctl:
      if ((int)arguments[0] == PR_SET_SECCOMP) return UNSUPPORTED;
      // Those that the table does not know are about the processor and the address space.
      return (int)arguments[0] == PR_SET_VMA || call.signature->arguments[1].extent == EXTENT_OPAQUE
                 ? IN_EACH
                 : IN_LEADER;
    case CALL_unshare: return arguments[0] & (CLONE_NEWPID | CLONE_FILES) ? UNSUPPORTED : IN_LEADER;
    case CALL_set_tid_address: return IN_LEADER;

    case CALL_arch_prctl:
    case CALL_get_mempolicy:
    case CALL_get_robust_list:
    case CALL_get_thread_area:
    case CALL_membarrier:
    case CALL_mlockall:
    case CALL_munlockall:
    case CALL_pkey_alloc:
    case CALL_pkey_free:
    case CALL_rt_sigaction:
    case CALL_rt_sigreturn:
    case CALL_set_mempolicy:
    case CALL_set_thread_area:
    case CALL_sigaltstack: return IN_EACH;

    // Programs know that kernels may lack these, and do without.
    case CALL_UNKNOWN:
    case CALL_clone3:
    case CALL_futex_requeue:
    case CALL_futex_wait:
    case CALL_futex_waitv:
    case CALL_futex_wake:
    case CALL_getxattrat:
    case CALL_io_setup:
    case CALL_io_uring_setup:
    case CALL_listmount:
    case CALL_name_to_handle_at:
    case CALL_rseq:
    case CALL_setxattrat:
    case CALL_statmount:
    case CALL_userfaultfd:
    case CALL_vmsplice: return DECLINED;

    case CALL_kexec_load:
    case CALL_mq_notify:
    case CALL_ptrace:
    case CALL_setns:
    case CALL_shmat: return UNSUPPORTED;
    default: break;
  }
  // A call that begins with a bare address is about the caller's own memory.
  const struct argument_type* first = call.signature->arguments;
  if (call.signature->count != 0 && first->type == TYPE_ADDRESS && first->extent == EXTENT_VALUE)
    return IN_EACH;
  return is_opaque(call) ? UNSUPPORTED : IN_LEADER;
}
