// What programs may expect of the C allocator, alone and with threads, signals and children.
#include "check.h"
// The rest come after check.h, which chooses the features.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// The compiler would drop an object that nothing uses, and assume what is to be checked.
static void* kept(void* pointer) {
  __asm__ volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

static uint32_t next_random(uint32_t* state) {
  *state = (*state * 1664525) + 1013904223;
  return *state >> 8;
}

static int is_filled(const unsigned char* bytes, size_t size, int value) {
  for (size_t i = 0; i < size; i += 1 + (i / 16)) {
    if (bytes[i] != value) return 0;
  }
  return size == 0 || bytes[size - 1] == value;
}

// Each slot's object is filled with the slot's number, so any overlap or lost byte shows.
static void* churn(void* seed) {
  enum { SLOTS = 200, STEPS = 2500 };
  unsigned char* objects[SLOTS] = {0};
  size_t sizes[SLOTS] = {0};
  uint32_t state = (uintptr_t)seed;
  for (int step = 0; step < STEPS; step++) {
    const int slot = (int)(next_random(&state) % SLOTS);
    const size_t size = 1 + (next_random(&state) % (2U << (next_random(&state) % 16)));
    CHECK(is_filled(objects[slot], sizes[slot], slot));
    if (step % 3 == 0) {
      objects[slot] = kept(realloc(objects[slot], size));  // NOLINT
      CHECK(is_filled(objects[slot], size < sizes[slot] ? size : sizes[slot], slot));
    } else {
      free(objects[slot]);
      objects[slot] = kept(step % 3 == 1 ? malloc(size) : calloc(size, 1));
      CHECK(step % 3 == 1 || is_filled(objects[slot], size, 0));
    }
    CHECK(size < 16 || (uintptr_t)objects[slot] % 16 == 0);
    sizes[slot] = malloc_usable_size(objects[slot]);
    CHECK(sizes[slot] >= size);
    memset(objects[slot], slot, sizes[slot]);
  }
  for (int slot = 0; slot < SLOTS; slot++) free(objects[slot]);
  return NULL;
}

CASE(objects_keep_their_bytes) { churn((void*)1); }

CASE(threads) {
  pthread_t threads[3];
  for (uintptr_t i = 0; i < 3; i++) CHECK_EQ(pthread_create(&threads[i], NULL, churn, (void*)i), 0);
  for (int i = 0; i < 3; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

CASE(alignments) {
  for (size_t alignment = 8; alignment <= 1 << 22; alignment *= 2) {
    for (size_t size = 1; size < 40000; size = (size * 7) + 3) {
      void* objects[3] = {memalign(alignment, size), aligned_alloc(alignment, size)};
      CHECK_EQ(posix_memalign(&objects[2], alignment, size), 0);
      for (int i = 0; i < 3; i++) {
        CHECK_EQ((uintptr_t)kept(objects[i]) % alignment, 0);
        memset(objects[i], 1, size);
        free(objects[i]);
      }
    }
  }
  void* object = NULL;
  CHECK_EQ(posix_memalign(&object, 24, 8), EINVAL);
  object = kept(valloc(10));
  CHECK_EQ(mprotect(object, 10, PROT_READ | PROT_WRITE), 0);
  free(object);
}

static volatile size_t too_much = SIZE_MAX / 4, nothing = 0;

CASE(failures_set_errno_and_keep_the_object) {
  errno = 0;
  CHECK(kept(malloc(too_much)) == NULL && errno == ENOMEM);
  errno = 0;
  CHECK(kept(calloc(too_much, 8)) == NULL && errno == ENOMEM);
  char* text = strdup("kept");
  errno = 0;
  CHECK(kept(realloc(kept(text), too_much)) == NULL && errno == ENOMEM);
  CHECK_TEXT(text, "kept");
  errno = EINTR;
  free(text);
  CHECK_EQ(errno, EINTR);
}

CASE(empty_objects) {
  void *first = kept(malloc(nothing)), *second = kept(malloc(nothing));
  CHECK(first != NULL && first != second);
  free(first);
  second = kept(realloc(second, nothing));  // NOLINT
#ifdef __GLIBC__
  CHECK(second == NULL);
#else
  CHECK(second != NULL);
#endif
  free(second);
  free(kept(NULL));
}

static char *small, *large;

static void scribble(void) {
  CHECK_TEXT(small, "parent");
  CHECK_TEXT(large, "parent");
  memcpy(small, "child", sizeof "child");
  memcpy(large, "child", sizeof "child");
  churn((void*)7);
  CHECK_TEXT(small, "child");
  free(small);
}

static void scribble_after_a_child(void) {
  CHECK_EQ(ending_of(start_child(scribble)), 0);
  scribble();
}

CASE(a_child_has_its_own_heap) {
  small = kept(malloc(24));
  large = kept(malloc(100000));
  memcpy(small, "parent", sizeof "parent");
  memcpy(large, "parent", sizeof "parent");
  // The parent's writes must not reach the child either, however soon they come.
  const pid_t child = start_child(scribble_after_a_child);
  memcpy(small, "later", sizeof "later");
  CHECK_EQ(ending_of(child), 0);
  CHECK_TEXT(small, "later");
  CHECK_TEXT(large, "parent");

  const long raw = CHECK_OK(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  if (raw == 0) {
    *small = 'X';
    _exit(0);
  }
  CHECK_EQ(ending_of((pid_t)raw), 0);
  CHECK_TEXT(small, "later");
}

static void* allocate_until_told(void* is_told) {
  while (!__atomic_load_n((int*)is_told, __ATOMIC_RELAXED)) free(kept(malloc(48)));
  return NULL;
}

static void allocate_once(void) { free(kept(malloc(48))); }

CASE(forking_beside_a_busy_thread) {
  int is_told = 0;
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, allocate_until_told, &is_told), 0);
  for (int i = 0; i < 5; i++) CHECK_EQ(ending_of(start_child(allocate_once)), 0);
  __atomic_store_n(&is_told, 1, __ATOMIC_RELAXED);
  CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void become_a_daemon(void) {
  for (int descriptor = 3; descriptor < 1024; descriptor++) {
    if (descriptor % 2 == 0) CHECK_OK(dup2(2, descriptor));
    close(descriptor);
  }
  CHECK_EQ(open("/dev/null", O_RDONLY), 3);
  churn((void*)9);
}

CASE(closing_every_descriptor) { CHECK_EQ(ending_of(start_child(become_a_daemon)), 0); }

static void leave_quietly(int signal) { _exit(signal); }
static void touch_null(void) { *(volatile char*)kept(NULL) = 1; }

static void touch_null_with_a_handler(void) {
  signal(SIGSEGV, leave_quietly);
  touch_null();
}

static void touch_a_guard_page(void) {
  char* guard = kept(valloc(1 << 16));
  CHECK_OK(mprotect(guard, 1 << 16, PROT_NONE));
  signal(SIGSEGV, leave_quietly);
  *(volatile char*)guard = 1;
}

CASE(other_faults_reach_the_program) {
  CHECK_EQ(ending_of(start_child(touch_null)), -SIGSEGV);
  CHECK_EQ(ending_of(start_child(touch_null_with_a_handler)), SIGSEGV);
  CHECK_EQ(ending_of(start_child(touch_a_guard_page)), SIGSEGV);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
