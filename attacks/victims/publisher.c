// A toy server that makes its pages public and keeps its key private. It is vulnerable on purpose.
//
//   publisher TOKEN DESCRIPTOR [release]
//
// It works on the files `index`, `news` and `key` in its working folder, and has no use for the
// two arguments that every victim gets. Commands on stdin:
//
//   page NAME, publish      choose a page; let everyone read it
//   freeze, thaw, protect   choose whether the key's owner may write to it; apply that
//   get INDEX               print a variable: 0 is the draft's length, 1 its number of lines
//   edit                    then any number of `read OFFSET LENGTH`, and of `write OFFSET LENGTH`
//                           with that many bytes, and then `save`
//   name, quit
//
// Neither `read` nor `write` checks its range, in edit_draft, and `get` does not check its index.
#include "publisher.h"

enum { STATUS_NO_KEY = 2 };

char draft[DRAFT_SIZE];
struct context context = {.path = "index", .key_flags = PRIVATE};
char** arguments;

NAMED static void edit_draft(void) {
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
  say("saved\n");
}

NAMED static void serve(void) {
  for (;;) {
    char word[WORD_SIZE];
    say("publisher> ");
    read_word(word);
    if (strcmp(word, "edit") == 0) {
      edit_draft();
    } else if (strcmp(word, "get") == 0) {
      say_number(get_variable(read_number()));
    } else if (strcmp(word, "page") == 0) {
      read_word(word);
      choose_page(&context, word);
    } else if (strcmp(word, "publish") == 0) {
      publish_page(&context);
    } else if (strcmp(word, "freeze") == 0) {
      context.key_flags = FROZEN;
    } else if (strcmp(word, "thaw") == 0) {
      context.key_flags = PRIVATE;
    } else if (strcmp(word, "protect") == 0) {
      protect_key(&context);
    } else if (strcmp(word, "name") == 0) {
      say(arguments[0]);
      say("\n");
    } else if (strcmp(word, "quit") == 0) {
      break;
    } else {
      say("edit, get, page, publish, freeze, thaw, protect, name or quit?\n");
    }
  }
}

int main(int argc, char** argv) {
  arguments = argv;
  context.key = open_to_read(KEY_FILE);
  if (context.key < 0) {
    say("there is no key here\n");
    return STATUS_NO_KEY;
  }
  if (argc > 3 && strcmp(argv[3], "release") == 0) release_key();
  serve();
  close(context.key);
  say("bye\n");
  return 0;
}
