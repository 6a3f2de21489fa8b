// A plugin that treats one call as its options say: number=N, and does=drop, lie, twice or itself.
// With does=list it writes each call's number to stderr, and with does=log to output=FILE.
#include <fcntl.h>
#include <rewritelab_plugin.h>
#include <sys/syscall.h>

static long chosen = -1, log_file = 2;
static const char* deed;

static int does(const char* name) {
  const char* text = deed;
  for (; *name != 0 && *name == *text; ++name) ++text;
  return *name == *text;
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
  deed = rewritelab_option("does");
  const char* digits = rewritelab_option("number");
  if (digits != NULL) {
    for (chosen = 0; *digits != 0; ++digits) chosen = (chosen * 10) + (*digits - '0');
  }
  if (does("log")) {
    const char* name = rewritelab_option("output");
    if (name == NULL) name = "unnamed";
    const long flags = O_WRONLY | O_CREAT | O_APPEND;
    log_file = rewritelab_syscall(SYS_openat, AT_FDCWD, (long)name, flags, 0644, 0, 0);
  }
}

static void list(const struct rewritelab_call* call) {
  const long number = call->number;
  const char line[] = {(char)('0' + (number / 100)), (char)('0' + (number / 10 % 10)),
                       (char)('0' + (number % 10)), '\n'};
  rewritelab_syscall(SYS_write, log_file, (long)line, sizeof line, 0, 0, 0);
}

long rewritelab_on_call(struct rewritelab_call* call) {
  if (does("list") || does("log")) list(call);
  if (call->number != chosen) return rewritelab_perform(call);
  if (does("drop")) return 0;
  if (does("itself")) {
    const long* with = call->arguments;
    return rewritelab_syscall(chosen, with[0], with[1], with[2], with[3], with[4], with[5]);
  }
  if (does("twice")) rewritelab_perform(call);
  return rewritelab_perform(call) + does("lie");
}
