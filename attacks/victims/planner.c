// A toy victim that keeps reminders and notes on a heap, and is vulnerable on purpose.
//
//   planner TOKEN DESCRIPTOR [hand-over]
//
// Commands on stdin, for reminders: `remind SLOT DAY HOUR MINUTE`, `when SLOT FIELD`, `ring SLOT`
// and `cancel SLOT`. For notes: `note SLOT LENGTH` and then the bytes, `show SLOT` and
// `erase SLOT`. And `quit`.
//
// It has three bugs. `when` does not check the field's number. `ring` and `erase` ask whether a
// slot has a pointer, and not whether it is in use: so one uses a freed reminder, and the other
// frees a note again.
#include "allocator.h"
#include "supervised.h"

enum { SLOTS = 16, FIELDS = 3, STATUS_NO_MEMORY = 3 };

struct reminder {
  long time[FIELDS];
  void (*announce)(const long* time);
};

struct slot {
  void* object;
  size_t size;  // 0 unless it is in use
};

static struct slot reminders[SLOTS], notes[SLOTS];

NAMED void announce_day(const long* time) {
  say("due on day ");
  say_number(time[0]);
}

static struct slot* read_slot(struct slot* slots) {
  return &slots[(unsigned long)read_number() % SLOTS];
}

static void release(struct slot* slot) {
  free(slot->object);
  slot->size = 0;
}

static void* renew(struct slot* slot, size_t size) {
  if (slot->size != 0) release(slot);
  *slot = (struct slot){size == 0 ? NULL : malloc(size), size};
  if (size != 0 && slot->object == NULL) _exit(STATUS_NO_MEMORY);
  return slot->object;
}

static void remind(struct slot* slot) {
  struct reminder* reminder = renew(slot, sizeof *reminder);
  for (int field = 0; field < FIELDS; field++) reminder->time[field] = read_number();
  reminder->announce = announce_day;
}

static void tell_when(const struct slot* slot) {
  const long field = read_number();
  if (slot->size == 0) return;
  const long* time = ((const struct reminder*)slot->object)->time;
  say_number(time[field]);  // the read bug
}

static void ring(const struct slot* slot) {
  const struct reminder* reminder = slot->object;
  if (reminder != NULL) reminder->announce(reminder->time);  // the use after free
}

static void cancel(struct slot* slot) {
  if (slot->size != 0) release(slot);
}

static void take_note(struct slot* slot) {
  const size_t length = read_number();
  read_all(STDIN, renew(slot, length), length);
}

static void show(const struct slot* slot) { write_all(STDOUT, slot->object, slot->size); }

static void erase(struct slot* slot) {
  if (slot->object != NULL) release(slot);  // the double free
}

NAMED void serve(void) {
  for (;;) {
    char command[WORD_SIZE];
    say("planner> ");
    read_word(command);
    if (strcmp(command, "remind") == 0) {
      remind(read_slot(reminders));
    } else if (strcmp(command, "when") == 0) {
      tell_when(read_slot(reminders));
    } else if (strcmp(command, "ring") == 0) {
      ring(read_slot(reminders));
    } else if (strcmp(command, "cancel") == 0) {
      cancel(read_slot(reminders));
    } else if (strcmp(command, "note") == 0) {
      take_note(read_slot(notes));
    } else if (strcmp(command, "show") == 0) {
      show(read_slot(notes));
    } else if (strcmp(command, "erase") == 0) {
      erase(read_slot(notes));
    } else if (strcmp(command, "quit") == 0) {
      break;
    } else {
      say("remind, when, ring, cancel, note, show, erase or quit?\n");
    }
  }
}
