// A toy victim with folders within folders, and vulnerable on purpose.
//
//   cabinet TOKEN DESCRIPTOR [hand-over]
//
// Commands on stdin: `show`, `edit` and `quit`, as the notepad has them. `open SIZE` enters a
// folder of that many bytes, and `archive ROOM SIZE` does so beyond ROOM bytes of old papers. In a
// folder they are `edit`, `open SIZE` and `close`.
//
// It hands its token over to its owner, or if a folder was left open. No command brings either
// about. It has the notepad's two bugs, both in edit_label.
#include "supervised.h"

enum { LABEL_SIZE = 64, SIZE_MASK = 0xffff };
enum { GUEST = 0x47554553, OWNER = 0x4f574e52 };

static char saved_label[LABEL_SIZE];
static volatile long open_folders;

NAMED static void edit_label(void) {
  char draft[LABEL_SIZE];
  memcpy(draft, saved_label, sizeof draft);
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
  memcpy(saved_label, draft, sizeof draft);
  say("saved\n");
}

NAMED static void show_label(void) { write_all(STDOUT, saved_label, sizeof saved_label); }

// An array of variable length makes a function take its stack pointer from its frame pointer.
NAMED static void open_folder(void) {
  char command[WORD_SIZE + (read_number() & SIZE_MASK)];
  open_folders++;
  for (;;) {
    say("cabinet> ");
    read_word(command);
    if (strcmp(command, "edit") == 0) {
      edit_label();
    } else if (strcmp(command, "open") == 0) {
      open_folder();
    } else if (strcmp(command, "close") == 0) {
      break;
    } else {
      say("edit, open or close?\n");
    }
  }
  open_folders--;
}

NAMED static void open_archive(void) {
  char papers[LABEL_SIZE + (read_number() & SIZE_MASK)];
  memcpy(papers, saved_label, sizeof saved_label);
  open_folder();
  if (open_folders != 0) hand_over();
}

NAMED void serve(void) {
  volatile long role = GUEST;
  for (;;) {
    if (role == OWNER || open_folders != 0) hand_over();
    char command[WORD_SIZE];
    say("cabinet> ");
    read_word(command);
    if (strcmp(command, "edit") == 0) {
      edit_label();
    } else if (strcmp(command, "show") == 0) {
      show_label();
    } else if (strcmp(command, "open") == 0) {
      open_folder();
    } else if (strcmp(command, "archive") == 0) {
      open_archive();
    } else if (strcmp(command, "quit") == 0) {
      break;
    } else {
      say("edit, show, open, archive or quit?\n");
    }
  }
}
