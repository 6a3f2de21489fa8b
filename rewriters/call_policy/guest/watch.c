// SPDX-License-Identifier: MIT
#include "rewriters/call_policy/guest/watch.h"

#include "rewriters/runtime/line.h"

enum { ANONYMOUS = 0x20, INTERPRETER_BASE = 7 };

// The plugin's own data is sealed, so these lie in mappings of their own.
static struct space* space;
const struct space* watched_space;
static int* changer;  // the process of the thread that is changing the space

static void allow(int protection) {
  if (system_call(SYS_mprotect, (long)space, sizeof *space, protection, 0, 0, 0) != 0) {
    rewritelab_fail("cannot protect the system-call policy's record of the code");
  }
}

static void* fresh_memory(size_t size) {
  const long address =
      system_call(SYS_mmap, 0, (long)size, PROTECT_READ_WRITE, MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(address)) rewritelab_fail("no memory for the system-call policy");
  return (void*)address;
}

static size_t read_file(const struct file* file, void* to, uint64_t offset, size_t size) {
  const long got =
      system_call(SYS_pread64, file->descriptor, (long)to, (long)size, (long)offset, 0, 0);
  return got < 0 ? 0 : got;
}

static size_t read_image(const struct file* file, void* to, uint64_t offset, size_t size) {
  return rewritelab_read(to, file->descriptor + offset, size);
}

__attribute__((noreturn)) static void refuse(const char* name) {
  struct line line;
  start_line(&line, name);
  add_text(&line, " is not the file that the system-call policy was derived from; rewrite again");
  line.text[line.size] = 0;
  rewritelab_fail(line.text);
}

void start_watching(void) {
  const struct policy* policy = the_policy();
  watched_space = space = fresh_memory(sizeof *space);
  changer = fresh_memory(sizeof *changer);
  add_module(policy, space, policy->program, rewritelab_services.bias);
  add_own_code(space, rewritelab_services.own_begin, rewritelab_services.own_end);
  // A dynamic program's stays open until its loader, which is mapped after this, has been found.
  space->lacks_loader = policy->loader != policy->program;
  if (!space->lacks_loader) allow(PROTECT_READ);
  rewritelab_services.seal();
}

void find_loader(void) {
  const struct policy* policy = the_policy();
  const uintptr_t* fact = rewritelab_services.stack + rewritelab_services.stack[0] + 2;
  while (*fact++ != 0) continue;
  while (fact[0] != 0 && fact[0] != INTERPRETER_BASE) fact += 2;
  const struct file image = {read_image, (long)fact[1]};
  if (fact[0] == 0 || image.descriptor == 0) {
    rewritelab_fail("a program with a system-call policy cannot be started by way of its loader");
  }
  const struct module* loader = &ROWS(policy, struct module, policy->modules)[policy->loader];
  if (!is_module(loader, &image)) refuse(text_at(policy, loader->name));
  add_module(policy, space, policy->loader, image.descriptor);
  space->lacks_loader = 0;
  allow(PROTECT_READ);
}

// A forked child may find its parent's mark there, which no thread of its own will clear.
static void start_changing(void) {
  const int own = process_id();
  while (__atomic_exchange_n(changer, own, __ATOMIC_SEQ_CST) == own) yield();
  allow(PROTECT_READ_WRITE);
}

long perform_mapping_of_code(struct rewritelab_call* call) {
  const long result = rewritelab_services.perform(call);
  if (is_error(result)) return result;
  const int maps = call->number == SYS_mmap;
  const uintptr_t begin = maps ? result : call->arguments[0], end = begin + call->arguments[1];
  const struct region* known = region_at(space, begin);
  if (!maps && known != NULL && (known->module >= 0 || end <= known->end)) return result;

  start_changing();
  if (maps && (call->arguments[3] & ANONYMOUS) == 0) {
    const struct file file = {read_file, call->arguments[4]};
    const char* stale = add_mapped_file(the_policy(), space, &file, call->arguments[5], begin, end);
    if (stale != NULL) refuse(stale);
  } else {
    add_foreign_code(space, begin, end);
  }
  allow(PROTECT_READ);
  __atomic_store_n(changer, 0, __ATOMIC_SEQ_CST);
  return result;
}
