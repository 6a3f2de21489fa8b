// What the hook has to say: a plugin's verdict, its own failure, or code that it will not see.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/line.h"
#include "rewriters/syscall_hook/runtime/patching.h"

enum { LONGEST_NAME = 400, MOST_SCRIPTS = 4 };

void stop(const char* detail) {
  block_signals();
  struct line line;
  start_line(&line, "rewritelab: CHECK: ");
  add_text(&line, detail);
  write_line(&line);
  raise_abort();
}

void give_up(const char* reason, const char* detail) {
  block_signals();
  struct line line;
  start_line(&line, "rewritelab cannot run this program: syscall-hook: ");
  add_text(&line, reason);
  add_text(&line, detail);
  write_line(&line);
  leave(CANNOT_LOAD);
}

void fail(const char* reason) { give_up(reason, ""); }

static int is_reported(void) {
  return fixed.plugin.on_unhooked != NULL || hook_record.unhooked != UNHOOKED_QUIET;
}

void report_unhooked(const char* what, const char* name) {
  struct line line;
  start_line(&line, "rewritelab: syscall-hook: ");
  const char* report = line.text + line.size;
  add_text(&line, "unhooked: ");
  add_text(&line, what);
  add_text(&line, name);
  for (size_t i = 0; i < line.size; ++i) {
    if ((uint8_t)line.text[i] < ' ' || line.text[i] == 0x7f) line.text[i] = '?';
  }
  line.text[line.size] = 0;
  if (fixed.plugin.on_unhooked != NULL) fixed.plugin.on_unhooked(report);
  if (hook_record.unhooked == UNHOOKED_STOP) stop(after_prefix(line.text, "rewritelab: "));
  if (hook_record.unhooked == UNHOOKED_WARN) write_line(&line);
}

static int has_hook(const struct file* file) {
  size_t count = 0;
  const struct segment* segments = file_segments(file, &count);
  for (size_t i = 0; i < count; ++i) {
    if (segments[i].type == HOOK_SEGMENT) return 1;
  }
  return 0;
}

// For a script, its interpreter decides. A file that cannot be read counts as unhooked.
static int runs_hooked(long descriptor, int scripts) {
  struct file file;
  if (is_error(descriptor)) return 0;
  if (open_file(&file, descriptor)) {
    const int hooked = has_hook(&file);
    close_file(&file);
    return hooked;
  }
  char line[256];
  const long size = system_call(SYSCALL_PREAD, descriptor, (long)line, sizeof line - 1, 0, 0, 0);
  line[is_error(size) ? 0 : size] = 0;
  if (scripts == MOST_SCRIPTS || after_prefix(line, "#!") == NULL) return 0;
  char* name = line + 2;
  while (*name == ' ' || *name == '\t') ++name;
  char* end = name;
  while ((uint8_t)*end > ' ') ++end;
  *end = 0;
  const long interpreter = open_to_read(name);
  const int hooked = runs_hooked(interpreter, scripts + 1);
  if (!is_error(interpreter)) system_call(SYSCALL_CLOSE, interpreter, 0, 0, 0, 0, 0);
  return hooked;
}

void check_executed_file(const struct rewritelab_call* call) {
  enum { EXECUTABLE = 1, WITHOUT_WAITING = 04000 };
  if (!is_reported()) return;
  const int is_at = call->number == SYSCALL_EXECVEAT;
  const long folder = is_at ? call->arguments[0] : WORKING_DIRECTORY, path = call->arguments[is_at];
  char name[LONGEST_NAME];
  const size_t size = read_program(name, path, sizeof name - 1);
  name[size] = 0;
  if (name[0] == 0) {
    if (size != 0 && is_at && !runs_hooked(folder, 0)) report_unhooked("executes a descriptor", "");
    return;
  }
  // A search of PATH tries many names that will not run.
  if (system_call(SYSCALL_FACCESSAT, folder, path, EXECUTABLE, 0, 0, 0) != 0) return;
  const long descriptor = system_call(SYSCALL_OPENAT, folder, path, WITHOUT_WAITING, 0, 0, 0);
  const int hooked = runs_hooked(descriptor, 0);
  if (!is_error(descriptor)) system_call(SYSCALL_CLOSE, descriptor, 0, 0, 0, 0, 0);
  if (!hooked) report_unhooked("executes ", name);
}
