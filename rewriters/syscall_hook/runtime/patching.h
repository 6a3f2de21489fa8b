// How the hook finds sites and patches them. All of it needs the lock, unless it says otherwise.
// SPDX-License-Identifier: MIT
#pragma once

#include "isa/detours.h"
#include "rewriters/syscall_hook/runtime/runtime.h"

enum { MOST_BEFORE = MOST_IN_WINDOW - 1, LONGEST_WINDOW = 24 };

// A stretch of mapped code.
struct code {
  uintptr_t begin, end;
  uintptr_t limit;  // an instruction may run on up to here
  int protection;
  unsigned flags;  // for each of its calls
  int is_generated;
  int stands_alone;  // no byte but a site's own may change
};

enum verdict { UNDECIDED, TOO_SHORT_TO_TELL, IS_CODE, IS_NO_CODE };

// Bytes that spell a system call, or a read of the counter.
struct site {
  uintptr_t address;
  uintptr_t function, function_end;  // 0 if they are not known
  uintptr_t run;                     // the start of the straight code that leads to it
  uintptr_t mapping_symbol;          // the nearest before it; odd if it marks data
  uint8_t verdict;
  uint8_t flags;  // SITE_*
  uint8_t is_closed;
  uint8_t
      before[MOST_BEFORE];  // the sizes of the instructions that may move with it, nearest first
  uint8_t after;            // and the bytes after it that no known branch enters
};

struct sites {
  struct site* all;
  size_t count;
};

enum detour_kind { DETOUR_CALL, DETOUR_COUNTER, DETOUR_FUNCTION };
enum detour_state { DETOUR_FREE, DETOUR_LIVE, DETOUR_UNDONE };

struct detour {
  uintptr_t site;
  uint8_t kind, flags, state;
  uint8_t before, size, after;  // the window, in bytes
  uint8_t patch_size;           // 0 if it is entered by a trap
  uint8_t leaves_by_trap;
  uint8_t original[LONGEST_WINDOW], patch[LONGEST_PATCH];
};

static inline uintptr_t* trampoline_word(uintptr_t address, size_t offset) {
  return (uintptr_t*)((address & -(uintptr_t)TRAMPOLINE_SIZE) + offset);
}
// Needs no lock.
static inline const struct detour* detour_of(uintptr_t in_trampoline) {
  return (const struct detour*)*trampoline_word(in_trampoline, TRAMPOLINE_DETOUR);
}

// An ELF file, mapped whole for a moment. Its bytes may be hostile.
struct file {
  const uint8_t* bytes;
  size_t size;
  uintptr_t bias;
};

struct symbol {
  uint32_t name;
  uint8_t information, visibility;
  uint16_t section;
  uint64_t address, size;
};
enum { SYMBOL_OBJECT = 1, SYMBOL_FUNCTION = 2, SYMBOL_RESOLVER = 10 };
enum { SECTION_SYMBOLS = 2, SECTION_DYNAMIC = 6, SECTION_DYNAMIC_SYMBOLS = 11 };

// files.c. What is not wholly in the file is null, or empty.
struct status {
  uint64_t device, inode, unused[4], size, rest[11];
};
struct status status_of(long descriptor);
int open_file(struct file* file, long descriptor);
void close_file(const struct file* file);
const struct segment* file_segments(const struct file* file, size_t* count);
const struct section* file_sections(const struct file* file, size_t* count);
const struct section* find_section(const struct file* file, uint32_t type);
const void* section_entries(const struct file* file, const struct section* section,
                            size_t entry_size, size_t* count);
// From the strings that `section` links to. Never null.
const char* section_text(const struct file* file, const struct section* section, size_t offset);
// Fills in the site's function, if the unwind index knows one.
void find_unwind_record(const struct file* file, struct site* site);

// exploring.c
enum { LARGEST_FUNCTION = 65536 };
// Forgets the last function, which may have been patched since.
void start_exploring(const struct code* code);
// Follows the branches of the site's function from `entry`, and judges the site if they reach it.
void explore_site(struct site* site, uintptr_t entry);
// About the last function explored: whether it reads these bytes, and whether it holds this address
// and may jump anywhere.
int explored_reads(uintptr_t begin, uintptr_t end);
int explored_jumps_indirectly(uintptr_t address);
// How many bytes at the start of a function no branch enters.
size_t measure_prologue(uintptr_t function, uintptr_t end);

// sites.c. Each judges some sites, and gives them in order.
struct sites sites_in_file(const struct file* file, const struct code* code);
struct sites listed_sites(const struct listed_site* list, size_t count, uintptr_t bias,
                          const struct code* code);
// `entry` is known to be an instruction.
struct sites sites_in_generated(const struct code* code, uintptr_t entry);
size_t count_candidates(const struct code* code);
// In the hook's own assembly, where a function is one straight run at a multiple of 16 bytes.
struct sites sites_in_stubs(const struct code* code);

// pools.c
void add_pool(uintptr_t code);
void seek_pool_near(uintptr_t address);
// Offers free trampolines to `fill`, which may write to them, until it returns true.
typedef int trampoline_filler(struct detour* detour, uintptr_t trampoline, void* context);
struct detour* take_trampoline(uintptr_t site, trampoline_filler* fill, void* context);

void open_pool_of(const struct detour* detour);
void close_pools(void);
// If the plugin has asked for it, the records are read-only but from the first to the second.
void set_state(struct detour* detour, enum detour_state state);
void seal_detours(void);
// Around the mapping of a module, where jumps are short: leaves a gap beside it.
uintptr_t hold_room_for_pool(void);
void release_room_for_pool(uintptr_t room);
void free_detours(uintptr_t begin, uintptr_t end, const struct detour* in_use);
// These need no lock. The first gives each detour in use whose site lies in the range.
struct detour* next_detour(const struct detour* previous, uintptr_t begin, uintptr_t end);
uintptr_t trampoline_of(const struct detour* detour);
int is_trampoline(uintptr_t address);

// detours.c
void patch_sites(const struct code* code, struct sites sites);
// Sends the function to what `replace` gives, and says whether it could. The code is writable.
int patch_function(uintptr_t function, size_t room, uintptr_t limit, function_found* replace,
                   void* context);
// The code is writable.
void undo_detours(uintptr_t begin, uintptr_t end);
// These are called without the lock. The first two give back an address that no detour has a hand
// in.
uintptr_t moved_address(uintptr_t original);
uintptr_t original_address(uintptr_t moved);
// Where to go on after one of the hook's own traps; 0 for any other.
uintptr_t after_trap(uintptr_t pc);

// modules.c. The first two run at the start, and need no lock.
void hook_program(const struct segment* segments, size_t count);
void hook_loaded_file(const char* path, uintptr_t bias, unsigned flags);
// False if the mapping is not the code of an ELF file.
int hook_mapping(long descriptor, uint64_t offset, const struct code* code);

// functions.c
void want_function(const char* library, const char* name, function_found* found, void* context);
int wants_functions(void);
// Before the sites are patched, and after. `library` is empty for the program.
void find_functions(const struct file* file, const struct code* code, const char* library);
void patch_functions(const struct code* code);

// regions.c
enum region_kind {
  REGION_NONE,
  REGION_FILE,     // code that was patched when it was mapped
  REGION_SHARED,   // must not be patched, and is executable only while shared.c lets it run
  REGION_UNARMED,  // generated code that is not really executable
  REGION_ARMED,    // is patched, and not really writable
  REGION_OPEN,     // is patched, and both
};
struct region {
  uintptr_t begin, end;
  int kind, protection;  // the second as the program asked
  uint64_t object;       // the same for all mappings of one piece of shared memory
};
// The part from `begin` on that is of one kind, which may be REGION_NONE. It ends by `end`.
struct region region_from(uintptr_t begin, uintptr_t end);
void set_region(struct region region);

// generated.c. They take the lock themselves.
int answer_fault(uintptr_t address, int is_unmapped, struct signal_context* context);
// Code may have been added to them, and the next call is the first chance to look.
void close_open_pages(void);
long perform_beside_code(struct slot* slot, const struct rewritelab_call* call);
// With the lock. Leaves it unarmed, with that protection in force.
void disarm(struct region region);
// With the lock, for a page that can be read. The second leaves it so.
int has_sites(struct region page, uintptr_t entry);
void patch_page(struct region page, enum region_kind kind, uintptr_t entry);

// shared.c
int answer_in_shared(struct region page, int is_fetch, struct signal_context* context);
void stop_shared_code(void);

// mappings.c
long perform_mapping(struct slot* slot, const struct rewritelab_call* call);
