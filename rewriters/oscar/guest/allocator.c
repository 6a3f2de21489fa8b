// Stands in for the C allocator, in whichever modules define it.
//
// A pointer that is not ours goes to the function that was replaced. So does a request that must
// fail, since only the program's own C library can set its errno.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

#define CALLER ((uintptr_t)plain_return_address((uintptr_t)__builtin_return_address(0)))
#define IMPOSSIBLE (SIZE_MAX / 2 + 1)
enum { ERROR_NO_MEMORY = 12, ERROR_INVALID = 22 };

static struct {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*realloc)(void*, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*new_object)(size_t);
  size_t (*usable_size)(void*);
} replaced;

static int is_ours(const void* pointer) { return kind_at((uintptr_t)pointer) != KIND_FOREIGN; }
static int is_power_of_two(size_t value) { return value != 0 && (value & (value - 1)) == 0; }

// Cells lie at multiples of their size within a page, so a size that is a power of two is aligned.
static uintptr_t make(size_t size, size_t alignment, uintptr_t site) {
  if (size > LARGEST_SMALL || alignment >= SMALLEST_PAGE || !settings.has_aliases) {
    return make_large(size, alignment, site);
  }
  size_t room = alignment > LEAST_ALIGNMENT ? alignment : size;
  while (room < size) room *= 2;
  return make_small(class_of(room), size, site);
}

static void oscar_free(void* pointer);

// It starts when it would have without us. glibc's draws random bytes then, and a replay of the
// program would otherwise give those to whoever asks next.
static void start_replaced_allocator(void) {
  static int has_started;
  if (has_started || replaced.malloc == NULL || replaced.free == NULL) return;
  has_started = 1;
  oscar_free(replaced.malloc(1));
}

static void* try_to_allocate(size_t size, size_t alignment, uintptr_t site) {
  start_replaced_allocator();
  enter_heap();
  const uintptr_t address = make(size, alignment, site);
  release_lock(&heap_lock);
  return (void*)address;
}

static void* refuse(void) {
  replaced.malloc(IMPOSSIBLE);
  return NULL;
}

static void* allocate(size_t size, size_t alignment, uintptr_t site) {
  void* object = try_to_allocate(size, alignment, site);
  return object != NULL ? object : refuse();
}

static void release(void* pointer, uintptr_t site) {
  enter_heap();
  free_object(live_object((uintptr_t)pointer, "double free", site), site);
  release_lock(&heap_lock);
}

static void* oscar_malloc(size_t size) { return allocate(size, 1, CALLER); }

static void oscar_free(void* pointer) {
  if (is_ours(pointer)) {
    release(pointer, CALLER);
  } else if (pointer != NULL) {
    replaced.free(pointer);
  }
}

// Objects are aligned, and their room is a whole number of words.
static void copy_words(volatile uint64_t* to, const uint64_t* from, size_t size) {
  for (size_t i = 0; i * sizeof *to < size; ++i) to[i] = from != NULL ? from[i] : 0;
}

static void* oscar_calloc(size_t count, size_t each) {
  if (each != 0 && count > SIZE_MAX / each) return refuse();
  void* object = allocate(count * each, 1, CALLER);
  if (kind_at((uintptr_t)object) < CLASSES) copy_words(object, NULL, count * each);
  return object;
}

// C leaves this open: glibc frees the object, and musl keeps an empty one.
static int frees_at_size_zero(void) {
  static int answer;
  if (answer == 0) {
    void* empty = replaced.realloc(replaced.malloc(1), 0);
    oscar_free(empty);
    answer = empty == NULL ? 1 : -1;
  }
  return answer > 0;
}

static int fits(struct found found, size_t size) {
  if (found.cell->kind < CLASSES)
    return size <= LARGEST_SMALL && class_of(size) == found.cell->kind;
  return size <= room_of(found) && (size > room_of(found) / 2 || found.cell->pages == 1);
}

static uintptr_t resize(struct found found, size_t size, uintptr_t site) {
  if (fits(found, size)) {
    if (found.cell->kind < CLASSES) found.object->size = size;
    if (found.cell->kind >= CLASSES) found.cell->size = size;
    return found.address;
  }
  const int stays_large = found.cell->kind == KIND_LARGE && size > LARGEST_SMALL;
  uintptr_t moved = stays_large ? move_large(found.cell, size, site) : 0;
  if (moved != 0) return moved;
  moved = make(size, 1, site);
  if (moved != 0) {
    const size_t room = room_of(found);
    copy_words((uint64_t*)moved, (const uint64_t*)found.address, size < room ? size : room);
    free_object(found, site);
  }
  return moved;
}

static void* reallocate(void* pointer, size_t size, uintptr_t site) {
  if (pointer == NULL) return allocate(size, 1, site);
  if (!is_ours(pointer)) return replaced.realloc(pointer, size);
  if (size == 0 && frees_at_size_zero()) {
    release(pointer, site);
    return NULL;
  }
  enter_heap();
  const uintptr_t moved =
      resize(live_object((uintptr_t)pointer, "use after free", site), size, site);
  release_lock(&heap_lock);
  return moved != 0 ? (void*)moved : refuse();
}

static void* oscar_realloc(void* pointer, size_t size) { return reallocate(pointer, size, CALLER); }

// Libraries differ in which odd alignments they take, so the program's own is asked.
static void* align(size_t alignment, size_t size, uintptr_t site) {
  if (alignment >= IMPOSSIBLE) return refuse();
  if (!is_power_of_two(alignment) && replaced.aligned_alloc != NULL) {
    void* trial = replaced.aligned_alloc(alignment, 1);
    if (trial == NULL) return NULL;
    oscar_free(trial);
  }
  size_t power = 1;
  while (power < alignment) power *= 2;
  return allocate(size, power, site);
}

static void* oscar_memalign(size_t alignment, size_t size) {
  return align(alignment, size, CALLER);
}

static int oscar_posix_memalign(void** result, size_t alignment, size_t size) {
  if (!is_power_of_two(alignment) || alignment < sizeof(void*)) return ERROR_INVALID;
  void* object = try_to_allocate(size, alignment, CALLER);
  if (object == NULL) return ERROR_NO_MEMORY;
  *result = object;
  return 0;
}

static void* oscar_valloc(size_t size) { return allocate(size, settings.page, CALLER); }

static size_t oscar_usable_size(void* pointer) {
  if (!is_ours(pointer)) return replaced.usable_size(pointer);
  enter_heap();
  const size_t room = room_of(live_object((uintptr_t)pointer, "use after free", CALLER));
  release_lock(&heap_lock);
  return room;
}

// The library's would get here through malloc, and be every object's call site. It still handles a
// failure, and may throw, so no frame of ours may be left below it.
static void* oscar_new(size_t size) {
  void* object = try_to_allocate(size, 1, CALLER);
  if (object != NULL) return object;
  __attribute__((musttail)) return replaced.new_object(size);
}

static const struct replacement {
  const char *library, *name;
  void* function;
  void** original;  // where to keep it
} replacements[] = {
    {NULL, "malloc", oscar_malloc, (void**)&replaced.malloc},
    {NULL, "free", oscar_free, (void**)&replaced.free},
    {NULL, "calloc", oscar_calloc, NULL},
    {NULL, "realloc", oscar_realloc, (void**)&replaced.realloc},
    {NULL, "aligned_alloc", oscar_memalign, (void**)&replaced.aligned_alloc},
    {NULL, "memalign", oscar_memalign, NULL},
    {NULL, "posix_memalign", oscar_posix_memalign, NULL},
    {NULL, "valloc", oscar_valloc, NULL},
    {NULL, "pvalloc", oscar_valloc, NULL},
    {NULL, "malloc_usable_size", oscar_usable_size, (void**)&replaced.usable_size},
    {"libstdc++.", "_Znwm", oscar_new, (void**)&replaced.new_object},
    {"libc++", "_Znwm", oscar_new, (void**)&replaced.new_object},
};

// Modules come in the order in which the loader looks for names, so the first is the one in use.
static void* replace(void* original, void* context) {
  const struct replacement* replacement = context;
  void** kept = replacement->original;
  if (kept != NULL && *kept == NULL) *kept = original;
  return replacement->function;
}

void replace_allocator(void) {
  for (size_t i = 0; i < sizeof replacements / sizeof *replacements; ++i) {
    const struct replacement* each = &replacements[i];
    rewritelab_services.hook_function(each->library, each->name, replace, (void*)each);
  }
}

int has_allocator(void) { return replaced.malloc != NULL; }
