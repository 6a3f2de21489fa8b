// Where a call comes from does not settle it: musl's loader is also its C library, and glibc's
// serves dlopen. So this reads what a loader tells debuggers, through the program's DT_DEBUG entry.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/fault/loading.h"

#include <linux/auxvec.h>
#include <linux/elf.h>

struct fact {
  uintptr_t type, value;
};

// struct r_debug of <link.h>.
struct loader_state {
  int version;
  uintptr_t modules, breakpoint;
  int is_changing;
};

// Null once the program is loaded.
static const struct fact* _Atomic facts;

void watch_loading(char** environment) {
  while (*environment != NULL) ++environment;
  facts = (const struct fact*)(environment + 1);
}

static const Elf64_Dyn* dynamic_section(const struct fact* fact) {
  const Elf64_Phdr* headers = NULL;
  size_t count = 0;
  for (; fact->type != AT_NULL; ++fact) {
    if (fact->type == AT_PHDR) headers = (const Elf64_Phdr*)fact->value;
    if (fact->type == AT_PHNUM) count = fact->value;
  }
  uintptr_t bias = 0;
  for (size_t i = 0; headers != NULL && i < count; ++i) {
    if (headers[i].p_type == PT_PHDR) bias = (uintptr_t)headers - headers[i].p_vaddr;
    if (headers[i].p_type == PT_DYNAMIC) return (const Elf64_Dyn*)(bias + headers[i].p_vaddr);
  }
  return NULL;
}

static bool loader_is_done(const struct fact* fact) {
  Elf64_Dyn entry;
  struct loader_state state;
  for (uintptr_t at = (uintptr_t)dynamic_section(fact);; at += sizeof entry) {
    if (rewritelab_read(&entry, at, sizeof entry) != sizeof entry) return false;
    if (entry.d_tag == DT_NULL) return false;
    if (entry.d_tag == DT_DEBUG) break;
  }
  return rewritelab_read(&state, entry.d_un.d_ptr, sizeof state) == sizeof state &&
         state.version != 0 && !state.is_changing;
}

bool is_loading(const struct rewritelab_call* call) {
  const struct fact* fact = facts;
  if (fact == NULL) return false;
  if ((call->flags & REWRITELAB_FROM_LOADER) && !loader_is_done(fact)) return true;
  facts = NULL;
  return false;
}
