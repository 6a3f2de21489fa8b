// Turns a follower into the program in OUT.libs/variantN, without execve.
//
// qemu-user cannot execute a file of a foreign ISA, so the follower maps the file as the kernel
// would. That may replace the very code that does it, so the calls are listed first, and made by a
// copy of one small function. The stack and the heap stay where the leader has them.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <linux/auxvec.h>
#include <linux/elf.h>

enum { MOST_SEGMENTS = 48, LONGEST_PATH = 4096, LARGEST_PAGE = 65536 };
enum {
  DEFERRED_INTERPRETER = PT_LOOS + 0x726c,
  RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};

struct image {
  long descriptor;
  Elf64_Ehdr header;
  Elf64_Phdr segments[MOST_SEGMENTS];
  uintptr_t begin, end, alignment, headers;
};

struct plan {
  uintptr_t entry, *stack;
  size_t count;
  long calls[(5 * MOST_SEGMENTS) + 2][7];
};

#define PLAN(plan, name, ...)                                                       \
  memcpy((plan)->calls[(plan)->count++], (const long[7]){__NR_##name, __VA_ARGS__}, \
         sizeof *(plan)->calls)

extern const char __start_mvx_mover[], __stop_mvx_mover[];

// It must refer to nothing outside itself.
__attribute__((section("mvx_mover"), used, retain, flatten)) static void carry_out(
    const struct plan* plan) {
  for (size_t i = 0; i < plan->count; ++i) {
    const long* call = plan->calls[i];
    if (is_failure(system_call(call[0], call[1], call[2], call[3], call[4], call[5], call[6])))
      OWN(exit_group, 1);
  }
  start_program(plan->entry, plan->stack);
}

static uintptr_t* fact(uintptr_t* stack, uintptr_t key) {
  uintptr_t* word = stack + stack[0] + 2;
  while (*word != 0) ++word;
  for (++word; word[0] != 0; word += 2) {
    if (word[0] == key) return word + 1;
  }
  give_up("the auxiliary vector is incomplete");
}

static bool read_at(const struct image* image, void* to, size_t size, uint64_t offset) {
  return OWN(pread64, image->descriptor, to, size, offset) == (long)size;
}

static NORETURN void cannot_load(const char* path) {
  static const char advice[] =
      "keep OUT.libs beside the program, and start that directly; cannot load ";
  char reason[sizeof advice + LONGEST_PATH];
  memcpy(reason, advice, sizeof advice);
  memcpy(reason + sizeof advice - 1, path, strlen(path) + 1);
  give_up(reason);
}

// Variant 0 is the program's own file. The others are found as the loader finds $ORIGIN.
static void find_variant(int index, char path[LONGEST_PATH]) {
  static const char own[] = "/proc/self/exe";
  char name[] = "/variant0";
  const char* folder = rewritelab_option("folder");
  const size_t length = strlen(folder);
  memcpy(path, own, sizeof own);
  if (index == 0) return;
  long size = OWN(readlinkat, AT_FDCWD, own, path, LONGEST_PATH - length - sizeof name);
  if (size <= 0) give_up("it needs /proc to find the variants");
  while (size > 0 && path[size - 1] != '/') --size;
  name[sizeof name - 2] += index;
  memcpy(path + size, folder, length + 1);
  memcpy(path + size + length, name, sizeof name);
}

static void open_variant(int index, struct image* image) {
  char path[LONGEST_PATH];
  find_variant(index, path);
  *image = (struct image){OWN(openat, AT_FDCWD, path, O_RDONLY), .begin = UINTPTR_MAX};
  const Elf64_Ehdr* header = &image->header;
  if (!read_at(image, &image->header, sizeof *header, 0) ||
      memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > MOST_SEGMENTS ||
      !read_at(image, image->segments, header->e_phnum * sizeof(Elf64_Phdr), header->e_phoff)) {
    cannot_load(path);
  }
  for (const Elf64_Phdr* at = image->segments; at < image->segments + header->e_phnum; ++at) {
    if (at->p_type != PT_LOAD) continue;
    image->begin = least(image->begin, at->p_vaddr);
    if (at->p_vaddr + at->p_memsz > image->end) image->end = at->p_vaddr + at->p_memsz;
    if (at->p_align > image->alignment) image->alignment = at->p_align;
    if (header->e_phoff - at->p_offset < at->p_filesz)
      image->headers = at->p_vaddr + header->e_phoff - at->p_offset;
  }
  if (image->headers == 0) cannot_load(path);
}

// musl's loader is its C library too, whose calls are the program's.
static bool has_separate_loader(const struct image* image) {
  static const char glibcs[] = "ld-linux";
  for (const Elf64_Phdr* at = image->segments; at < image->segments + image->header.e_phnum; ++at) {
    char path[LONGEST_PATH];
    const size_t size = least(at->p_filesz, sizeof path);
    if (at->p_type != PT_INTERP && at->p_type != DEFERRED_INTERPRETER) continue;
    if (!read_at(image, path, size, at->p_offset)) continue;
    for (size_t i = 0; i + sizeof glibcs <= size; ++i) {
      if (memcmp(path + i, glibcs, sizeof glibcs - 1) == 0) return true;
    }
  }
  return false;
}

bool check_variants(int followers) {
  struct image image;
  bool has_loader = false;
  for (int index = 1; index <= followers; ++index) {
    open_variant(index, &image);
    has_loader |= has_separate_loader(&image);
    OWN(close, image.descriptor);
  }
  return has_loader;
}

static void plan_segment(struct plan* plan, const struct image* image, const Elf64_Phdr* segment,
                         long bias, long page) {
  const long start = bias + (long)segment->p_vaddr, begin = start & -page;
  const long file_end = start + (long)segment->p_filesz;
  const long end = (start + (long)segment->p_memsz + page - 1) & -page;
  const long offset = (long)segment->p_offset - (start - begin);
  const long zeros = segment->p_memsz > segment->p_filesz ? file_end & -page : end;
  const int protection = (segment->p_flags & PF_R ? PROT_READ : 0) |
                         (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
  if (begin < zeros)
    PLAN(plan, mmap, begin, zeros - begin, protection, MAP_PRIVATE | MAP_FIXED, image->descriptor,
         offset);
  if (zeros == end) return;
  PLAN(plan, mmap, zeros, end - zeros, protection, RESERVED | MAP_FIXED, -1);
  if (segment->p_filesz == 0) return;
  PLAN(plan, mprotect, zeros, page, PROT_READ | PROT_WRITE);
  PLAN(plan, pread64, image->descriptor, zeros, file_end - zeros, offset + (zeros - begin));
  PLAN(plan, mprotect, zeros, page, protection);
}

static long make_room(const struct image* image, uintptr_t page) {
  if (image->header.e_type == ET_EXEC) {
    // A larger file reaches into the heap, which is still empty and can begin later.
    if ((uintptr_t)OWN(brk, 0) < image->end) OWN(brk, (image->end + page - 1) & -page);
    return 0;
  }
  const uintptr_t alignment = image->alignment > page ? image->alignment : page;
  const uintptr_t begin = image->begin & -alignment;
  const long place = OWN(mmap, 0, image->end - begin + alignment, PROT_NONE, RESERVED, -1);
  if (is_failure(place)) give_up("it cannot reserve addresses for its variant; raise ulimit -v");
  return (long)(((place + alignment - 1) & -alignment) - begin);
}

void enter_variant(uintptr_t* stack) {
  const long page = (long)*fact(stack, AT_PAGESZ);
  struct image old, image;
  open_variant(0, &old);
  OWN(close, old.descriptor);
  open_variant(self->index, &image);
  const long bias = make_room(&image, page);
  char* mover = allocate(LARGEST_PAGE + sizeof(struct plan), MAP_PRIVATE);
  if (mover == NULL) give_up("it has no memory to load its variant");
  memcpy(mover, __start_mvx_mover, __stop_mvx_mover - __start_mvx_mover);
  OWN(mprotect, mover, LARGEST_PAGE, PROT_READ | PROT_EXEC);
  flush_code((uintptr_t)mover, (uintptr_t)mover + page);

  // No address in the leader's image may mean anything here.
  struct plan* plan = (struct plan*)(mover + LARGEST_PAGE);
  const long old_bias = (long)(*fact(stack, AT_PHDR) - old.headers);
  const long old_begin = (old_bias + (long)old.begin) & -page;
  PLAN(plan, mmap, old_begin, old_bias + (long)old.end - old_begin, PROT_NONE, RESERVED | MAP_FIXED,
       -1);
  for (const Elf64_Phdr* at = image.segments; at < image.segments + image.header.e_phnum; ++at) {
    if (at->p_type == PT_LOAD) plan_segment(plan, &image, at, bias, page);
  }
  PLAN(plan, close, image.descriptor);
  plan->stack = stack;
  plan->entry = *fact(stack, AT_ENTRY) = bias + image.header.e_entry;
  *fact(stack, AT_PHDR) = bias + image.headers;
  *fact(stack, AT_PHNUM) = image.header.e_phnum;
  *fact(stack, AT_FLAGS) = (uintptr_t)self;

  // It stands until the variant's own plugin has started.
  static const char excuse[] = "its variant does not start; rewrite the program again";
  memcpy(own_lane()->remark, excuse, sizeof excuse);
  own_lane()->gave_up = true;
  ((__typeof__(carry_out)*)(mover + ((const char*)carry_out - __start_mvx_mover)))(plan);
  __builtin_unreachable();
}

// The kernel puts at most a flag or two into AT_FLAGS.
struct variant* handed_over(uintptr_t* stack) {
  uintptr_t* flags = fact(stack, AT_FLAGS);
  if (*flags < LARGEST_PAGE) return NULL;
  struct variant* variant = (struct variant*)*flags;
  *flags = 0;
  struct lane* lane = &variant->team->lanes[variant->index];
  lane->gave_up = lane->remark[0] = 0;
  return variant;
}
