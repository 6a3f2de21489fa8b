// Ends a team: with a verdict if its variants diverged, and without one if mvx cannot go on.
//
// Only the leader has the program's stderr and its exit status, so followers leave it their words.
// No byte of the program's data goes into a report, since it may be a secret.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"

struct line {
  size_t size;
  char text[400];
};

static void add(struct line* line, const char* text) {
  while (*text != 0 && line->size < sizeof line->text - 1) line->text[line->size++] = *text++;
  line->text[line->size] = 0;
}

static void add_digits(struct line* line, unsigned long value, unsigned base) {
  if (value >= base) add_digits(line, value / base, base);
  add(line, (const char[]){"0123456789abcdef"[value % base], 0});
}

static void add_number(struct line* line, long value) {
  if (value < 0) add(line, "-");
  add_digits(line, value < 0 ? -(unsigned long)value : (unsigned long)value, 10);
}

static void add_death(struct line* line, int signal) {
  static const char names[][8] = {"",        "SIGHUP", "SIGINT", "SIGQUIT", "SIGILL",  "SIGTRAP",
                                  "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGUSR1", "SIGSEGV"};
  add(line, "dies of ");
  if (signal < (int)(sizeof names / sizeof *names)) return add(line, names[signal]);
  add(line, "signal ");
  add_number(line, signal);
}

static void add_call(struct line* line, const struct request* request) {
  struct rewritelab_call call = {.number = request->number};
  memcpy(call.arguments, request->values, sizeof call.arguments);
  struct call_signature room;
  const struct call_signature* signature = refined_signature(&call, &room);
  if (signature->id == CALL_UNKNOWN) {
    add(line, "number ");
    return add_number(line, request->number);
  }
  add(line, signature->name);
  add(line, "(");
  for (int i = 0; i < signature->count; ++i) {
    const struct argument_type* type = &signature->arguments[i];
    const long value = request->values[i];
    if (i != 0) add(line, ", ");
    if (type->extent == EXTENT_OPAQUE || type->type == TYPE_UNUSED || type->type == TYPE_ADDRESS) {
      add(line, "...");
    } else if (type->extent != EXTENT_VALUE) {
      add(line, value != 0 ? "..." : "NULL");
    } else if (type->type == TYPE_IOCTL_COMMAND || type->type == TYPE_CLONE_FLAGS) {
      add(line, "0x");
      add_digits(line, (uint32_t)value, 16);
    } else {
      add_number(line, value);
    }
  }
  add(line, ")");
}

static void add_variant(struct line* line, int index) {
  add(line, index == 0 ? "the leader " : "follower ");
  if (index == 0) return;
  add_number(line, index);
  add(line, " ");
}

static void add_remark(struct line* line, const struct lane* lane) {
  for (int i = 0; i < REMARK_SIZE && lane->remark[i] >= ' '; ++i)
    add(line, (const char[]){lane->remark[i], 0});
}

static void add_deed(struct line* line, int index, const struct request* request) {
  const struct lane* lane = &self->team->lanes[index];
  add_variant(line, index);
  if (lane->remark[0] != 0) {
    add(line, "is stopped by ");
    add_remark(line, lane);
  } else if (request->number == REQUEST_COUNTER) {
    add(line, "reads the processor's counter");
  } else if (request->number < 0) {
    add_death(line, (int)(-request->number & 0x7f));
  } else {
    add(line, "calls ");
    add_call(line, request);
  }
}

static void leave_remark(struct lane* lane, const char* text) {
  memcpy(lane->remark, text, least(strlen(text) + 1, REMARK_SIZE - 1));
}

void abandon(struct lane* lane, const char* reason) {
  lane->gave_up = true;
  leave_remark(lane, reason);
  mark_gone(lane);
}

// A defense that is about to write its last words: a verdict of its own, or why it cannot start.
void remember_remark(uintptr_t text, size_t size) {
  static const char verdict[] = "rewritelab: CHECK: ";
  char words[REMARK_SIZE + sizeof verdict] = {0};
  rewritelab_read(words, text, least(size, sizeof words - 1));
  own_lane()->gave_up = memcmp(words, verdict, sizeof verdict - 1) != 0;
  leave_remark(own_lane(), words + (own_lane()->gave_up ? 0 : sizeof verdict - 1));
}

void await_departures(void) {
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    uint32_t* posted = &self->team->lanes[follower].posted;
    uint32_t seen = 0;
    while (!((seen = LOAD(*posted)) & GONE)) {
      if (sleep_on(posted, seen, TICKS_PER_SECOND) == -ETIMEDOUT) return;
    }
  }
}

static void dismiss_followers(void) {
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    struct lane* lane = &self->team->lanes[follower];
    const int process = LOAD(lane->process);
    if (process > 0 && !(LOAD(lane->posted) & GONE)) OWN(kill, process, SIGNAL_KILL);
  }
  await_departures();
}

void give_up(const char* reason) {
  if (self != NULL && self->team != NULL && !is_leader()) {
    abandon(own_lane(), reason);
    for (;;) OWN(exit_group, 1);
  }
  if (self != NULL && self->team != NULL) dismiss_followers();
  struct line line = {0};
  add(&line, "mvx: ");
  add(&line, reason);
  rewritelab_fail(line.text);
}

void give_up_at_call(const char* reason) {
  struct line line = {0};
  add_call(&line, &self->request);
  add(&line, " is not supported: ");
  add(&line, reason);
  give_up(line.text);
}

static NORETURN void diverge(int follower, const struct line* difference) {
  struct line line = {0};
  const int involved[] = {0, follower};
  for (int i = 0; i < 2; ++i) {
    const struct lane* lane = &self->team->lanes[involved[i]];
    if (!lane->gave_up) continue;
    add_variant(&line, involved[i]);
    add(&line, "cannot go on: ");
    add_remark(&line, lane);
    give_up(line.text);
  }
  if (self->is_racy) {
    add(&line, "shared memory is not replayed, which may be why ");
    add(&line, difference->text);
    give_up(line.text);
  }
  dismiss_followers();
  add(&line, "mvx: ");
  add(&line, difference->text);
  rewritelab_stop(line.text);
}

void requests_differ(int follower, const struct request* theirs) {
  struct line line = {0};
  add_deed(&line, 0, &self->request);
  add(&line, ", but ");
  add_deed(&line, follower, theirs);
  diverge(follower, &line);
}

void contents_differ(int follower, int argument, long offset) {
  struct line line = {0};
  add_deed(&line, 0, &self->request);
  add(&line, ", but ");
  add_variant(&line, follower);
  add(&line, "has other data in argument ");
  add_number(&line, argument + 1);
  if (offset >= 0) {
    add(&line, ", from byte ");
    add_number(&line, offset);
  }
  diverge(follower, &line);
}

void follower_is_lost(int follower) {
  enum { SIGNAL_BITS = 0x7f, CANNOT_RUN = 127 << 8 };
  struct lane* lane = &self->team->lanes[follower];
  if (lane->status == CANNOT_RUN && !lane->gave_up) abandon(lane, "its hook has failed");
  struct line line = {0};
  add_deed(&line, 0, &self->request);
  add(&line, ", but ");
  add_variant(&line, follower);
  if (!(LOAD(lane->posted) & GONE)) {
    add(&line, "hangs");
  } else if (lane->status > 0 && lane->status & SIGNAL_BITS) {
    add_death(&line, lane->status & SIGNAL_BITS);
  } else {
    add(&line, "has ended");
  }
  diverge(follower, &line);
}

void leader_is_late(int follower) {
  struct line line = {0};
  add(&line, "the leader hangs, but ");
  add_deed(&line, follower, (const struct request*)self->team->lanes[follower].window);
  diverge(follower, &line);
}
