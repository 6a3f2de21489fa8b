// Code that is made or changed at run time. No way of changing it may leave an old translation.
#include "check.h"
//
#include "machine.h"
#include "probe.h"

enum { RUNNABLE = PROT_READ | PROT_EXEC, EVERYTHING = READ_WRITE | PROT_EXEC };

static int call(char* code) {
  __builtin___clear_cache(code, code + 8);
  return ((int (*)(void))code)();
}

CASE(rewritten_in_place) {
  char* page = map_pages(1, EVERYTHING);
  for (int value = 0; value < 200; value++) {
    write_function(page, value);
    CHECK_EQ(call(page), value);
  }
}

CASE(rewritten_between_protections) {
  char* page = map_pages(1, PROT_NONE);
  for (int value = 0; value < 20; value++) {
    CHECK_OK(mprotect(page, PAGE, READ_WRITE));
    write_function(page, value);
    CHECK_OK(mprotect(page, PAGE, RUNNABLE));
    CHECK_EQ(call(page), value);
  }
  CHECK_OK(mprotect(page, PAGE, PROT_READ));
  CHECK_EQ(signal_from(calling, page), SIGSEGV);
}

CASE(a_reused_address) {
  char* page = map_pages(1, PROT_NONE);
  for (int value = 0; value < 20; value++) {
    CHECK_EQ(mmap(page, PAGE, EVERYTHING, ANONYMOUS | MAP_FIXED, -1, 0), page);
    write_function(page, value);
    CHECK_EQ(call(page), value);
    if (value % 2) CHECK_OK(munmap(page, PAGE));
  }
  CHECK_EQ(signal_from(calling, page), SIGSEGV);
}

CASE(another_file_at_the_same_address) {
  char* page = map_pages(1, PROT_NONE);
  for (int value = 0; value < 20; value++) {
    char code[8];
    const int file = memory_file(PAGE);
    CHECK_OK(write(file, code, write_function(code, value)));
    CHECK_EQ(mmap(page, PAGE, RUNNABLE, MAP_SHARED | MAP_FIXED, file, 0), page);
    CHECK_OK(close(file));
    CHECK_EQ(call(page), value);
  }
}

CASE(across_a_page_edge) {
  char* code = map_pages(2, EVERYTHING) + PAGE - 4;
  for (int value = 0; value < 20; value++) {
    write_function(code, value);
    CHECK_EQ(call(code), value);
  }
}

CASE(written_by_a_system_call) {
  char* page = map_pages(1, EVERYTHING);
  const int file = memory_file(0);
  for (int value = 0; value < 20; value++) {
    char code[8];
    const size_t size = write_function(code, value);
    CHECK_EQ(pwrite(file, code, size, 0), size);
    CHECK_EQ(pread(file, page, size, 0), size);
    CHECK_EQ(call(page), value);
  }
  CHECK_OK(close(file));
}

CASE(written_through_another_mapping) {
  const int file = memory_file(PAGE);
  char* writable = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0);
  char* runnable = mmap(NULL, PAGE, RUNNABLE, MAP_SHARED, file, 0);
  for (int value = 0; value < 20; value++) {
    char code[8];
    const size_t size = write_function(value % 2 ? writable : code, value);
    if (value % 2 == 0) CHECK_EQ(pwrite(file, code, size, 0), size);
    CHECK_EQ(call(runnable), value);
  }
  CHECK_OK(close(file));
}

static char* inherited;

static void change_inherited(void) {
  CHECK_EQ(call(inherited), 1);
  write_function(inherited, 2);
  CHECK_EQ(call(inherited), 2);
}

CASE(changed_in_a_child_only) {
  inherited = map_pages(1, EVERYTHING);
  write_function(inherited, 1);
  CHECK_EQ(call(inherited), 1);
  CHECK_EQ(ending_of(start_child(change_inherited)), 0);
  CHECK_EQ(call(inherited), 1);
}

CASE(execute_only) {
  char* page = map_pages(1, READ_WRITE);
  const size_t size = write_function(page, 5);
  __builtin___clear_cache(page, page + size);
  CHECK_EQ(page[size], 0);
  CHECK_OK(mprotect(page, PAGE, PROT_EXEC));
  CHECK_EQ(((int (*)(void))page)(), 5);
  CHECK_EQ(signal_from(reading, page + 3), SIGSEGV);
  CHECK_EQ(last_fault.si_addr, page + 3);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
