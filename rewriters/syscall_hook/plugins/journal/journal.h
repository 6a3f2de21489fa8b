// What a plugin needs to keep a log from inside a program: a record for each thread, and a
// descriptor that the program neither notices nor can take away. Both last through fork and execve.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/plugins/format/format.h"

#define SYSTEM(name, ...) SYSTEM_(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSTEM_(number, a, b, c, d, e, f, ...) \
  rewritelab_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

// What a thread takes along when it executes a program with the same plugin.
struct history {
  uint32_t lineage;  // the same in every run in which its ancestors spawn in the same order
  uint32_t children;
  uint64_t draws;  // the plugin's own count
};

struct thread {
  _Atomic int id;  // 0 if the record is free
  int process;
  struct thread* next;
  struct history history;
  // Zero, unless it shares our memory and not our descriptors, as the child of a vfork does.
  int own_descriptor;
  int letter;  // the descriptor that exec.c holds during an execve, or zero
  _Atomic int writing_to;
  _Atomic int state;  // the plugin's, as is `pending`
  void* pending;
};

enum { NO_DESCRIPTOR = -1 };

// ---- threads.c

// Whether there are, or were, other threads or processes in the log.
extern _Atomic bool crowded;

struct thread* this_thread(void);
// Goes through the records of all threads in this memory, starting from null.
struct thread* next_thread(struct thread* thread);
// If it comes back, because a signal came first, the thread has a new record.
long perform_exit(struct rewritelab_call* call, struct thread* self);
long perform_spawn(struct rewritelab_call* call, struct thread* parent);

// ---- output.c

// `path` is null for stderr. Does not return if the file cannot be opened.
void open_journal(const char* plugin, const char* path);
void take_over_journal(int descriptor);
// Looks again at what a write to the log could do to the program.
void examine_journal(void);
bool journal_is_terminal(void);
// Starts a line, with "[pid N]" if it needs that.
void start_entry(struct line* line, const struct thread* thread);
void write_text(struct thread* self, const char* text, size_t size);
// Ends it and writes it in one piece.
void write_line(struct thread* self, struct line* line);

// ---- descriptor.c

int journal_descriptor(const struct thread* self);
void set_journal_descriptor(int descriptor);
// A copy that is out of the program's way; or NO_DESCRIPTOR.
int copy_aside(int descriptor);
// In place of rewritelab_perform. It may change `call`.
long perform_beside_journal(struct rewritelab_call* call, const struct call_signature* signature,
                            struct thread* self);

// ---- exec.c

// Goes on where the program before the last execve stopped, if that had the same plugin and
// `options`, which end with null. `seed` is the plugin's, and is taken along too.
bool resume_journal(const char* const* options, uint64_t* seed);
// False if the file is not there, as with most of those that a search of PATH tries.
bool may_execute(const struct rewritelab_call* call);
long perform_exec(struct rewritelab_call* call, struct thread* self);
// For rewritelab_on_unhooked: a program without the hook inherits nothing of ours.
void withhold_journal(struct thread* self);
