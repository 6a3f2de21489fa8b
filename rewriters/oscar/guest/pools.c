// Answers include/rewritelab_oscar.h, for programs with allocators of their own (§3.7.2).
// SPDX-License-Identifier: MIT
#define OSCAR_REQUESTS_ONLY
#include "rewriters/oscar/guest/oscar.h"
#include "rewriters/oscar/include/rewritelab_oscar.h"

static uintptr_t wrap(uintptr_t object, size_t size, uintptr_t site) {
  if (!is_in_pool(object, size)) {
    rewritelab_fail("oscar: oscar_wrap was given memory that is not from oscar_pool");
  }
  return make_pooled(object, size, site);
}

static uintptr_t unwrap(uintptr_t alias, uintptr_t site) {
  if (kind_at(alias) != KIND_POOLED) stop_invalid(alias, site);
  const struct found found = live_object(alias, "double free", site);
  const uintptr_t canonical = found.cell->canonical;
  free_object(found, site);
  return canonical;
}

int answers_pool_request(const struct rewritelab_call* call, long* result) {
  const unsigned request = call->arguments[2];
  if (call->number != SYS_madvise || request < OSCAR_POOL || request > OSCAR_UNWRAP) return 0;
  const uintptr_t address = call->arguments[0], size = call->arguments[1];
  const uintptr_t site = plain_return_address(call->arguments[3]);
  enter_heap();
  if (request == OSCAR_POOL) {
    *result = size != 0 && can_have(size) ? (long)add_pool(round_up(size, settings.page)) : 0;
    if (*result == 0) *result = OSCAR_NO_POOL;
  } else {
    *result = (long)(request == OSCAR_WRAP ? wrap(address, size, site) : unwrap(address, site));
  }
  release_lock(&heap_lock);
  return 1;
}
