// Patches the program, its loader and its libraries.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

static int is_code(const struct segment* segment) {
  return segment->type == SEGMENT_LOADED && (protection_of(segment) & PROTECT_EXECUTE) != 0;
}

static struct code code_of(const struct segment* segment, uintptr_t bias, unsigned flags) {
  const uintptr_t begin = bias + segment->address, end = begin + segment->size;
  return (struct code){begin, end, end, protection_of(segment), .flags = flags};
}

static void remember(const struct code* code) {
  set_region((struct region){code->begin & -fixed.page, round_up(code->end, fixed.page),
                             REGION_FILE, code->protection, 0});
}

// A library without a name of its own is still not the program.
static const char* soname_of(const struct file* file) {
  enum { TAG_SONAME = 14 };
  const struct section* dynamic = find_section(file, SECTION_DYNAMIC);
  size_t count = 0;
  const uint64_t* pairs = section_entries(file, dynamic, 2 * sizeof *pairs, &count);
  for (size_t i = 0; i < count; ++i) {
    if (pairs[2 * i] == TAG_SONAME) return section_text(file, dynamic, pairs[(2 * i) + 1]);
  }
  return "?";
}

static void hook_library_code(const struct file* file, const struct code* code) {
  const struct section* listing = find_section(file, SITES_SECTION);
  size_t count = 0;
  const struct listed_site* list = section_entries(file, listing, sizeof *list, &count);
  if (wants_functions()) find_functions(file, code, soname_of(file));
  patch_sites(code, listing != NULL ? listed_sites(list, count, file->bias, code)
                                    : sites_in_file(file, code));
  patch_functions(code);
}

// Loaders map all of a file as its first segment, and then the others over that.
int hook_mapping(long descriptor, uint64_t offset, const struct code* mapping) {
  struct file file;
  if (!open_file(&file, descriptor)) return 0;
  size_t count = 0;
  const struct segment* segment = file_segments(&file, &count);
  for (; count != 0; --count, ++segment) {
    if (is_code(segment) && offset >= (segment->offset & -fixed.page) &&
        offset < segment->offset + segment->file_size && segment->offset < file.size &&
        segment->file_size <= file.size - segment->offset) {
      break;
    }
  }
  if (count != 0) {
    file.bias = mapping->begin - offset + segment->offset - segment->address;
    struct code code = code_of(segment, file.bias, 0);
    code.limit = code.end = code.begin + segment->file_size;
    if (code.begin < mapping->begin) code.begin = mapping->begin;
    if (code.end > mapping->end) code.limit = code.end = mapping->end;
    code.protection = mapping->protection;
    const int is_hidden = (code.protection & PROTECT_READ) == 0;
    if (is_hidden) protect(mapping->begin, mapping->end, PROTECT_READ_EXECUTE);
    hook_library_code(&file, &code);
    if (is_hidden) protect(mapping->begin, mapping->end, code.protection);
    remember(mapping);
  }
  close_file(&file);
  return count != 0;
}

static int open_path(struct file* file, const char* path, uintptr_t bias) {
  const long descriptor = open_to_read(path);
  if (is_error(descriptor)) return 0;
  const int opened = open_file(file, descriptor);
  system_call(SYSCALL_CLOSE, descriptor, 0, 0, 0, 0, 0);
  file->bias = bias;
  return opened;
}

void hook_loaded_file(const char* path, uintptr_t bias, unsigned flags) {
  struct file file;
  if (!open_path(&file, path, bias)) {
    if (flags == REWRITELAB_FROM_LOADER) give_up("cannot read the dynamic loader ", path);
    return;  // the vDSO has no file
  }
  size_t count = 0;
  const struct segment* segments = file_segments(&file, &count);
  for (size_t i = 0; i < count; ++i) {
    if (!is_code(&segments[i])) continue;
    const struct code code = code_of(&segments[i], bias, flags);
    hook_library_code(&file, &code);
    remember(&code);
  }
  close_file(&file);
}

static void hook_own_code(const uint8_t* begin, const uint8_t* end, unsigned flags) {
  const struct code code = {(uintptr_t)begin, (uintptr_t)end, (uintptr_t)end, PROTECT_READ_EXECUTE,
                            .flags = flags};
  patch_sites(&code, sites_in_stubs(&code));
}

// The rewriter has listed its sites, but only the file has its symbols.
void hook_program(const struct segment* segments, size_t count) {
  add_pool(fixed.bias + hook_record.pool);
  hook_own_code(hook_own_sites, hook_own_sites_end, 0);
  hook_own_code(hook_vdso_sites, hook_vdso_sites_end, REWRITELAB_FROM_VDSO);

  struct file file;
  const int has_symbols = wants_functions();
  if (has_symbols && !open_path(&file, "/proc/self/exe", fixed.bias) &&
      !open_path(&file, (const char*)*fact((uintptr_t*)fixed.stack, AT_EXECFN), fixed.bias)) {
    fail("cannot read the program's symbols");
  }
  const struct listed_site* list = (const void*)(fixed.bias + hook_record.sites.begin);
  const size_t listed = (hook_record.sites.end - hook_record.sites.begin) / sizeof *list;
  for (size_t i = 0; i < count; ++i) {
    if (!is_code(&segments[i])) continue;
    const struct code code = code_of(&segments[i], fixed.bias, 0);
    if (has_symbols) find_functions(&file, &code, "");
    patch_sites(&code, listed_sites(list, listed, fixed.bias, &code));
    patch_functions(&code);
    remember(&code);
  }
  if (has_symbols) close_file(&file);
}
