// The plugin's malloc. It stands in for the C library's, since it must leave brk to the program and
// must be lockable across the program's fork.
//
// Small blocks come in powers of two, each size with a list of free ones. Large ones are mappings.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <malloc.h>
#include <string.h>

enum { SMALLEST_BITS = 5, LARGEST_BITS = 16, CHUNK_SIZE = 256 << 10 };

// Just before what the caller gets.
struct header {
  size_t size;    // of the whole block
  size_t offset;  // from the block's start to the header's end
};

static volatile int lock[1];
static void* free_blocks[LARGEST_BITS + 1];
static char *fresh, *fresh_end;

void __malloc_atfork(int step) { (step < 0 ? __lock : __unlock)(lock); }

static char* map(size_t size) {
  const long address =
      __syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address < 0 ? NULL : (char*)address;
}

static int bits_for(size_t size) {
  int bits = SMALLEST_BITS;
  while ((size_t)1 << bits < size) ++bits;
  return bits;
}

static char* small_block(int bits) {
  const ptrdiff_t size = (ptrdiff_t)1 << bits;
  LOCK(lock);
  char* block = free_blocks[bits];
  if (block != NULL) {
    free_blocks[bits] = *(void**)block;
  } else {
    if (fresh_end - fresh < size) {
      fresh = map(CHUNK_SIZE);
      fresh_end = fresh == NULL ? NULL : fresh + CHUNK_SIZE;
    }
    block = fresh;
    if (block != NULL) fresh += size;
  }
  UNLOCK(lock);
  return block;
}

static struct header* header_of(void* memory) { return (struct header*)memory - 1; }
static bool is_small(size_t size) { return size <= (size_t)1 << LARGEST_BITS; }

static void* allocate(size_t alignment, size_t wanted) {
  if (alignment < sizeof(struct header)) alignment = sizeof(struct header);
  size_t size = 0;
  char* block = NULL;
  if (!__builtin_add_overflow(wanted, alignment, &size) && size <= PTRDIFF_MAX) {
    if (is_small(size)) size = (size_t)1 << bits_for(size);
    block = is_small(size) ? small_block(bits_for(size)) : map(size);
  }
  if (block == NULL) {
    errno = ENOMEM;
    return NULL;
  }
  const size_t offset = alignment - ((uintptr_t)block & (alignment - 1));
  *header_of(block + offset) = (struct header){size, offset};
  return block + offset;
}

void* malloc(size_t size) { return allocate(1, size); }

void free(void* memory) {
  if (memory == NULL) return;
  const struct header header = *header_of(memory);
  void** block = (void**)((char*)memory - header.offset);
  if (!is_small(header.size)) {
    __syscall(SYS_munmap, block, header.size);
    return;
  }
  void** list = &free_blocks[bits_for(header.size)];
  LOCK(lock);
  *block = *list;
  *list = (void*)block;
  UNLOCK(lock);
}

size_t malloc_usable_size(void* memory) {
  return memory == NULL ? 0 : header_of(memory)->size - header_of(memory)->offset;
}

static size_t product(size_t count, size_t size) {
  size_t total = 0;
  return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

void* calloc(size_t count, size_t size) {
  void* memory = allocate(1, product(count, size));
  if (memory != NULL && is_small(header_of(memory)->size)) memset(memory, 0, count * size);
  return memory;
}

void* realloc(void* memory, size_t size) {
  const size_t old_size = malloc_usable_size(memory);
  if (memory != NULL && size <= old_size && size >= old_size / 4) return memory;
  // Room to grow, so that growing by small steps does not copy each time.
  const bool creeps = size > old_size && size - old_size < old_size / 2 && !is_small(old_size);
  void* moved = allocate(1, creeps ? old_size + (old_size / 2) : size);
  if (moved == NULL || memory == NULL) return moved;
  memcpy(moved, memory, size < old_size ? size : old_size);
  free(memory);
  return moved;
}

void* reallocarray(void* memory, size_t count, size_t size) {
  return realloc(memory, product(count, size));
}

void* aligned_alloc(size_t alignment, size_t size) {
  if ((alignment & (alignment - 1)) == 0) return allocate(alignment, size);
  errno = EINVAL;
  return NULL;
}

void* memalign(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }
void* valloc(size_t size) { return allocate(libc.page_size, size); }

int posix_memalign(void** result, size_t alignment, size_t size) {
  void* memory = alignment < sizeof(void*) ? NULL : aligned_alloc(alignment, size);
  if (memory == NULL) return alignment < sizeof(void*) ? EINVAL : errno;
  *result = memory;
  return 0;
}
