// The contract between the hook's runtime and a built plugin.
//
// A plugin is a static PIE whose only relocations are relative ones, which the runtime applies. Its
// entry point is a `plugin_entry`. Users keep built plugins, so both tables only ever grow at the
// end.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/include/rewritelab_plugin.h"

// This section holds the version, as 32 bits. It tells a plugin from a program.
#define PLUGIN_SECTION ".rewritelab.plugin"
enum { PLUGIN_VERSION = 1 };

// Called once for each module that defines the function. Returns the replacement.
typedef void* function_found(void* original, void* context);

struct hook_services {
  long (*perform)(struct rewritelab_call* call);
  void (*hook_function)(const char* library, const char* name, function_found* found,
                        void* context);
  size_t (*read)(void* to, uintptr_t from, size_t size);
  __attribute__((noreturn)) void (*stop)(const char* detail);
  __attribute__((noreturn)) void (*fail)(const char* reason);
  const char* options;  // each is key=value and a zero byte, and an empty one ends them
  uintptr_t* stack;     // as the kernel made it: argc, argv, the environment, the auxiliary vector
  const void* attachment;        // what the rewriter was given for the plugin; read-only
  uintptr_t bias;                // the program's
  uintptr_t own_begin, own_end;  // around the runtime, its first pool and the plugin
  // Gives the address after the program's instruction, and the stack pointer, frame pointer and
  // link register (or 0) that the program has there.
  void (*frame_of)(const struct rewritelab_call* call, uintptr_t registers[4]);
  // For the end of the plugin's start. From then on its data is read-only, and so are the records
  // of the detours while the runtime is not changing them.
  void (*seal)(void);
};

// Null where the plugin has none.
struct hook_callbacks {
  long (*on_call)(struct rewritelab_call* call);
  void (*on_child)(const struct rewritelab_call* clone);
  void (*on_signal)(int signal, const void* information);
  uint64_t (*on_counter)(uint64_t real);
  void (*on_unhooked)(const char* report);
  void (*on_death)(int signal);
};

typedef void plugin_entry(const struct hook_services* services, struct hook_callbacks* callbacks);
