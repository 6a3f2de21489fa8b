// Pools of trampolines. They are the islands that bring the hook within a jump of every module.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

// A jump may need its trampoline in one of a few places, which recur within so many.
enum { TRAMPOLINES = POOL_SIZE / TRAMPOLINE_SIZE, CHOICES = 256 };

struct pool {
  struct pool* next;
  uintptr_t code;
  uintptr_t lowest, highest;  // of its sites
  unsigned first_free, last_used, used;
  int is_writable, is_sealed;  // its code, and this record
  struct detour detours[TRAMPOLINES];
};

static struct pool* pools;
static uintptr_t hopeless;  // no pool could be put near this address

static struct pool* first_pool(void) { return __atomic_load_n(&pools, __ATOMIC_ACQUIRE); }

void add_pool(uintptr_t code) {
  struct pool* pool = allocate(sizeof *pool);
  pool->next = pools;
  pool->code = code;
  pool->lowest = UINTPTR_MAX;
  __atomic_store_n(&pools, pool, __ATOMIC_RELEASE);
}

static uintptr_t distance(uintptr_t first, uintptr_t second) {
  return first > second ? first - second : second - first;
}

static int is_near(uintptr_t code, uintptr_t address) {
  return distance(code + (POOL_SIZE / 2), address) < JUMP_REACH - (POOL_SIZE / 2) - LONGEST_WINDOW;
}

static int has_choices(const struct pool* pool) { return pool->used < TRAMPOLINES - CHOICES; }

static long reserve(uintptr_t wish) {
  return system_call(SYSCALL_MMAP, (long)wish, POOL_SIZE, PROTECT_NONE, MAP_UNRESERVED_MEMORY, -1,
                     0);
}

static int try_pool_at(uintptr_t wish, uintptr_t address) {
  const long code = reserve(wish);
  if (is_error(code)) return 0;
  if (is_near(code, address)) {
    add_pool(code);
    return 1;
  }
  release(code, POOL_SIZE);
  return 0;
}

// The stack and the heap must have room to grow.
static int is_spoken_for(uintptr_t place, uintptr_t heap) {
  enum { STACK_ROOM = 128 << 20, HEAP_ROOM = 16 << 20 };
  return fixed.stack - place < STACK_ROOM || place + POOL_SIZE - heap < HEAP_ROOM;
}

void seek_pool_near(uintptr_t address) {
  int has_any = 0;
  for (const struct pool* pool = pools; pool != NULL; pool = pool->next) {
    if (has_choices(pool) && is_near(pool->code, address)) return;
    has_any |= has_choices(pool);
  }
  if (hopeless == 0 || distance(hopeless, address) >= JUMP_REACH / 4) {
    if (try_pool_at(0, address)) return;
    const uintptr_t heap = system_call(SYSCALL_BRK, 0, 0, 0, 0, 0, 0), here = address & -fixed.page;
    for (uintptr_t step = POOL_SIZE; step < JUMP_REACH;) {
      if (step < here && !is_spoken_for(here - step, heap) && try_pool_at(here - step, address))
        return;
      if (!is_spoken_for(here + step, heap) && try_pool_at(here + step, address)) return;
      step += round_up(step < (1 << 20) ? POOL_SIZE / 2 : step / 8, fixed.page);
    }
    hopeless = address;
  }
  if (!has_any) add_pool(map_memory(0, POOL_SIZE));
}

uintptr_t hold_room_for_pool(void) {
  return JUMP_REACH < (16 << 20) ? map_memory(0, (size_t)2 * POOL_SIZE) : 0;
}

void release_room_for_pool(uintptr_t room) {
  if (room != 0) release(room, (size_t)2 * POOL_SIZE);
}

static void unseal(struct pool* pool) {
  if (!pool->is_sealed) return;
  protect((uintptr_t)pool, (uintptr_t)(pool + 1), PROTECT_READ_WRITE);
  pool->is_sealed = 0;
}

void seal_detours(void) {
  for (struct pool* pool = pools; fixed.is_sealed && pool != NULL; pool = pool->next) {
    if (pool->is_sealed || pool->is_writable) continue;
    pool->is_sealed = 1;
    protect((uintptr_t)pool, (uintptr_t)(pool + 1), PROTECT_READ);
  }
}

// Other threads may be running in it.
static void open_pool(struct pool* pool) {
  unseal(pool);
  if (!pool->is_writable) protect(pool->code, pool->code + POOL_SIZE, PROTECT_ALL);
  pool->is_writable = 1;
}

static struct detour* take_from(struct pool* pool, uintptr_t site, unsigned tries,
                                trampoline_filler* fill, void* context) {
  unseal(pool);
  while (pool->first_free < TRAMPOLINES && pool->detours[pool->first_free].state != DETOUR_FREE) {
    ++pool->first_free;
  }
  for (unsigned i = pool->first_free; i < TRAMPOLINES && tries != 0; ++i) {
    struct detour* detour = &pool->detours[i];
    // Past the last one used, a look would only touch more pages.
    if (i <= pool->last_used && detour->state != DETOUR_FREE) continue;
    --tries;
    open_pool(pool);
    const uintptr_t trampoline = pool->code + ((uintptr_t)i * TRAMPOLINE_SIZE);
    if (!fill(detour, trampoline, context)) continue;
    *trampoline_word(trampoline, TRAMPOLINE_DETOUR) = (uintptr_t)detour;
    if (site < pool->lowest) pool->lowest = site;
    if (site > pool->highest) pool->highest = site;
    if (i > pool->last_used) pool->last_used = i;
    ++pool->used;
    __atomic_store_n(&detour->state, DETOUR_LIVE, __ATOMIC_RELEASE);
    return detour;
  }
  return NULL;
}

struct detour* take_trampoline(uintptr_t site, trampoline_filler* fill, void* context) {
  for (int near = 1; near >= 0; --near) {
    for (struct pool* pool = pools; pool != NULL; pool = pool->next) {
      if (is_near(pool->code, site) != near) continue;
      struct detour* detour = take_from(pool, site, near ? CHOICES : 1, fill, context);
      if (detour != NULL) return detour;
    }
  }
  return NULL;
}

void close_pools(void) {
  hopeless = 0;
  for (struct pool* pool = pools; pool != NULL; pool = pool->next) {
    if (!pool->is_writable) continue;
    flush_code(pool->code, pool->code + ((pool->last_used + 1UL) * TRAMPOLINE_SIZE));
    protect(pool->code, pool->code + POOL_SIZE, PROTECT_READ_EXECUTE);
    pool->is_writable = 0;
  }
  seal_detours();
}

static struct pool* pool_of(const struct detour* detour) {
  struct pool* pool = first_pool();
  while ((uintptr_t)detour - (uintptr_t)pool >= sizeof *pool) pool = pool->next;
  return pool;
}

void set_state(struct detour* detour, enum detour_state state) {
  unseal(pool_of(detour));
  detour->state = state;
}

void open_pool_of(const struct detour* detour) { open_pool(pool_of(detour)); }

struct detour* next_detour(const struct detour* previous, uintptr_t begin, uintptr_t end) {
  struct pool* pool = previous == NULL ? first_pool() : pool_of(previous);
  for (size_t i = previous == NULL ? 0 : previous - pool->detours + 1; pool != NULL;
       pool = pool->next, i = 0) {
    if (end <= pool->lowest || begin > pool->highest) continue;
    for (; i <= pool->last_used; ++i) {
      struct detour* detour = &pool->detours[i];
      if (detour->site - begin < end - begin &&
          __atomic_load_n(&detour->state, __ATOMIC_ACQUIRE) != DETOUR_FREE) {
        return detour;
      }
    }
  }
  return NULL;
}

void free_detours(uintptr_t begin, uintptr_t end, const struct detour* in_use) {
  for (struct detour* detour = NULL; (detour = next_detour(detour, begin, end)) != NULL;) {
    set_state(detour, detour == in_use ? DETOUR_UNDONE : DETOUR_FREE);
    if (detour == in_use) continue;
    struct pool* pool = pool_of(detour);
    --pool->used;
    if (detour - pool->detours < pool->first_free) pool->first_free = detour - pool->detours;
  }
  seal_detours();
}

uintptr_t trampoline_of(const struct detour* detour) {
  const struct pool* pool = pool_of(detour);
  return pool->code + ((detour - pool->detours) * TRAMPOLINE_SIZE);
}

int is_trampoline(uintptr_t address) {
  for (const struct pool* pool = first_pool(); pool != NULL; pool = pool->next) {
    if (address - pool->code >= POOL_SIZE) continue;
    return pool->detours[(address - pool->code) / TRAMPOLINE_SIZE].site != 0;
  }
  return 0;
}
