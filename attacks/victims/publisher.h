// What the files of the publisher share.
#pragma once

#include "io.h"
#include "wrappers.h"

// Attacks find these functions by name, so each must stay a function at every optimization level.
#define NAMED __attribute__((noinline))

#define KEY_FILE "key"

enum { DRAFT_SIZE = 256, PATH_SIZE = 16 };
enum { FROZEN = 0400, PRIVATE = 0600, PUBLIC = 0644 };

// What the sensitive calls take their arguments from, like nginx's ngx_exec_ctx_t.
struct context {
  char path[PATH_SIZE];  // of the chosen page
  unsigned key_flags;    // the permissions that `protect` gives the key
  int key;               // its descriptor
};

extern char draft[DRAFT_SIZE];

// In publisher_files.c, which has no bugs.
void choose_page(struct context* context, const char* name);
void publish_page(const struct context* context);
void protect_key(const struct context* context);
void release_key(void);

// In publisher_variables.c.
long get_variable(long index);
