// Mappings: making, splitting, moving, sharing and dropping them.
#include "check.h"
//
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "probe.h"

CASE(program_break) {
  char* start = (char*)syscall(SYS_brk, 0);
  char* end = start + 3 * PAGE;
  CHECK_EQ(syscall(SYS_brk, end), end);
  end[-1] = 1;
  CHECK_EQ(syscall(SYS_brk, start), start);
  CHECK_EQ(syscall(SYS_brk, end), end);
  CHECK_EQ(end[-1], 0);
  CHECK_EQ(syscall(SYS_brk, PAGE), end);
  CHECK_EQ(syscall(SYS_brk, start), start);
}

CASE(new_pages_are_zero) {
  for (int round = 0; round < 3; round++) {
    char* pages = map_pages(16, READ_WRITE);
    for (int i = 0; i < 16 * PAGE; i += 512) CHECK_EQ(pages[i], 0);
    memset(pages, 0xff, 16 * PAGE);
    CHECK_OK(munmap(pages, 16 * PAGE));
  }
}

CASE(bad_arguments) {
  char* page = map_pages(2, READ_WRITE);
  CHECK_OK(munmap(page + PAGE, PAGE));
  CHECK_FAILS(mmap(NULL, 0, READ_WRITE, ANONYMOUS, -1, 0), EINVAL);
  CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_ANONYMOUS, -1, 0), EINVAL);
  CHECK_FAILS(mmap(page + 1, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
  CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, 99, 0), EBADF);
  CHECK_FAILS(mmap(NULL, 1UL << 62, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
  CHECK_FAILS(munmap(page + 1, PAGE), EINVAL);
  CHECK_FAILS(mprotect(page + PAGE, PAGE, PROT_READ), ENOMEM);
  CHECK_OK(munmap(page + PAGE, PAGE));
}

CASE(splitting_a_mapping) {
  char* pages = map_pages(5, READ_WRITE);
  memset(pages, 7, 5 * PAGE);
  CHECK_OK(munmap(pages + PAGE, PAGE));
  CHECK_OK(mprotect(pages + 3 * PAGE, 1, PROT_READ));
  const int writes[] = {0, SIGSEGV, 0, SIGSEGV, 0};
  for (int i = 0; i < 5; i++) CHECK_EQ(signal_from(writing, pages + i * PAGE), writes[i]);
  CHECK_EQ(pages[3 * PAGE], 7);
  CHECK_OK(mprotect(pages + 2 * PAGE, 3 * PAGE, PROT_NONE));
  CHECK_OK(mprotect(pages + 2 * PAGE, 3 * PAGE, READ_WRITE));
  CHECK_EQ(pages[5 * PAGE - 1], 7);
}

CASE(fixed_replaces) {
  char* pages = map_pages(3, READ_WRITE);
  memset(pages, 7, 3 * PAGE);
  CHECK_EQ(mmap(pages + PAGE, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), pages + PAGE);
  CHECK_EQ(pages[PAGE - 1] + pages[PAGE] + pages[2 * PAGE], 14);
  CHECK(mmap(pages, PAGE, PROT_READ, ANONYMOUS, -1, 0) != pages);
  CHECK_OK(munmap(pages, PAGE));
  CHECK_EQ(mmap(pages, PAGE, PROT_READ, ANONYMOUS, -1, 0), pages);
}

CASE(fixed_without_replacing) {
  char* page = map_pages(1, READ_WRITE);
  CHECK_FAILS(mmap(page, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
}

CASE(remapping) {
  char* pages = map_pages(4, READ_WRITE);
  pages[5] = 7;
  CHECK_FAILS(mremap(pages, PAGE, 2 * PAGE, 0), ENOMEM);
  CHECK_EQ(mremap(pages, 4 * PAGE, PAGE, 0), pages);
  CHECK_EQ(signal_from(reading, pages + PAGE), SIGSEGV);
  CHECK_EQ(mremap(pages, PAGE, 2 * PAGE, 0), pages);
  char* moved = (char*)CHECK_OK(mremap(pages, PAGE, 100 * PAGE, MREMAP_MAYMOVE));
  CHECK_EQ(moved[5] + moved[99 * PAGE], 7);
  CHECK_EQ(signal_from(reading, pages), SIGSEGV);
  char* target = map_pages(1, PROT_NONE);
  CHECK_EQ(mremap(moved, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
  CHECK_EQ(target[5]++, 7);
}

CASE(aliasing_by_remapping) {
  volatile char* page = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  volatile char* alias = (char*)CHECK_OK(mremap((void*)page, 0, PAGE, MREMAP_MAYMOVE));
  CHECK(alias != page);
  page[9] = 4;
  CHECK_OK(munmap((void*)page, PAGE));
  CHECK_EQ(alias[9], 4);
}

CASE(shared_and_private_views_of_a_file) {
  const int file = memory_file(2 * PAGE);
  volatile char* shared = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
  volatile char* second = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, PAGE);
  volatile char* private = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file, PAGE);
  shared[PAGE] = 'a';
  CHECK_EQ(second[0], 'a');
  CHECK_EQ(private[0], 'a');
  private[0] = 'p';
  CHECK_EQ(pwrite(file, "w", 1, PAGE + 1), 1);
  char text[3] = "";
  CHECK_EQ(pread(file, text, 2, PAGE), 2);
  CHECK_TEXT(text, "aw");
  CHECK_OK(close(file));
  CHECK_EQ(second[1], 'w');
  CHECK_EQ(private[1], 0);
}

CASE(mapped_writes_reach_the_file) {
  int file = CHECK_OK(open("mapped", O_RDWR | O_CREAT, 0600));
  CHECK_EQ(write(file, "hello", 5), 5);
  char* page = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0);
  CHECK_TEXT(page, "hello");
  page[0] = 'j';
  CHECK_OK(msync(page, PAGE, MS_SYNC));
  CHECK_OK(munmap(page, PAGE));
  CHECK_OK(close(file));
  file = CHECK_OK(open("mapped", O_RDONLY));
  char text[9] = "";
  CHECK_EQ(read(file, text, 8), 5);
  CHECK_TEXT(text, "jello");
  CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0), EACCES);
  page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, 0);
  CHECK_FAILS(mprotect(page, PAGE, READ_WRITE), EACCES);
  CHECK_OK(close(file));
  CHECK_OK(unlink("mapped"));
}

CASE(dropping_pages) {
  volatile char* private = map_pages(2, READ_WRITE);
  volatile char* shared = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  private[0] = private[PAGE] = shared[0] = 7;
  CHECK_OK(madvise((void*)private, PAGE, MADV_DONTNEED));
  CHECK_OK(madvise((void*)shared, PAGE, MADV_DONTNEED));
  CHECK_OK(madvise((void*)private, 2 * PAGE, MADV_WILLNEED));
  CHECK_EQ(private[0], 0);
  CHECK_EQ(private[PAGE], 7);
  CHECK_EQ(shared[0], 7);
}

CASE(large_reservation) {
  const size_t size = 4UL << 30;
  char* area = (char*)CHECK_OK(mmap(NULL, size, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (size_t at = 0; at < size; at += size / 16) area[at] = 1;
  CHECK_EQ(area[size / 2] + area[size - 1], 1);
  CHECK_OK(munmap(area, size));
}

CASE(many_mappings) {
  enum { COUNT = 5000 };
  static volatile int* pages[COUNT];
  for (int i = 0; i < COUNT; i++) {
    pages[i] = (int*)map_pages(1, READ_WRITE);
    *pages[i] = i;
    if (i % 2) CHECK_OK(mprotect((void*)pages[i], PAGE, PROT_READ));
  }
  for (int i = 0; i < COUNT; i++) {
    CHECK_EQ(*pages[i], i);
    CHECK_OK(munmap((void*)pages[i], PAGE));
  }
}

CASE(the_stack_grows) {
  volatile char large[6 << 20];
  for (long at = sizeof large - 1; at >= 0; at -= PAGE) large[at] = 3;
  CHECK_EQ(large[PAGE - 1], 3);
}

CASE(the_heap_grows) {
  unsigned char* block = NULL;
  for (size_t size = 16; size <= 16 << 20; size *= 2) {
    unsigned char* larger = realloc(block, size);
    CHECK(larger);
    if (size > 16) CHECK_EQ(larger[size / 2 - 1], size / 2 % 251);
    larger[size - 1] = size % 251;
    block = larger;
  }
  free(block);
}

CASE(system_v_segments) {
  CHECK_FAILS(shmget(IPC_PRIVATE, 0, 0600), EINVAL);
  const int id = CHECK_OK(shmget(IPC_PRIVATE, PAGE + 1, 0600));
  char* first = (char*)CHECK_OK(shmat(id, NULL, 0));
  CHECK_OK(shmctl(id, IPC_RMID, NULL));  // it lives while it is attached
  char* second = (char*)CHECK_OK(shmat(id, NULL, SHM_RDONLY));
  const pid_t child = CHECK_OK(fork());
  if (child == 0) {
    first[PAGE] = 7;
    _exit(0);
  }
  CHECK_EQ(ending_of(child), 0);
  CHECK_EQ(second[PAGE], 7);
  CHECK_EQ(signal_from(writing, second), SIGSEGV);
  struct shmid_ds status;
  CHECK_OK(shmctl(id, IPC_STAT, &status));
  CHECK(status.shm_segsz == PAGE + 1 && status.shm_cpid == getpid());
  CHECK_EQ(status.shm_nattch, 2);
  CHECK_EQ(status.shm_perm.mode, SHM_DEST | 0600);
  CHECK_FAILS(shmdt(first + PAGE), EINVAL);
  CHECK_OK(shmdt(first));
  CHECK_EQ(signal_from(reading, first + PAGE), SIGSEGV);
  CHECK_OK(shmdt(second));
  CHECK_FAILS(shmctl(id, IPC_STAT, &status), EINVAL);
}

CASE(a_key_names_one_segment) {
  key_t key = 0x72770000;
  int id = -1;
  do {
    id = shmget(++key, PAGE, IPC_CREAT | IPC_EXCL | 0600);
  } while (id < 0 && errno == EEXIST);
  CHECK_OK(id);
  CHECK_EQ(shmget(key, 0, 0), id);
  CHECK_FAILS(shmget(key, PAGE, IPC_CREAT | IPC_EXCL | 0600), EEXIST);
  CHECK_FAILS(shmget(key, 2 * PAGE, 0), EINVAL);
  CHECK_OK(shmctl(id, IPC_RMID, NULL));
  CHECK_FAILS(shmctl(id, IPC_RMID, NULL), EINVAL);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
