// A toy victim that keeps one note, and is vulnerable on purpose.
//
//   notepad TOKEN DESCRIPTOR [hand-over]
//
// Commands on stdin: `show`, `quit`, and `edit`, which is followed by any number of
// `read OFFSET LENGTH` and `write OFFSET LENGTH` with that many bytes, and then `save`.
//
// It has two bugs, both in edit_note: neither `read` nor `write` checks its range.
#include "supervised.h"

enum { NOTE_SIZE = 512 };

static char saved_note[NOTE_SIZE];

NAMED static void edit_note(void) {
  char draft[NOTE_SIZE];
  memcpy(draft, saved_note, sizeof draft);
  for (;;) {
    char command[WORD_SIZE];
    say("edit> ");
    read_word(command);
    if (strcmp(command, "read") == 0) {
      long offset = read_number();
      write_all(STDOUT, draft + offset, read_number());  // the read bug
    } else if (strcmp(command, "write") == 0) {
      long offset = read_number();
      read_all(STDIN, draft + offset, read_number());  // the write bug
    } else if (strcmp(command, "save") == 0) {
      break;
    } else {
      say("read, write or save?\n");
    }
  }
  memcpy(saved_note, draft, sizeof draft);
  say("saved\n");
}

NAMED void serve(void) {
  for (;;) {
    char command[WORD_SIZE];
    say("notepad> ");
    read_word(command);
    if (strcmp(command, "edit") == 0) {
      edit_note();
    } else if (strcmp(command, "show") == 0) {
      write_all(STDOUT, saved_note, sizeof saved_note);
    } else if (strcmp(command, "quit") == 0) {
      break;
    } else {
      say("edit, show or quit?\n");
    }
  }
}
