// Checks the hook's services, and overwrites every writable copy of a word that the hook relies on.
#include "check.h"
// check.h comes first.
#include <dlfcn.h>
#include <signal.h>
#include <sys/syscall.h>

#include "sealing.h"

// Gives the registers that it had at its system call, in the order of `frame_of`.
long ask(struct answer* answer, uintptr_t registers[4]);
#if defined(__x86_64__)
__asm__(
    ".text; .type ask, @function; ask: .cfi_startproc; mov %rbp, 16(%rsi); movq $0, 24(%rsi);"
    "lea 1f(%rip), %rax; mov %rax, (%rsi); mov %rsp, 8(%rsi); mov $9999, %eax; syscall; 1: ret;"
    ".cfi_endproc; .size ask, . - ask");
#elif defined(__aarch64__)
__asm__(
    ".text; .type ask, @function; ask: .cfi_startproc; adr x2, 1f; mov x3, sp; stp x2, x3, [x1];"
    "stp x29, x30, [x1, 16]; mov x8, 9999; svc 0; 1: ret; .cfi_endproc; .size ask, . - ask");
#else
__asm__(
    ".text; .type ask, @function; ask: .cfi_startproc; lla a2, 1f; sd a2, 0(a1); sd sp, 8(a1);"
    "sd s0, 16(a1); sd ra, 24(a1); li a7, 9999; ecall; 1: ret; .cfi_endproc; .size ask, . - ask");
#endif

static struct answer asked(void) {
  struct answer answer;
  uintptr_t registers[4];
  CHECK_EQ(ask(&answer, registers), 0);
  for (int i = 0; i < 4; ++i) CHECK_EQ(answer.frame[i], registers[i]);
  return answer;
}

static uintptr_t way_back;
static void note_way_back(int signal) {
  (void)signal;
  way_back = (uintptr_t)__builtin_return_address(0);  // NOLINT(bugprone-signal-handler)
}

CASE(services) {
  extern const char __ehdr_start[];  // NOLINT(bugprone-reserved-identifier)
  const struct answer answer = asked();
  CHECK_TEXT(answer.attachment, "attached");
  CHECK_EQ((uintptr_t)answer.attachment % 8, 0);
  CHECK_EQ(answer.bias, __ehdr_start);
  CHECK(signal(SIGUSR1, note_way_back) != SIG_ERR && raise(SIGUSR1) == 0);
  const uintptr_t size = answer.own_end - answer.own_begin;
  CHECK(way_back - answer.own_begin < size);
  CHECK(~answer.inverted[ITS_HANDLER] - answer.own_begin < size);
  CHECK((uintptr_t)ask - answer.own_begin >= size);
}

static void overwrite(int secret) {
  static char maps[1 << 16];
  const volatile uintptr_t inverted = asked().inverted[secret];
  FILE* file = fopen("/proc/self/maps", "r");
  CHECK(file != NULL && fread(maps, 1, sizeof maps - 1, file) < sizeof maps - 1);
  for (char* line = strtok(maps, "\n"); line != NULL; line = strtok(NULL, "\n")) {
    uintptr_t* word = (uintptr_t*)strtoul(line, &line, 16);
    const uintptr_t* end = (uintptr_t*)strtoul(line + 1, &line, 16);
    if (line[2] != 'w' || end - word > 1 << 20) continue;
    for (; word < end; ++word) {
      if ((*word ^ inverted) == UINTPTR_MAX) *word = 8;
    }
  }
  CHECK_EQ(asked().inverted[secret], inverted);
}

CASE(handler) { overwrite(ITS_HANDLER); }
CASE(service) { overwrite(A_SERVICE); }
CASE(site) { overwrite(THE_SITE); }

// The records are opened for a library's sites, and closed again.
CASE(site_after_loading) {
  void* library = dlopen("./library.so", RTLD_NOW);
  CHECK(library != NULL);
  overwrite(THE_SITE);
  CHECK_EQ(dlclose(library), 0);
  overwrite(THE_SITE);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
