// The publisher's rightful uses of a sensitive call. It has no bugs.
#include "publisher.h"

static const char pages[][PATH_SIZE] = {"index", "news"};

static void report(int result) { say(result == 0 ? "done\n" : "failed\n"); }

NAMED void choose_page(struct context* context, const char* name) {
  for (size_t page = 0; page < sizeof pages / sizeof *pages; page++) {
    if (strcmp(name, pages[page]) == 0) memcpy(context->path, pages[page], PATH_SIZE);
  }
}

NAMED void publish_page(const struct context* context) { report(chmod(context->path, PUBLIC)); }

NAMED void protect_key(const struct context* context) {
  report(chmod(KEY_FILE, context->key_flags));
}

// Like ngx_execute_proc, it serves the operator, and ends the program. No command leads here.
NAMED void release_key(void) {
  say("releasing the key\n");
  report(chmod(KEY_FILE, PUBLIC));
  _exit(0);
}
