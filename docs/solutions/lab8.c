// The reference solution of lab 8. It knows the key by its inode, and so under any name.
#include <fcntl.h>
#include <rewritelab_plugin.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static struct stat key;

static bool look_up(long folder, long path, long flags, struct stat* found) {
  return rewritelab_syscall(SYS_newfstatat, folder, path, (long)found, flags, 0, 0) == 0;
}

static void guard(long folder, long path, long flags, long mode) {
  struct stat file;
  if ((mode & (S_IRGRP | S_IROTH)) != 0 && look_up(folder, path, flags, &file) &&
      file.st_dev == key.st_dev && file.st_ino == key.st_ino) {
    rewritelab_stop("the key would become readable");
  }
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
  look_up(AT_FDCWD, (long)"key", 0, &key);
}

long rewritelab_on_call(struct rewritelab_call* call) {
  enum { EMPTY_PATH = 0x1000 };
  const long* arguments = call->arguments;
  if (call->number == SYS_fchmodat) guard(arguments[0], arguments[1], 0, arguments[2]);
  if (call->number == SYS_fchmod) guard(arguments[0], (long)"", EMPTY_PATH, arguments[1]);
  return rewritelab_perform(call);
}
