// The publisher's table of handlers, after nginx's ngx_http_get_indexed_variable.
#include "publisher.h"

struct variable {
  long (*get)(const char* subject, long data);
  const char* subject;
  long data;
};

static long get_length(const char* text, long most) {
  long length = 0;
  while (length < most && text[length]) length++;
  return length;
}

static long get_count(const char* text, long letter) {
  long count = 0;
  for (long at = 0; at < DRAFT_SIZE; at++) count += text[at] == letter;
  return count;
}

// Kept as a library's table is, to which other modules may add: writable, and under its name.
__attribute__((used)) struct variable variables[] = {
    {get_length, draft, DRAFT_SIZE},
    {get_count, draft, '\n'},
};

NAMED long get_variable(long index) {
  const struct variable* variable = variables + index;  // the unchecked index
  return variable->get(variable->subject, variable->data);
}
