// What a program finds when it starts. It is built in every way that programs are linked.
#include "check.h"
//
#include <link.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

extern const ElfW(Ehdr) __ehdr_start;
extern const char _start[];

static char** arguments;
static int argument_count;
static volatile char zeroed[100000];
static volatile int initialized = 7;
static volatile int* volatile relocated = &initialized;
static __thread volatile int thread_initialized = 9;
static __thread volatile char thread_zeroed[300] __attribute__((aligned(64)));

CASE(stack_layout) {
  CHECK_EQ(arguments[argument_count], NULL);
  CHECK_EQ(environ, arguments + argument_count + 1);
  CHECK_EQ(((long*)arguments)[-1], argument_count);
  CHECK_EQ((uintptr_t)(arguments - 1) % 16, 0);
  CHECK_TEXT(getenv("TZ"), "UTC");
}

CASE(auxiliary_vector) {
  static const char zeros[16];
  CHECK_EQ(getauxval(AT_PAGESZ), 4096);
  CHECK_EQ(getauxval(AT_CLKTCK), 100);
  CHECK_EQ(getauxval(AT_PHDR), (const char*)&__ehdr_start + __ehdr_start.e_phoff);
  CHECK_EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
  CHECK_EQ(getauxval(AT_ENTRY), _start);
  CHECK_EQ(getauxval(AT_UID), getuid());
  CHECK_EQ(getauxval(AT_EGID), getegid());
  CHECK_EQ(getauxval(AT_SECURE), 0);
  CHECK(memcmp((void*)getauxval(AT_RANDOM), zeros, 16) != 0);
  CHECK(strstr((char*)getauxval(AT_EXECFN), "loading"));
}

CASE(data_is_in_place) {
  for (size_t i = 0; i < sizeof zeroed; i++) CHECK_EQ(zeroed[i], 0);
  CHECK_EQ(*relocated, 7);
  CHECK_EQ(thread_initialized, 9);
  CHECK_EQ(thread_zeroed[299], 0);
  CHECK_EQ((uintptr_t)thread_zeroed % 64, 0);
}

CASE(segments_keep_their_alignment) {
  const ElfW(Phdr)* segment = (const void*)getauxval(AT_PHDR);
  while (segment->p_type != PT_LOAD) segment++;
  CHECK_EQ((uintptr_t)&__ehdr_start % segment->p_align, 0);
}

// Debian 12's gcc has no IFUNC for riscv64, and musl has none at all.
#if defined(__GLIBC__) && !defined(__riscv)
static int chosen(void) { return 11; }
__attribute__((used)) static int (*choose(void))(void) { return chosen; }
int indirect(void) __attribute__((ifunc("choose")));

CASE(indirect_function) { CHECK_EQ(indirect(), 11); }
#endif

CASE(identity) {
  struct utsname name;
  CHECK_OK(uname(&name));
  CHECK_TEXT(name.sysname, "Linux");
  CHECK(strtol(name.release, NULL, 10) >= 4);
  CHECK_EQ(syscall(SYS_gettid), getpid());
  CHECK(sysconf(_SC_NPROCESSORS_ONLN) >= 1);
  CHECK(sysconf(_SC_PHYS_PAGES) > 0);
}

CASE(own_path) {
  char path[4096] = "";
  CHECK_OK(readlink("/proc/self/exe", path, sizeof path - 1));
  CHECK_TEXT(strrchr(path, '/'), "/loading");
}

CASE(random_bytes) {
  uint64_t first = 0, second = 0;
  CHECK_EQ(getrandom(&first, 8, 0), 8);
  CHECK_EQ(getrandom(&second, 8, GRND_NONBLOCK), 8);
  CHECK(first != second);
}

CASE(unknown_calls_give_enosys) {
  CHECK_FAILS(syscall(1000), ENOSYS);
  CHECK_FAILS(syscall(99999), ENOSYS);
  CHECK_FAILS(syscall(-1), ENOSYS);
}

// A new C library tries this at start, and takes anything but a refusal as a promise.
CASE(restartable_sequences_are_checked_or_absent) {
  CHECK_EQ(syscall(SYS_rseq, 1, 1, 0, 0), -1);
  CHECK(errno == EINVAL || errno == ENOSYS);
}

CASE(bad_pointers_give_efault) {
  CHECK_FAILS(syscall(SYS_uname, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_uname, &__ehdr_start), EFAULT);
  CHECK_FAILS(syscall(SYS_openat, -100, 8, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_getrandom, -4096L, 8, 0), EFAULT);
}

int main(int argc, char** argv) {
  arguments = argv;
  argument_count = argc;
  return run_cases(argc, argv);
}
