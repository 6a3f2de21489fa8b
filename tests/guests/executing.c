// execve and posix_spawn. The guest starts itself, under the name "again".
#include "check.h"
//
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>

enum { KEPT = 20, CLOSED = 21, ALL_WELL = 42 };

static char self[4096];

static void write_program(const char* name, const char* text, mode_t mode) {
  const int file = CHECK_OK(open(name, O_WRONLY | O_CREAT | O_TRUNC, mode));
  CHECK_OK(write(file, text, strlen(text)));
  CHECK_OK(close(file));
}

static void nothing(int number) {}

static void execute_with_a_history(void) {
  char pid[20];
  sigset_t blocked;
  snprintf(pid, sizeof pid, "%d", getpid());
  CHECK_OK(dup2(2, KEPT));
  CHECK_OK(dup3(2, CLOSED, O_CLOEXEC));
  signal(SIGUSR1, nothing);
  signal(SIGUSR2, SIG_IGN);
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  CHECK_OK(execve(self, (char*[]){"again", pid, "", "two words", NULL}, (char*[]){"A=1", NULL}));
}

static int check_history(int argc, char** argv) {
  sigset_t blocked;
  CHECK_EQ(argc, 4);
  CHECK_EQ(strtol(argv[1], NULL, 10), getpid());
  CHECK_TEXT(argv[2], "");
  CHECK_TEXT(argv[3], "two words");
  CHECK_TEXT(environ[0], "A=1");
  CHECK_EQ(environ[1], NULL);
  CHECK_OK(fcntl(KEPT, F_GETFD));
  CHECK_FAILS(fcntl(CLOSED, F_GETFD), EBADF);
  CHECK_EQ(signal(SIGUSR1, SIG_DFL), SIG_DFL);
  CHECK_EQ(signal(SIGUSR2, SIG_DFL), SIG_IGN);
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  CHECK(sigismember(&blocked, SIGTERM));
  return ALL_WELL;
}

CASE(what_survives) { CHECK_EQ(ending_of(start_child(execute_with_a_history)), ALL_WELL); }

static void* execute(void* unused) {
  execute_with_a_history();
  return NULL;
}

static void execute_from_a_thread(void) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, execute, NULL), 0);
  pause();
}

CASE(from_a_thread) { CHECK_EQ(ending_of(start_child(execute_from_a_thread)), ALL_WELL); }

static void execute_a_descriptor(void) {
  CHECK_OK(fexecve(open(self, O_RDONLY | O_CLOEXEC), (char*[]){"again", NULL}, environ));
}

CASE(by_descriptor) { CHECK_EQ(ending_of(start_child(execute_a_descriptor)), ALL_WELL); }

CASE(failures_return) {
  char* arguments[] = {"x", NULL};
  write_program("forbidden", "text", 0644);
  write_program("nonsense", "text", 0755);
  write_program("stranded", "#!/no/such/interpreter\n", 0755);
  CHECK_FAILS(execv("missing", arguments), ENOENT);
  CHECK_FAILS(execv(".", arguments), EACCES);
  CHECK_FAILS(execv("forbidden", arguments), EACCES);
  CHECK_FAILS(execv("nonsense", arguments), ENOEXEC);
  CHECK_FAILS(execv("nonsense/x", arguments), ENOTDIR);
  CHECK_FAILS(execv("stranded", arguments), ENOENT);
  static char too_long[200000];
  arguments[0] = memset(too_long, 'x', sizeof too_long - 1);
  CHECK_FAILS(execv(self, arguments), E2BIG);
}

static void execute_a_script(void) { CHECK_OK(execl("./script", "ignored", "last", NULL)); }

CASE(script) {
  CHECK_OK(symlink(self, "again"));
  write_program("script", "#! again  one argument \nrest\n", 0755);
  CHECK_EQ(ending_of(start_child(execute_a_script)), ALL_WELL);
}

static int check_script(int argc, char** argv) {
  CHECK_EQ(argc, 4);
  CHECK_TEXT(argv[2], "./script");
  CHECK_TEXT(argv[3], "last");
  return ALL_WELL;
}

CASE(spawning) {
  pid_t child;
  int ends[2];
  char text[9] = "";
  posix_spawn_file_actions_t actions;
  CHECK_OK(pipe(ends));
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], 1);
  char* arguments[] = {"again", "speak", NULL};
  CHECK_EQ(posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ), 0);
  CHECK_EQ(ending_of(child), 0);
  CHECK_OK(read(ends[0], text, 8));
  CHECK_TEXT(text, "spoken\n");
}

CASE(spawning_a_missing_file) {
  pid_t child;
  CHECK_EQ(posix_spawn(&child, "missing", NULL, NULL, (char*[]){"x", NULL}, environ), ENOENT);
  CHECK_FAILS(wait(NULL), ECHILD);
}

int main(int argc, char** argv) {
  CHECK_OK(readlink("/proc/self/exe", self, sizeof self - 1));
  if (strcmp(argv[0], "again") != 0) return run_cases(argc, argv);
  if (argc == 1) return ALL_WELL;
  if (strcmp(argv[1], "speak") == 0) return puts("spoken") < 0;
  return strcmp(argv[1], "one argument") == 0 ? check_script(argc, argv)
                                              : check_history(argc, argv);
}
