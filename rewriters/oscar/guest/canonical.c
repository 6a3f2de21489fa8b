// The shared memory behind all aliases, and its copy for a forked child (§3.7.1).
//
// An alias is made by mremap with an old size of 0, which needs no descriptor. qemu-user refuses
// that, so there the memory is a memfd, in which the chunks follow one another.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { CHUNK_SIZE = 16 << 20, SHARED = 1 };
enum { COPY_CLOSED_ON_EXEC = 1030, CLOSE_ON_EXEC = 02000000, BAD_DESCRIPTOR = -9 };

struct chunk {
  struct chunk* next;
  uintptr_t address, copy;
  size_t size, used, offset;
  int is_pool;
};

static struct chunk *chunks, *current;
static long file = -1, file_copy = -1;
static uintptr_t file_size;

static long map_shared(uintptr_t address, size_t size) {
  return system_call(SYS_mmap, (long)address, (long)size, PROTECT_READ_WRITE,
                     MAP_SHARED_MEMORY | (address != 0 ? MAP_AT_ADDRESS : 0), -1, 0);
}

static int map_file(uintptr_t address, size_t size, size_t offset) {
  return !is_error(system_call(SYS_mmap, (long)address, (long)size, PROTECT_READ_WRITE,
                               SHARED | MAP_AT_ADDRESS, file, (long)offset));
}

static long usable(long descriptor) {
  if (is_error(descriptor)) {
    rewritelab_fail("oscar: no descriptor is free for the heap; raise ulimit -n");
  }
  return descriptor;
}

static long new_file(void) {
  return usable(system_call(SYS_memfd_create, (long)"oscar", 1, 0, 0, 0, 0));
}

// To a number that the program is not likely to reach.
static void move_file_aside(void) {
  long moved = -1;
  for (long least = 1000; is_error(moved) && least > 2; least /= 2) {
    moved = system_call(SYS_fcntl, file, COPY_CLOSED_ON_EXEC, least, 0, 0, 0);
  }
  system_call(SYS_close, file, 0, 0, 0, 0, 0);
  file = usable(moved);
}

void start_canonical(void) {
  const long page = (long)settings.page, first = map_shared(0, page);
  const long second = system_call(SYS_mremap, first, 0, page, 1, 0, 0);
  system_call(SYS_munmap, first, page, 0, 0, 0, 0);
  if (is_error(second)) {
    fail_if_out_of_mappings();
    file = new_file();
    move_file_aside();
  } else {
    system_call(SYS_munmap, second, page, 0, 0, 0, 0);
  }
}

int vfork_copies(void) { return file >= 0; }

static struct chunk* add_chunk(size_t size) {
  const uintptr_t address = take_addresses(KIND_CANONICAL, size, settings.page);
  if (address == 0) return NULL;
  if (file >= 0) {
    if (is_error(system_call(SYS_ftruncate, file, (long)(file_size + size), 0, 0, 0, 0))) {
      rewritelab_fail("oscar: the heap's file cannot grow; raise ulimit -f");
    }
  }
  if (file >= 0 ? !map_file(address, size, file_size) : is_error(map_shared(address, size))) {
    return NULL;
  }
  struct chunk* chunk = bookkeeping(sizeof *chunk);
  *chunk = (struct chunk){.next = chunks, .address = address, .size = size, .offset = file_size};
  file_size += size;
  return chunks = chunk;
}

uintptr_t take_canonical(size_t size) {
  if (current == NULL || current->size - current->used < size) current = add_chunk(CHUNK_SIZE);
  if (current == NULL) return 0;
  current->used += size;
  return current->address + current->used - size;
}

uintptr_t add_pool(size_t size) {
  struct chunk* pool = NULL;
  while ((pool = add_chunk(size)) == NULL && is_out_of_mappings()) make_room();
  if (pool == NULL) return 0;
  pool->used = size;
  pool->is_pool = 1;
  return pool->address;
}

static const struct chunk* chunk_at(uintptr_t address) {
  const struct chunk* chunk = chunks;
  while (chunk != NULL && address - chunk->address >= chunk->size) chunk = chunk->next;
  return chunk;
}

int is_in_pool(uintptr_t address, size_t size) {
  const struct chunk* chunk = chunk_at(address);
  return chunk != NULL && chunk->is_pool && size <= chunk->address + chunk->size - address;
}

int map_alias(const struct cell* cell) {
  const uintptr_t first = cell->canonical & -settings.page;
  if (file >= 0) {
    const struct chunk* chunk = chunk_at(first);
    return chunk != NULL &&
           map_file(cell->alias, length_of(cell), chunk->offset + first - chunk->address);
  }
  return !is_error(system_call(SYS_mremap, (long)first, 0, (long)length_of(cell), MOVE_TO,
                               (long)cell->alias, 0));
}

int guards_descriptor(struct rewritelab_call* call, long* result) {
  if (file < 0) return 0;
  const unsigned first = call->arguments[0], second = call->arguments[1];
  switch (call->number) {
    case SYS_close:
    case SYS_fcntl: *result = BAD_DESCRIPTOR; return first == file;
    case SYS_close_range:
      if (file < first || file > second) return 0;
      const long flags = call->arguments[2];
      *result = first < file ? system_call(SYS_close_range, first, file - 1, flags, 0, 0, 0) : 0;
      if (second > file) *result = system_call(SYS_close_range, file + 1, second, flags, 0, 0, 0);
      return 1;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
      if (second != file) return 0;
      take_lock(&heap_lock);
      move_file_aside();
      release_lock(&heap_lock);
      return 0;
    default: return 0;
  }
}

static int copy_chunk(struct chunk* chunk) {
  const long copy = file < 0 ? map_shared(0, chunk->size)
                             : system_call(SYS_mmap, 0, (long)chunk->size, PROTECT_READ_WRITE,
                                           SHARED, file_copy, (long)chunk->offset);
  if (is_error(copy)) return 0;
  chunk->copy = copy;
  const volatile uint64_t* from = (const uint64_t*)chunk->address;
  for (size_t i = 0; i < chunk->used / sizeof *from; ++i) {
    const uint64_t word = from[i];
    if (word != 0) ((uint64_t*)copy)[i] = word;  // pages of zeros then cost nothing
  }
  return 1;
}

int copy_canonical(void) {
  if (file >= 0) {
    file_copy = new_file();
    if (is_error(system_call(SYS_ftruncate, file_copy, (long)file_size, 0, 0, 0, 0))) return 0;
  }
  for (struct chunk* chunk = chunks; chunk != NULL; chunk = chunk->next) {
    if (!copy_chunk(chunk)) return 0;
  }
  return 1;
}

void discard_copy(void) {
  if (file_copy >= 0) system_call(SYS_close, file_copy, 0, 0, 0, 0, 0);
  file_copy = -1;
  for (struct chunk* chunk = chunks; chunk != NULL; chunk = chunk->next) {
    if (chunk->copy != 0) system_call(SYS_munmap, (long)chunk->copy, (long)chunk->size, 0, 0, 0, 0);
    chunk->copy = 0;
  }
}

void adopt_copy(void) {
  if (file >= 0) system_call(SYS_dup3, file_copy, file, CLOSE_ON_EXEC, 0, 0, 0);
  for (struct chunk* chunk = chunks; chunk != NULL; chunk = chunk->next) {
    const long size = (long)chunk->size;
    if (is_error(system_call(SYS_mremap, (long)chunk->copy, size, size, MOVE_TO,
                             (long)chunk->address, 0))) {
      fail_for_limit();
    }
    chunk->copy = 0;
  }
  discard_copy();
}
