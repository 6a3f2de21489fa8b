// Signals, their sets, their actions and what comes with them.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <signal.h>
#include <sys/wait.h>

#include "guest.h"
#include "rewriters/syscall_hook/plugins/format/format.h"

enum { FIRST_REAL_TIME = 32, LAST_SIGNAL = 64, RESTORER_FLAG = 0x4000000 };

static void put_short_name(struct line* line, int signal) {
  static const char names[][7] = {
      "",     "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS",  "RTMIN"};
  if (signal <= FIRST_REAL_TIME) return put(line, names[signal]);
  PRINT(line, "RT_%d", signal - FIRST_REAL_TIME);
}

void put_signal(struct line* line, int signal) {
  if (signal < 1 || signal > LAST_SIGNAL) return put_signed(line, signal);
  put(line, "SIG");
  put_short_name(line, signal);
}

void put_signal_set(struct line* line, uint64_t set) {
  int members = 0;
  for (uint64_t rest = set; rest != 0; rest &= rest - 1) ++members;
  if (members >= LAST_SIGNAL * 2 / 3) {
    put_character(line, '~');
    set = ~set;
  }
  put_character(line, '[');
  for (int signal = 1; set != 0; ++signal, set >>= 1) {
    if (!(set & 1)) continue;
    put_short_name(line, signal);
    if (set != 1) put_character(line, ' ');
  }
  put_character(line, ']');
}

void put_signal_action(struct line* line, const void* action) {
  static const char* const special[] = {"SIG_ERR", "SIG_DFL", "SIG_IGN"};
  const struct signal_action* fields = action;
  put(line, "{sa_handler=");
  if (fields->handler + 1 < 3) {
    put(line, special[fields->handler + 1]);
  } else {
    put_address(line, fields->handler);
  }
  put(line, ", sa_mask=");
  put_signal_set(line, fields->mask);
  PRINT(line, ", sa_flags=%v", TYPE_ACTION_FLAGS, fields->flags);
  // Where an ISA has a restorer, it is the third of four words.
  if (sizeof *fields == 4 * sizeof(long) && (fields->flags & RESTORER_FLAG)) {
    PRINT(line, ", sa_restorer=%p", ((const long*)action)[2]);
  }
  put_character(line, '}');
}

void put_restored_mask(struct line* line, uintptr_t context) {
  uint64_t mask = 0;
  put(line, "{mask=");
  if (fetch(line, &mask, context + offsetof(struct signal_context, mask), sizeof mask)) {
    put_signal_set(line, mask);
  }
  put_character(line, '}');
}

// Puts the word with this index, of those that spaces separate.
static bool put_word(struct line* line, const char* prefix, const char* words, int index) {
  for (; index > 0 && *words != 0; ++words) index -= *words == ' ';
  if (index != 0) return false;
  put(line, prefix);
  while (*words != 0 && *words != ' ') put_character(line, *words++);
  return true;
}

static bool put_code(struct line* line, int signal, int code) {
  if (code == SI_KERNEL) return put_word(line, "SI_", "KERNEL", 0);
  if (code <= 0)
    return code > -8 &&
           put_word(line, "SI_", "USER QUEUE TIMER MESGQ ASYNCIO SIGIO TKILL DETHREAD", -code);
  --code;
  switch (signal) {
    case SIGILL:
      return put_word(line, "ILL_", "ILLOPC ILLOPN ILLADR ILLTRP PRVOPC PRVREG COPROC BADSTK",
                      code);
    case SIGFPE:
      return put_word(line, "FPE_", "INTDIV INTOVF FLTDIV FLTOVF FLTUND FLTRES FLTINV FLTSUB",
                      code);
    case SIGSEGV: return put_word(line, "SEGV_", "MAPERR ACCERR BNDERR PKUERR", code);
    case SIGBUS: return put_word(line, "BUS_", "ADRALN ADRERR OBJERR MCEERR_AR MCEERR_AO", code);
    case SIGTRAP: return put_word(line, "TRAP_", "BRKPT TRACE BRANCH HWBKPT", code);
    case SIGCHLD:
      return put_word(line, "CLD_", "EXITED KILLED DUMPED TRAPPED STOPPED CONTINUED", code);
    case SIGIO: return put_word(line, "POLL_", "IN OUT MSG ERR PRI HUP", code);
    case SIGSYS: return put_word(line, "SYS_", "SECCOMP USER_DISPATCH", code);
    default: return false;
  }
}

static void put_ticks(struct line* line, const char* name, long ticks) {
  PRINT(line, ", %s=%u", (long)name, ticks);
  if (ticks != 0) PRINT(line, " /* %u.%u%u s */", ticks / 100, ticks / 10 % 10, ticks % 10);
}

void put_signal_information(struct line* line, const void* information) {
  const siginfo_t* fields = information;
  const int signal = fields->si_signo;
  const int code = fields->si_code;
  if (signal == 0) return put(line, "{}");
  PRINT(line, "{si_signo=%v, si_code=", TYPE_SIGNAL, signal);
  if (!put_code(line, signal, code)) put_hex(line, (uint32_t)code);
  if (error_name(fields->si_errno))
    PRINT(line, ", si_errno=%s", (long)error_name(fields->si_errno));
  if (code == SI_TIMER) {
    PRINT(line, ", si_timerid=%x, si_overrun=%d", ((const int*)information)[4], fields->si_overrun);
  } else if (code <= 0 || signal == SIGCHLD) {
    PRINT(line, ", si_pid=%d, si_uid=%u", fields->si_pid, fields->si_uid);
  }
  if (code <= 0) {
    if (code == SI_TIMER || (code != SI_USER && code != SI_TKILL && fields->si_ptr != NULL)) {
      PRINT(line, ", si_int=%d, si_ptr=%p", fields->si_int, (long)fields->si_ptr);
    }
  } else if (signal == SIGCHLD) {
    PRINT(line, ", si_status=%v", code == CLD_EXITED ? TYPE_SIGNED : TYPE_SIGNAL,
          fields->si_status);
    put_ticks(line, "si_utime", fields->si_utime);
    put_ticks(line, "si_stime", fields->si_stime);
  } else if (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
             signal == SIGTRAP) {
    PRINT(line, ", si_addr=%p", (long)fields->si_addr);
  } else if (signal == SIGIO && code != SI_KERNEL) {
    PRINT(line, ", si_band=%d, si_fd=%d", fields->si_band, fields->si_fd);
  }
  put_character(line, '}');
}

void put_wait_status(struct line* line, int status) {
  if (WIFCONTINUED(status)) return put(line, "[{WIFCONTINUED(s)}]");
  if (WIFEXITED(status))
    return PRINT(line, "[{WIFEXITED(s) && WEXITSTATUS(s) == %d}]", WEXITSTATUS(status));
  if ((status & 0xff) == 0x7f)
    return PRINT(line, "[{WIFSTOPPED(s) && WSTOPSIG(s) == %v}]", TYPE_SIGNAL, WSTOPSIG(status));
  PRINT(line, "[{WIFSIGNALED(s) && WTERMSIG(s) == %v%s}]", TYPE_SIGNAL, WTERMSIG(status),
        (long)(WCOREDUMP(status) ? " && WCOREDUMP(s)" : ""));
}
