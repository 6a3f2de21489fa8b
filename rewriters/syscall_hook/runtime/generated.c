// Hooks code that the program makes at run time.
//
// Such a page is not really executable until a fault says that the program runs it. It is then
// patched, and not really writable until a fault says that the program changes it.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum { MOST_TRIES = 16 };

static uintptr_t last_stale_fetch;

static int is_generated(const struct region* region) { return region->kind >= REGION_UNARMED; }

static int is_writable(const struct region* region) {
  return (region->protection & PROTECT_WRITE) != 0;
}

void disarm(struct region region) {
  if (region.kind != REGION_UNARMED && next_detour(NULL, region.begin, region.end) != NULL) {
    protect(region.begin, region.end, PROTECT_READ_WRITE);
    undo_detours(region.begin, region.end);
  }
  protect(region.begin, region.end, region.protection & ~PROTECT_EXECUTE);
  last_stale_fetch = 0;
  region.kind = REGION_UNARMED;
  set_region(region);
}

static struct code code_in(struct region page, enum region_kind kind) {
  const uintptr_t limit = is_readable(page.end) ? page.end + fixed.page : page.end;
  return (struct code){page.begin, page.end, limit, PROTECT_READ, 0, 1, kind == REGION_OPEN};
}

static size_t count_code(struct sites sites) {
  size_t count = 0;
  for (size_t i = 0; i < sites.count; ++i) count += sites.all[i].verdict == IS_CODE;
  return count;
}

int has_sites(struct region page, uintptr_t entry) {
  const struct code code = code_in(page, REGION_ARMED);
  return count_code(sites_in_generated(&code, entry)) != 0;
}

// Another thread can write to the page while the patches go in, and then it is done again.
void patch_page(struct region page, enum region_kind kind, uintptr_t entry) {
  const struct code code = code_in(page, kind);
  for (int tries = 0; tries < MOST_TRIES; ++tries) {
    if (tries != 0) {
      protect(page.begin, page.end, PROTECT_READ_WRITE);
      undo_detours(page.begin, page.end);
      protect(page.begin, page.end, PROTECT_READ);
    }
    const struct sites sites = sites_in_generated(&code, entry);
    const size_t left = sites.count - count_code(sites);
    patch_sites(&code, sites);
    if (!hook_has_threads || left == sites.count || count_candidates(&code) <= left) break;
  }
  flush_code(page.begin, page.end);
}

static int arm(struct region page, enum region_kind kind, struct signal_context* context) {
  const int protection = kind == REGION_OPEN ? page.protection : page.protection & ~PROTECT_WRITE;
  const long size = (long)fixed.page;
  // A file system or a policy may forbid what the program was told that it could have.
  if (system_call(SYSCALL_MPROTECT, (long)page.begin, size, PROTECT_READ, 0, 0, 0) != 0) return 0;
  if (is_readable(page.begin)) patch_page(page, kind, context->pc);
  if (system_call(SYSCALL_MPROTECT, (long)page.begin, size, protection, 0, 0, 0) != 0) return 0;
  page.kind = kind;
  set_region(page);
  process.has_open_pages |= kind == REGION_OPEN;
  process.watches_writes |= is_writable(&page);
  context->pc = moved_address(context->pc);
  return 1;
}

// A stack cannot be kept from writes: a signal would have no place for its frame.
static int is_on_stack(uintptr_t address, uintptr_t sp) {
  const uintptr_t end = (sp > address ? sp : address) + 1;
  for (struct region part = {.end = sp < address ? sp : address}; part.end < end;) {
    part = region_from(part.end, end);
    if (!is_generated(&part)) return 0;
  }
  return 1;
}

static int answer(uintptr_t address, int is_unmapped, struct signal_context* context) {
  const uintptr_t begin = address & -fixed.page, pc = context->pc;
  const struct region page = region_from(begin, begin + fixed.page);
  // A shared page is unmapped for a moment while its copy takes its place.
  if (is_unmapped) return page.kind == REGION_SHARED && is_readable(address);
  const int runs_here = pc + LONGEST_INSTRUCTION > page.begin && pc < page.end;
  const int is_fetch = address == pc || (runs_here && pc < begin && address == begin);
  if (page.kind == REGION_SHARED) return answer_in_shared(page, is_fetch, context);
  if (!is_generated(&page)) return 0;
  if (page.kind == REGION_UNARMED && is_fetch) {
    const int stays_open = is_writable(&page) && is_on_stack(address, context->sp);
    return arm(page, stays_open ? REGION_OPEN : REGION_ARMED, context);
  }
  // If the page needs no change, another thread was quicker.
  if (page.kind != REGION_ARMED || !is_writable(&page)) return is_fetch || is_writable(&page);
  // The same goes for a fetch, unless it recurs: then an instruction is writing to itself.
  if (is_fetch && last_stale_fetch != (pc ^ context->sp)) {
    last_stale_fetch = pc ^ context->sp;
    return 1;
  }
  disarm(page);
  return !runs_here || arm(page, REGION_OPEN, context);
}

int answer_fault(uintptr_t address, int is_unmapped, struct signal_context* context) {
  lock();
  const int answered = answer(address, is_unmapped, context);
  unlock();
  return answered;
}

// With `run`, stops at the first gap.
static int disarm_writable(uintptr_t begin, int kind, int run) {
  int changed = 0;
  for (struct region part = {.end = begin}; part.end != UINTPTR_MAX;) {
    part = region_from(part.end, UINTPTR_MAX);
    if (run && !is_generated(&part)) break;
    if (part.kind != kind || !is_writable(&part)) continue;
    disarm(part);
    changed = 1;
  }
  return changed;
}

void close_open_pages(void) {
  lock();
  process.has_open_pages = 0;
  disarm_writable(0, REGION_OPEN, 0);
  stop_shared_code();
  unlock();
}

// The kernel does not fault on the program's behalf, so memory that it may write to is made ready.
long perform_beside_code(struct slot* slot, const struct rewritelab_call* call) {
  if (call->number == SYSCALL_READ || call->number == SYSCALL_PREAD ||
      call->number == SYSCALL_RECVFROM) {
    lock();
    disarm_writable(call->arguments[1] & -fixed.page, REGION_ARMED, 1);
    unlock();
  }
  const long result = hook_perform(slot, call);
  if (result != BAD_ADDRESS) return result;
  lock();
  const int changed = disarm_writable(0, REGION_ARMED, 0) | process.has_open_pages;
  stop_shared_code();
  unlock();
  return changed ? hook_perform(slot, call) : result;
}
