// Detours the functions that the plugin has named, in each module that defines them.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum { MOST_WISHES = 1024 };

struct wish {
  const char *library, *name;
  function_found* found;
  void* context;
  // In the module at hand:
  uintptr_t function;
  uint8_t room, is_resolver;
  void* resolver;
};

static struct wish* wishes;
static size_t wish_count;

void want_function(const char* library, const char* name, function_found* found, void* context) {
  if (process.id != 0) fail("a plugin can hook functions only at its start");
  if (wishes == NULL) wishes = allocate(MOST_WISHES * sizeof *wishes);
  if (wish_count == MOST_WISHES) fail("a plugin can hook at most 1024 functions");
  wishes[wish_count++] = (struct wish){library, name, found, context, 0, 0, 0, NULL};
}

int wants_functions(void) { return wish_count != 0; }

// Of a name's versions, the default one.
static const struct symbol* find_symbol(const struct file* file, uint32_t type, const char* name) {
  enum { SECTION_VERSIONS = 0x6fffffff, HIDDEN = 0x8000 };
  const struct section* table = find_section(file, type);
  size_t count = 0, versioned = 0;
  const struct symbol* symbols = section_entries(file, table, sizeof *symbols, &count);
  const uint16_t* versions =
      section_entries(file, type == SECTION_SYMBOLS ? NULL : find_section(file, SECTION_VERSIONS),
                      sizeof *versions, &versioned);
  for (size_t i = 0; i < count; ++i) {
    const int kind = symbols[i].information & 15;
    if (symbols[i].section == 0 || (kind != SYMBOL_FUNCTION && kind != SYMBOL_RESOLVER)) continue;
    const char* rest = after_prefix(section_text(file, table, symbols[i].name), name);
    if (rest != NULL && *rest == 0 && (i >= versioned || (versions[i] & HIDDEN) == 0)) {
      return &symbols[i];
    }
  }
  return NULL;
}

static int is_meant(const char* wanted, const char* library) {
  if (wanted == NULL) return 1;
  return *wanted == 0 ? *library == 0 : after_prefix(library, wanted) != NULL;
}

void find_functions(const struct file* file, const struct code* code, const char* library) {
  for (struct wish* wish = wishes; wish < wishes + wish_count; ++wish) {
    if (!is_meant(wish->library, library)) continue;
    const struct symbol* symbol = find_symbol(file, SECTION_DYNAMIC_SYMBOLS, wish->name);
    if (symbol == NULL) symbol = find_symbol(file, SECTION_SYMBOLS, wish->name);
    const uintptr_t address = symbol == NULL ? 0 : file->bias + symbol->address;
    if (address < code->begin || address >= code->end) continue;
    if (find_section(file, SITES_SECTION) != NULL) {
      give_up("another defense has moved the function ", wish->name);
    }
    const uintptr_t size = symbol->size != 0 ? symbol->size : LONGEST_WINDOW;
    start_exploring(code);
    wish->room = measure_prologue(address, size < code->end - address ? address + size : code->end);
    wish->function = address;
    wish->is_resolver = (symbol->information & 15) == SYMBOL_RESOLVER;
  }
}

// An IFUNC's symbol is a resolver, which picks the function. Its stand-in must know which it is.
typedef void* resolver(long, long, long);
static struct wish* resolved[16];

__attribute__((noinline)) static void* resolve(long first, long second, long third, int number) {
  const struct wish* wish = resolved[number];
  return wish->found(((resolver*)wish->resolver)(first, second, third), wish->context);
}

#define EACH_RESOLVER(DO) \
  DO(0)                   \
  DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define DEFINE_RESOLVER(number) \
  static void* resolve_##number(long a, long b, long c) { return resolve(a, b, c, number); }
EACH_RESOLVER(DEFINE_RESOLVER)

static void* stand_in_for_resolver(void* original, void* context) {
  struct wish* wish = context;
  wish->resolver = original;
#define TRY_RESOLVER(number)                                \
  if (resolved[number] == NULL || resolved[number] == wish) \
    return resolved[number] = wish, (void*)resolve_##number;
  EACH_RESOLVER(TRY_RESOLVER)
  give_up("at most 16 functions that a resolver picks can be hooked, and one more is ", wish->name);
}

void patch_functions(const struct code* code) {
  for (struct wish* wish = wishes; wish < wishes + wish_count; ++wish) {
    const uintptr_t function = wish->function, page = function & -fixed.page;
    if (function == 0) continue;
    wish->function = 0;
    const uintptr_t end =
        code->end - function < LONGEST_WINDOW ? code->end : function + LONGEST_WINDOW;
    protect(page, end, PROTECT_ALL);
    if (!patch_function(function, wish->room, code->end,
                        wish->is_resolver ? stand_in_for_resolver : wish->found,
                        wish->is_resolver ? wish : wish->context)) {
      give_up("the first instruction cannot be moved out of ", wish->name);
    }
    flush_code(function, end);
    protect(page, end, code->protection);
  }
  close_pools();
}
