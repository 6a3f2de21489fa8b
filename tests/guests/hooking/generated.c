// Under the plugin answering.c: code that is made or loaded at run time is hooked too.
#define SHAPES_ARE_ELSEWHERE
#include "check.h"
//
#include <dlfcn.h>
#include <pthread.h>

#include "asking.h"
#include "probe.h"
#include "shapes.h"

enum { ALL = READ_WRITE | PROT_EXEC, READ_EXECUTE = PROT_READ | PROT_EXEC };
static const uint8_t asking[] = ASKING_CODE, quiet[] = QUIET_CODE, storing[] = STORING_CODE;

static char* put(char* place, const uint8_t* code, size_t size) {
  memcpy(place, code, size);
  __builtin___clear_cache(place, place + size);
  return place;
}
#define PUT(place, code) put(place, code, sizeof(code))

static long run(char* code) { return ((long (*)(long))code)(41); }

CASE(written_and_then_made_executable) {
  char* page = map_pages(1, READ_WRITE);
  for (int round = 0; round < 3; ++round) {
    PUT(page, asking);
    PUT(page + 64, asking);
    CHECK_OK(mprotect(page, PAGE, READ_EXECUTE));
    CHECK_EQ(run(page), 42);
    CHECK_EQ(run(page + 64), 42);
    CHECK_EQ(signal_from(writing, page), SIGSEGV);
    CHECK_OK(mprotect(page, PAGE, READ_WRITE));
    CHECK_EQ(memcmp(page, asking, sizeof asking), 0);
    CHECK_EQ(signal_from(calling, page), SIGSEGV);
  }
}

CASE(writable_and_executable_at_once) {
  char* pages = map_pages(2, ALL);
  for (int at = 0; at < 2 * PAGE; at += 512) {
    CHECK_EQ(run(PUT(pages + at, quiet)), 41);
    CHECK_EQ(run(PUT(pages + at, asking)), 42);
    CHECK_EQ(run(pages), 42);
  }
}

CASE(across_the_edge_of_a_page) {
  for (int before = 0; before <= 12;
       before += sizeof asking % 4 == 0 && SITE_IN_CODE == 4 ? 4 : 1) {
    CHECK_EQ(run(PUT(map_pages(2, ALL) + PAGE - before, asking)), 42);
  }
}

CASE(code_that_writes_to_its_own_page) {
  char* page = PUT(map_pages(1, ALL), storing);
  long* word = (long*)(page + 1024);
  for (long i = 0; i < 3; ++i) {
    CHECK_EQ(((long (*)(long, long*))page)(i, word), i + 1);
    CHECK_EQ(*word, i);
  }
  CHECK_EQ(run(PUT(page + 2048, asking)), 42);
}

CASE(the_kernel_writes_the_code) {
  char* page = map_pages(1, ALL);
  int ends[2];
  CHECK_EQ(run(PUT(page, quiet)), 41);
  CHECK_OK(pipe(ends));
  CHECK_OK(write(ends[1], asking, sizeof asking));
  CHECK_EQ(read(ends[0], page, sizeof asking), sizeof asking);
  __builtin___clear_cache(page, page + sizeof asking);
  CHECK_EQ(run(page), 42);
  CHECK_OK(pipe((int*)(page + 128)));
}

CASE(mapped_from_a_file_and_moved) {
  const int file = memory_file(PAGE);
  CHECK_OK(write(file, asking, sizeof asking));
  char* page = (char*)CHECK_OK(mmap(NULL, PAGE, READ_EXECUTE, MAP_PRIVATE, file, 0));
  CHECK_EQ(run(page), 42);
  char* elsewhere = map_pages(1, PROT_NONE);
  CHECK_OK(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere));
  CHECK_EQ(run(elsewhere), 42);
}

static char* map_shared(int file, int protection) {
  return (char*)CHECK_OK(
      mmap(NULL, PAGE, protection, MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0));
}

CASE(written_through_a_second_mapping) {
  const int file = memory_file(PAGE);
  char *data = map_shared(file, READ_WRITE), *code = map_shared(file, READ_EXECUTE);
  for (int at = 0; at < 256; at += 64) {
    PUT(data + at, quiet);
    __builtin___clear_cache(code, code + PAGE);
    CHECK_EQ(run(code + at), 41);
    PUT(data + at, asking);
    __builtin___clear_cache(code, code + PAGE);
    CHECK_EQ(run(code + at), 42);
    CHECK_EQ(memcmp(data + at, asking, sizeof asking), 0);
  }
  CHECK_OK(pwrite(file, asking, sizeof asking, 1024));
  CHECK_EQ(run(code + 1024), 42);
  CHECK_EQ(signal_from(writing, code), SIGSEGV);
  CHECK_EQ(signal_from(calling, data), SIGSEGV);
}

static char* common;
static void add_code(void) { CHECK_EQ(run(PUT(common + 64, asking)), 42); }

CASE(shared_with_a_child) {
  common = map_shared(-1, ALL);
  CHECK_EQ(run(PUT(common, asking)), 42);
  CHECK_EQ(ending_of(start_child(add_code)), 0);
  CHECK_EQ(run(common + 64), 42);
  // It is not hooked while it writes to itself, but it does its work.
  ((long (*)(long, char*))PUT(common + 128, storing))(7, common + 1024);
  CHECK_EQ(common[1024], 7);
}

static void* keep_running(void* code) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (int i = 0; i < 2000; ++i) CHECK_EQ(run(code), 42);
  return NULL;
}

CASE(threads_run_a_page_that_is_being_added_to) {
  char* page = PUT(map_pages(1, ALL), asking);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) CHECK_EQ(pthread_create(&threads[i], NULL, keep_running, page), 0);
  for (int at = 64; at < PAGE; at += 64) CHECK_EQ(run(PUT(page + at, asking)), 42);
  for (int i = 0; i < 2; ++i) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

CASE(a_library_that_is_opened_again_and_again) {
  for (int round = 0; round < 20; ++round) {
    void* library = dlopen("./library.so", RTLD_NOW);
    CHECK(library != NULL);
#define ASK_BY(shape) CHECK_EQ(run(dlsym(library, #shape)), 42);
    EACH_SHAPE(ASK_BY)
    CHECK_EQ(dlclose(library), 0);
    map_pages(3, PROT_NONE);
  }
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
