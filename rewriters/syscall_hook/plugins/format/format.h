// Writes system calls, signals and errors as strace does.
//
// The program's memory is only ever copied, so a bad pointer comes out as an address.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/plugins/calls/calls.h"

// ---- memory.c

// As rewritelab_read.
size_t read_memory(void* to, uintptr_t from, size_t size);
// Makes that faster, for a plugin that notes each call twice: before it, with zero, and after.
void keep_readable_pages(const void* stack);
void note_call(const struct call_signature* signature, long result);

// ---- line.c

enum { LONGEST_LINE = 32768, MOST_SHOWN = 32 };

struct line {
  size_t length;
  size_t limit;  // what does not fit is dropped
  bool cut;      // something was
  char text[LONGEST_LINE];
};

static inline void start_line(struct line* line, size_t limit) {
  line->length = 0;
  line->limit = limit;
  line->cut = false;
}

static inline void put_character(struct line* line, char character) {
  if (line->length < line->limit) {
    line->text[line->length++] = character;
  } else {
    line->cut = true;
  }
}

void put(struct line* line, const char* text);
void put_unsigned(struct line* line, uint64_t value);
void put_signed(struct line* line, int64_t value);
void put_hex(struct line* line, uint64_t value);
void put_address(struct line* line, uintptr_t address);

// Every value is a long. %d, %u, %x and %p are the four above, %o is a mode, %s is a string of our
// own, and %v takes two values: an enum value_type, and a value of that type.
#define PRINT(line, format, ...) print_values(line, format, (const long[]){__VA_ARGS__})
void print_values(struct line* line, const char* format, const long* values);

// Of our own memory.
void put_quoted(struct line* line, const void* bytes, size_t size);
void put_padded_string(struct line* line, const char* text, size_t most);
// Of the program's.
void put_string(struct line* line, uintptr_t address, size_t most);
void put_bytes(struct line* line, uintptr_t address, size_t size, bool in_hex);
// Copies a structure; or else puts its address, and gives false.
bool fetch(struct line* line, void* to, uintptr_t address, size_t size);

// ---- names.c

// The sets of names that only fields and results have.
// clang-format off
enum {
  TYPE_ACTION_FLAGS = TYPE_COUNT, TYPE_CONTROL_KIND, TYPE_EPOLL_EVENTS, TYPE_FILE_KIND,
  TYPE_FILE_SYSTEM, TYPE_IP_OPTION, TYPE_IPV6_OPTION, TYPE_LOCK_KIND, TYPE_MOUNT_STATE,
  TYPE_NETLINK_PROTOCOL, TYPE_POLL_EVENTS, TYPE_RESOLVE_FLAGS, TYPE_STACK_FLAGS,
  TYPE_STATX_ATTRIBUTES, TYPE_TCP_OPTION, ALL_TYPES
};
// clang-format on

void put_value(struct line* line, int type, long value);

// ---- errors.c

// As in "ENOENT (No such file or directory)".
void put_error(struct line* line, int error);
const char* error_name(int error);  // null for a number that has none
const char* error_text(int error);

// ---- signals.c

void put_signal(struct line* line, int signal);
void put_signal_set(struct line* line, uint64_t set);
void put_signal_information(struct line* line, const void* information);
void put_signal_action(struct line* line, const void* action);
void put_restored_mask(struct line* line, uintptr_t context);
void put_wait_status(struct line* line, int status);

// ---- structures.c

// An item of this type and size, which was copied to `item`.
void put_item(struct line* line, int type, const void* item, size_t size);
bool is_structure(int type);
void put_array(struct line* line, int type, uintptr_t address, size_t size, size_t count);
void put_bit_set(struct line* line, uintptr_t address, size_t bits);
void put_clone_arguments(struct line* line, uintptr_t address, size_t size);

// ---- sockets.c

// `filled` is how many bytes of the buffers hold data.
void put_vectors(struct line* line, uintptr_t address, size_t count, size_t filled);
void put_message(struct line* line, uintptr_t address, size_t filled, int name_room);
void put_messages(struct line* line, uintptr_t address, size_t count, bool received);
void put_socket_address(struct line* line, uintptr_t address, size_t size);

// ---- call.c

// One call on its way into a line.
struct shown_call {
  const struct rewritelab_call* call;
  const struct call_signature* signature;
  int next;       // the first argument that is not in the line yet
  int name_room;  // a socklen_t, as it was before the call
  bool separate;  // the next argument needs a comma
  bool returned;
  long result;
};

// Puts the name and the arguments that are known before the call.
void put_entry(struct line* line, struct shown_call* shown, const struct rewritelab_call* call,
               const struct call_signature* signature);
// Each puts the rest, up to the end of the result.
void put_exit(struct line* line, struct shown_call* shown, long result);
void put_no_return(struct line* line, struct shown_call* shown);
