// A whole call. Its arguments are put before it is made, up to the first that the kernel fills in;
// the others follow with the result.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <errno.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>

#include "rewriters/syscall_hook/plugins/format/format.h"

// Arguments leave this much of a line to the result, and that leaves some to the caller.
enum { RESULT_COLUMN = 40, RESULT_ROOM = 192, CALLER_ROOM = 64 };

static bool succeeded(const struct shown_call* shown) {
  return shown->returned && !is_failure(shown->result);
}

static void put_arguments_list(struct line* line, uintptr_t address) {
  uintptr_t next = 0;
  if (!fetch(line, &next, address, sizeof next)) return;
  put_character(line, '[');
  for (int count = 0; next != 0; ++count) {
    if (count != 0) put(line, ", ");
    if (count == MOST_SHOWN) return put(line, "...]");
    put_string(line, next, MOST_SHOWN);
    address += sizeof next;
    if (read_memory(&next, address, sizeof next) != sizeof next) next = 0;
  }
  put_character(line, ']');
}

static void put_environment(struct line* line, uintptr_t address) {
  uintptr_t next = 0;
  long count = 0;
  if (!fetch(line, &next, address, sizeof next)) return;
  while (next != 0 &&
         read_memory(&next, address + (++count * sizeof next), sizeof next) == sizeof next) {
  }
  PRINT(line, "%p /* %u var%s */", address, count, (long)(count == 1 ? "" : "s"));
}

static void put_entries(struct line* line, uintptr_t address, size_t size) {
  enum { LENGTH_OFFSET = 16 };
  long count = 0;
  uint16_t length = 1;
  for (size_t at = 0; at < size && length != 0; at += length, ++count) {
    if (read_memory(&length, address + at + LENGTH_OFFSET, sizeof length) != sizeof length) break;
  }
  PRINT(line, "%p /* %u entries */", address, count);
}

// The meaning of a few numbers depends on the argument before them.
static int type_in_context(const struct shown_call* shown, int index) {
  const int type = shown->signature->arguments[index].type;
  const int first = (int)shown->call->arguments[0];
  const int second = (int)shown->call->arguments[1];
  if (type == TYPE_PROTOCOL) {
    if (first == AF_NETLINK) return TYPE_NETLINK_PROTOCOL;
    return first == AF_INET || first == AF_INET6 ? type : TYPE_UNSIGNED;
  }
  if (type != TYPE_SOCKET_OPTION || second == SOL_SOCKET) return type;
  if (second == IPPROTO_IP) return TYPE_IP_OPTION;
  if (second == IPPROTO_IPV6) return TYPE_IPV6_OPTION;
  return second == IPPROTO_TCP ? TYPE_TCP_OPTION : TYPE_UNSIGNED;
}

static void put_fixed(struct line* line, const struct argument_type* argument, uintptr_t address) {
  long item[64];
  const int type = argument->type;
  if (type == TYPE_DESCRIPTOR) return put_array(line, type, address, sizeof(int), 2);
  if ((type == TYPE_TIMESPEC || type == TYPE_TIMEVAL) && argument->size == 32) {
    return put_array(line, type, address, 16, 2);
  }
  if (!fetch(line, item, address, argument->size)) return;
  if (!is_structure(type)) put_character(line, '[');
  put_item(line, type, item, argument->size);
  if (!is_structure(type)) put_character(line, ']');
}

static void put_length(struct line* line, int before, uintptr_t address) {
  int length = 0;
  if (!fetch(line, &length, address, sizeof length)) return;
  if (length == before) return PRINT(line, "[%d]", length);
  PRINT(line, "[%d => %d]", before, length);
}

static void put_buffer(struct line* line, const struct shown_call* shown, int index) {
  const struct argument_type* argument = &shown->signature->arguments[index];
  const uintptr_t address = shown->call->arguments[index];
  const long counter = shown->call->arguments[argument->counter];
  size_t size = buffer_size(shown->call, shown->signature, index, shown->result);
  if (argument->extent == EXTENT_LENGTH_AT && size > (size_t)shown->name_room)
    size = shown->name_room;
  long how[3];
  switch (argument->type) {
    case TYPE_BYTES: return put_bytes(line, address, size, false);
    case TYPE_BINARY: return put_bytes(line, address, size, true);
    case TYPE_PATH: return put_string(line, address, size);
    case TYPE_SOCKADDR: return put_socket_address(line, address, size);
    case TYPE_DIRENTS: return put_entries(line, address, size);
    case TYPE_CLONE_ARGS: return put_clone_arguments(line, address, size);
    case TYPE_CPU_SET: return put_bit_set(line, address, 8 * size);
    case TYPE_FD_SET: return put_bit_set(line, address, size == 0 ? 0 : (uint32_t)counter);
    case TYPE_OPEN_HOW:
      if (size < sizeof how) return put_address(line, address);
      if (fetch(line, how, address, sizeof how)) put_item(line, TYPE_OPEN_HOW, how, sizeof how);
      return;
    case TYPE_OPTION_VALUE:
      if (size == sizeof(int)) return put_array(line, TYPE_SIGNED, address, size, 1);
      return put_bytes(line, address, size, false);
    default: return put_array(line, argument->type, address, argument->size, size / argument->size);
  }
}

// Whether the kernel has written what this output points at.
static bool was_filled(const struct shown_call* shown, int type) {
  if (type == TYPE_REMAINDER) return shown->returned && shown->result == -EINTR;
  return succeeded(shown) && (shown->signature->id != CALL_wait4 || shown->result != 0);
}

static void put_argument(struct line* line, const struct shown_call* shown, int index) {
  const struct argument_type* argument = &shown->signature->arguments[index];
  long value = shown->call->arguments[index];
  const bool output = argument->access == ACCESS_WRITES;
  if (argument->extent == EXTENT_VALUE) {
    if (argument->size == 4)
      value = argument->type == TYPE_SIGNED ? (int)value : (long)(uint32_t)value;
    return put_value(line, type_in_context(shown, index), value);
  }
  if (argument->extent == EXTENT_OPAQUE) return put_value(line, argument->type, value);
  if (value == 0 || argument->type == TYPE_RECORD ||
      (output && !was_filled(shown, argument->type))) {
    return put_address(line, value);
  }
  const uint32_t count = shown->call->arguments[argument->counter];
  const size_t filled = output ? (size_t)shown->result : SIZE_MAX;
  switch (argument->extent) {
    case EXTENT_STRING:
      return put_string(line, value, argument->type == TYPE_PATH ? SIZE_MAX : MOST_SHOWN);
    case EXTENT_STRINGS:
      return argument->type == TYPE_ARGUMENTS ? put_arguments_list(line, value)
                                              : put_environment(line, value);
    case EXTENT_VECTORS: return put_vectors(line, value, count, filled);
    case EXTENT_MESSAGE: return put_message(line, value, filled, output ? shown->name_room : -1);
    case EXTENT_MESSAGES: return put_messages(line, value, output ? filled : count, output);
    case EXTENT_FIXED:
      if (index > 0 && argument[-1].extent == EXTENT_LENGTH_AT)
        return put_length(line, shown->name_room, value);
      if (shown->signature->id == CALL_epoll_ctl &&
          (int)shown->call->arguments[1] == EPOLL_CTL_DEL) {
        return put_address(line, value);
      }
      return put_fixed(line, argument, value);
    default: return put_buffer(line, shown, index);
  }
}

// strace names clone's arguments, whose order differs between ISAs.
static void put_clone(struct line* line, const struct shown_call* shown) {
  const long* arguments = shown->call->arguments;
  const long flags = arguments[0] & ~CSIGNAL;
  const long signal = arguments[0] & CSIGNAL;
  PRINT(line, "child_stack=%p, flags=", arguments[1]);
  if (flags != 0) PRINT(line, signal != 0 ? "%v|" : "%v", TYPE_CLONE_FLAGS, flags);
  if (signal != 0 || flags == 0) put_signal(line, (int)signal);
}

static void put_clone_outputs(struct line* line, const struct shown_call* shown) {
  const long* arguments = shown->call->arguments;
  if (arguments[0] & (CLONE_PARENT_SETTID | CLONE_PIDFD)) {
    put(line, ", parent_tid=");
    put_argument(line, shown, 2);
  }
  if (arguments[0] & CLONE_SETTLS) PRINT(line, ", tls=%p", arguments[CLONE_TLS_ARGUMENT]);
  if (arguments[0] & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)) {
    PRINT(line, ", child_tidptr=%p", arguments[CLONE_CHILD_ARGUMENT]);
  }
}

static void put_arguments(struct line* line, struct shown_call* shown, bool outputs_too) {
  for (; shown->next < shown->signature->count; ++shown->next) {
    const struct argument_type* argument = &shown->signature->arguments[shown->next];
    if (argument->type == TYPE_UNUSED) continue;
    if (shown->separate) put(line, ", ");
    shown->separate = false;
    if (argument->access == ACCESS_WRITES && !outputs_too) return;
    put_argument(line, shown, shown->next);
    shown->separate = true;
  }
}

static void note_name_room(struct shown_call* shown) {
  for (int i = shown->next; i < shown->signature->count; ++i) {
    const struct argument_type* argument = &shown->signature->arguments[i];
    if (argument->extent == EXTENT_LENGTH_AT) {
      read_memory(&shown->name_room, shown->call->arguments[argument->counter], sizeof(int));
    } else if (argument->extent == EXTENT_MESSAGE) {
      read_memory(&shown->name_room, shown->call->arguments[i] + sizeof(void*), sizeof(int));
    }
  }
}

void put_entry(struct line* line, struct shown_call* shown, const struct rewritelab_call* call,
               const struct call_signature* signature) {
  *shown = (struct shown_call){.call = call, .signature = signature};
  line->limit -= RESULT_ROOM + CALLER_ROOM;
  signature->id == CALL_UNKNOWN ? PRINT(line, "syscall_%x", call->number)
                                : put(line, signature->name);
  put_character(line, '(');
  if (signature->id == CALL_clone) {
    put_clone(line, shown);
  } else {
    put_arguments(line, shown, false);
    note_name_room(shown);
  }
  line->limit += RESULT_ROOM + CALLER_ROOM;
}

static void close_arguments(struct line* line, struct shown_call* shown) {
  line->limit -= RESULT_ROOM + CALLER_ROOM;
  shown->signature->id == CALL_clone ? put_clone_outputs(line, shown)
                                     : put_arguments(line, shown, true);
  line->limit += RESULT_ROOM + CALLER_ROOM;
  put(line, line->cut ? "...) " : ") ");
  if (line->length < RESULT_COLUMN) {
    __builtin_memset(line->text + line->length, ' ', RESULT_COLUMN);
    line->length = RESULT_COLUMN;
  }
  put(line, "= ");
}

static void put_ready_entries(struct line* line, uintptr_t address, size_t count, long ready) {
  struct pollfd entry;
  const char* before = "[";
  for (size_t i = 0, shown = 0; i < count && (long)shown < ready; ++i) {
    if (read_memory(&entry, address + (i * sizeof entry), sizeof entry) != sizeof entry) break;
    if (entry.revents == 0) continue;
    if (++shown > MOST_SHOWN) return put(line, ", ...]");
    PRINT(line, "%s{fd=%d, revents=%v}", (long)before, entry.fd, TYPE_POLL_EVENTS,
          (uint16_t)entry.revents);
    before = ", ";
  }
  put(line, *before == '[' ? "[]" : "]");
}

static void put_ready_sets(struct line* line, const long* arguments) {
  static const char* const names[] = {"in ", "out ", "except "};
  const char* before = "";
  for (int i = 0; i < 3; ++i) {
    if (arguments[1 + i] == 0) continue;
    const size_t start = line->length;
    PRINT(line, "%s%s", (long)before, (long)names[i]);
    put_bit_set(line, arguments[1 + i], (uint32_t)arguments[0]);
    if (line->text[line->length - 2] == '[') {
      line->length = start;
    } else {
      before = ", ";
    }
  }
}

static void put_readiness(struct line* line, const struct shown_call* shown) {
  const long* arguments = shown->call->arguments;
  const bool polls = shown->signature->arguments[0].type == TYPE_POLLFD;
  const int timeout = polls ? 2 : 4;
  if (shown->result == 0) return put(line, "0 (Timeout)");
  PRINT(line, "%d (", shown->result);
  line->limit -= CALLER_ROOM;
  polls ? put_ready_entries(line, arguments[0], (uint32_t)arguments[1], shown->result)
        : put_ready_sets(line, arguments);
  if (shown->signature->id != CALL_poll && arguments[timeout] != 0) {
    put(line, ", left ");
    put_argument(line, shown, timeout);
  }
  line->limit += CALLER_ROOM;
  put_character(line, ')');
}

static void put_fcntl_result(struct line* line, int command, long result) {
  if (command == F_GETFL) return PRINT(line, "%x (flags %v)", result, TYPE_OPEN_FLAGS, result);
  if (command == F_GETFD && result != 0)
    return PRINT(line, "%x (flags %v)", result, TYPE_DESCRIPTOR_FLAGS, result);
  if (command == F_GET_SEALS && result != 0)
    return PRINT(line, "%x (seals %v)", result, TYPE_SEALS, result);
  put_signed(line, result);
}

void put_exit(struct line* line, struct shown_call* shown, long result) {
  shown->returned = true;
  shown->result = result;
  close_arguments(line, shown);
  if (result == REWRITELAB_RESTART)
    return put(line, "? ERESTARTSYS (To be restarted if SA_RESTART is set)");
  if (is_failure(result)) {
    put(line, "-1 ");
    return put_error(line, (int)-result);
  }
  switch (shown->signature->id) {
    case CALL_rt_sigtimedwait: return PRINT(line, "%d (%v)", result, TYPE_SIGNAL, result);
    case CALL_fcntl: return put_fcntl_result(line, (int)shown->call->arguments[1], result);
    case CALL_poll:
    case CALL_ppoll:
    case CALL_select:
    case CALL_pselect6: return put_readiness(line, shown);
  }
  if (shown->signature->result == RESULT_ADDRESS) return put_hex(line, result);
  if (shown->signature->result == RESULT_MODE) return PRINT(line, "%o", result);
  put_unsigned(line, result);
}

void put_no_return(struct line* line, struct shown_call* shown) {
  close_arguments(line, shown);
  put_character(line, '?');
}
