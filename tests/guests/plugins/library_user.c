// A plugin that leans on its C library, and spoils all the vector state that it can, in every
// callback. It stops the program if it finds its own state wrong.
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <rewritelab_plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "functions.h"
#include "questions.h"
#include "vectors.h"

#define TEXT(line) #line
#define REQUIRE_AT(condition, line) \
  ((condition) ? (void)0 : rewritelab_stop("line " TEXT(line) ": " #condition))
#define REQUIRE(condition) REQUIRE_AT(condition, __LINE__)

static _Atomic long children, signals, unhooked, threads_ended, forks_handled;
static _Thread_local long own_count = 100, own_id;
static pthread_key_t key;
static FILE* nowhere;

static void use_the_library(void) {
  REQUIRE(fegetround() == FE_TONEAREST);
  const long id = syscall(SYS_gettid);
  REQUIRE(own_id == 0 || own_id == id);
  own_id = id;
  pthread_setspecific(key, &key);
  char* text = malloc(40);
  volatile long double third = 1;
  snprintf(text, 40, "%.3Lf", third / 3);
  REQUIRE(strcmp(text, "0.333") == 0);
  free(text);
  spoil_vectors();
}

static long use_the_heap(void) {
  enum { BLOCKS = 64 };
  unsigned char* blocks[BLOCKS] = {0};
  size_t sizes[BLOCKS] = {0};
  unsigned seed = 1;
  void* const end = sbrk(0);
  for (int round = 0; round < 600; ++round) {
    const int i = rand_r(&seed) % BLOCKS;
    const size_t size = 1 + ((size_t)rand_r(&seed) % ((size_t)2 << rand_r(&seed) % 18));
    if (round % 3 == 0) {
      unsigned char* moved = realloc(blocks[i], size);
      REQUIRE(moved != NULL);
      blocks[i] = moved;
    }
    const size_t kept = round % 3 == 0 && size < sizes[i] ? size : sizes[i];
    REQUIRE(kept == 0 || (blocks[i][0] == i + 1 && blocks[i][kept - 1] == i + 1));
    if (round % 3 != 0) {
      free(blocks[i]);
      const size_t alignment = (size_t)16 << round % 10;
      blocks[i] = round % 3 == 1 ? calloc(size, 1) : aligned_alloc(alignment, size);
      REQUIRE(round % 3 == 1 ? !blocks[i][size - 1] : (uintptr_t)blocks[i] % alignment == 0);
    }
    memset(blocks[i], i + 1, sizes[i] = size);
  }
  for (int i = 0; i < BLOCKS; ++i) free(blocks[i]);
  void* volatile too_much = calloc(SIZE_MAX / 2, 3);
  return too_much == NULL && sbrk(0) == end;
}

static void* count_apart(void* unused) { return (void*)++own_count; }

static long answer(long question, long argument) {
  pthread_t thread;
  void* result = NULL;
  switch (question) {
    case CHILDREN_SEEN: return children;
    case SIGNALS_SEEN: return signals;
    case UNHOOKED_SEEN: return unhooked;
    case OWN_COUNT: return ++own_count;
    case OWN_ADDRESS: return (long)&own_count;
    case THREADS_ENDED: return threads_ended;
    case FORKS_HANDLED: return forks_handled;
    case WRITE_LINE: return printf("line %ld of the plugin\n", argument);
    case WRITE_NOWHERE:
      for (int i = 0; i < 50; ++i) {
        char* volatile text = strdup("text");
        fprintf(nowhere, "%s %100d %ld", text, i, random());
        free(text);
      }
      return 0;
    case KEEP_A_LOCK_BUSY:
      for (int i = 0; i < 500; ++i) {
        if (argument == 0) fprintf(nowhere, "%100d", i);
        char* volatile block = argument == 1 ? malloc(1) : NULL;
        free(block);
        if (argument == 2) random();
      }
      return 0;
    case USE_THE_HEAP: return use_the_heap();
    case USE_A_THREAD:
      REQUIRE(pthread_create(&thread, NULL, count_apart, NULL) == 0);
      REQUIRE(pthread_join(thread, &result) == 0);
      return (long)result;
    default: rewritelab_stop("as asked");
  }
}

long rewritelab_on_call(struct rewritelab_call* call) {
  use_the_library();
  if (call->number == ASK) return answer(call->arguments[0], call->arguments[1]);
  volatile double seed = 1.5;
  const double kept = seed * 3;  // in a register that calls preserve, where the ISA has such
  const int error = errno = (int)(own_id % 1000) + 1;
  const long result = rewritelab_perform(call);
  REQUIRE(errno == error && kept == 4.5);
  use_the_library();
  return result;
}

void rewritelab_on_child(const struct rewritelab_call* clone) {
  use_the_library();
  ++children;
}

void rewritelab_on_signal(int signal, const void* information) {
  use_the_library();
  signals += ((const siginfo_t*)information)->si_signo == signal;
}

uint64_t rewritelab_on_counter(uint64_t real) {
  use_the_library();
  return real | 0xff;
}

void rewritelab_on_unhooked(const char* report) {
  use_the_library();
  ++unhooked;
}

static many_function* real_many;
static large_function* real_large;
static wide_function* real_wide;
static calling_function* real_calling;

static double many(MANY_PARAMETERS) {
  use_the_library();
  j += 1;
  t += 1;
  const double result = real_many(MANY_ARGUMENTS);
  use_the_library();
  return result + 0.5;
}

static struct large large(struct large given) {
  use_the_library();
  given.words[8] += 1000;
  return real_large(given);
}

static long double wide(long double given) {
  use_the_library();
  return real_wide(given + 1) + 0.25L;
}

static long calling(long (*callback)(void)) {
  for (int i = 0; i < 5; ++i) use_the_library();
  const long result = real_calling(callback);
  use_the_library();
  return result + 1;
}

static void count_end(void* unused) { ++threads_ended; }
static void count_fork(void) {
  own_id = 0;
  ++forks_handled;
}
static void say_farewell(void) { puts("atexit"); }

__attribute__((constructor)) static void construct(void) { nowhere = fopen("/dev/null", "we"); }
__attribute__((destructor)) static void destruct(void) {
  if (rewritelab_option("farewell") != NULL) puts("destructor");
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  struct timespec now;
  REQUIRE(nowhere != NULL && clock_gettime(CLOCK_REALTIME, &now) == 0);
  REQUIRE(signal(SIGSEGV, SIG_IGN) == SIG_ERR);
  pthread_key_create(&key, count_end);
  pthread_atfork(NULL, NULL, count_fork);
  if (rewritelab_option("farewell") != NULL) atexit(say_farewell);
  rewritelab_hook_function("", "many_arguments", (void*)many, (void**)&real_many);
  rewritelab_hook_function("", "large_argument", (void*)large, (void**)&real_large);
  rewritelab_hook_function("", "wide_argument", (void*)wide, (void**)&real_wide);
  rewritelab_hook_function("", "calling_back", (void*)calling, (void**)&real_calling);
  use_the_library();
}
