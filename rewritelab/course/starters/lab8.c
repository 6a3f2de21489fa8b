// Lab 8. README.md has the steps, and answers.toml your answers.
//
// The policy: no call may let other users read the file `key` in the program's first folder.
#include <errno.h>
#include <fcntl.h>
#include <rewritelab_plugin.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// Runs once, before the program.
void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
}

// Runs for each system call. To refuse one, return -EPERM or call rewritelab_stop("why").
long rewritelab_on_call(struct rewritelab_call* call) { return rewritelab_perform(call); }
