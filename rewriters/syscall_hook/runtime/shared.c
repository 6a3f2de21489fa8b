// Hooks code in shared memory, such as the second mapping of a JIT.
//
// Patches must not reach a file or another process, so a page with sites runs as a private copy.
// The shared page comes back at any write to the object through a mapping, and at the next call.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

struct running_page {
  struct region page;
  uintptr_t parked;  // where the shared page waits; 0 if it has no copy
  int is_open;       // its code writes to the object, so it runs as it is
};

static struct running_page* running;
static size_t count, capacity;

static void move_page(uintptr_t from, uintptr_t to) {
  enum { TO_ADDRESS = 3 };
  const long size = (long)fixed.page;
  if (system_call(SYSCALL_MREMAP, (long)from, size, size, TO_ADDRESS, (long)to, 0) != (long)to) {
    fail("the kernel does not let it move a page of shared code");
  }
}

static void protect_object(uint64_t object, int withheld) {
  for (struct region part = {.end = 0}; part.end != UINTPTR_MAX;) {
    part = region_from(part.end, UINTPTR_MAX);
    if (part.kind == REGION_SHARED && part.object == object) {
      protect(part.begin, part.end, part.protection & ~withheld);
    }
  }
}

static struct running_page* find_running(uintptr_t address) {
  for (struct running_page* each = running; each < running + count; ++each) {
    if (address - each->page.begin < fixed.page) return each;
  }
  return NULL;
}

void stop_shared_code(void) {
  for (const struct running_page* each = running; each < running + count; ++each) {
    if (each->parked == 0) continue;
    protect(each->page.begin, each->page.end, PROTECT_READ_WRITE);
    undo_detours(each->page.begin, each->page.end);
    move_page(each->parked, each->page.begin);
  }
  for (size_t i = 0; i < count; ++i) {
    const uint64_t object = running[i].page.object;
    if (i == 0 || object != running[i - 1].page.object) protect_object(object, PROTECT_EXECUTE);
  }
  count = 0;
}

static struct running_page* add_running(struct region page) {
  if (count == capacity) running = grow(running, &capacity, sizeof *running);
  running[count] = (struct running_page){page, 0, 0};
  process.has_open_pages = 1;
  return &running[count++];
}

static int let_run(const struct running_page* each) {
  const int protection = each->page.protection & ~(each->is_open ? 0 : PROTECT_WRITE);
  return system_call(SYSCALL_MPROTECT, (long)each->page.begin, (long)fixed.page, protection, 0, 0,
                     0) == 0;
}

static int start_running(struct region page, struct signal_context* context) {
  if (count == 0 || running[count - 1].page.object != page.object || running[count - 1].is_open) {
    protect_object(page.object, PROTECT_WRITE | PROTECT_EXECUTE);
  }
  struct running_page* each = add_running(page);
  protect(page.begin, page.end, PROTECT_READ);
  if (is_readable(page.begin) && has_sites(page, context->pc)) {
    const uintptr_t copy = map_memory(0, fixed.page);
    memcpy((void*)copy, (const void*)page.begin, fixed.page);
    each->parked = map_memory(0, fixed.page);
    move_page(page.begin, each->parked);
    move_page(copy, page.begin);
    patch_page(page, REGION_ARMED, context->pc);
    context->pc = moved_address(context->pc);
  }
  return let_run(each);
}

int answer_in_shared(struct region page, int is_fetch, struct signal_context* context) {
  if (is_fetch) {
    const struct running_page* each = find_running(page.begin);
    if ((page.protection & PROTECT_EXECUTE) == 0) return 0;
    return each != NULL ? let_run(each) : start_running(page, context);
  }
  if ((page.protection & PROTECT_WRITE) == 0) return 0;
  const uintptr_t pc = original_address(context->pc);
  const struct running_page* found = find_running(pc);
  const struct running_page writer = found != NULL ? *found : (struct running_page){0};
  stop_shared_code();
  if (found == NULL) return 1;
  if (writer.parked != 0) report_unhooked("code in shared memory that writes to that memory", "");
  struct running_page* open = add_running(writer.page);
  open->is_open = 1;
  context->pc = pc;
  return let_run(open);
}
