// A program with a twin: changing one byte of `side` in the file gives a "rewrite" that goes wrong
// in the way that the first argument names, and in no other.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static const volatile char side[] = "SIDE=0";
static const char* mode;
static int is_twin;

static int is(const char* name) { return strcmp(mode, name) == 0; }
static int wrong(const char* name) { return is_twin && is(name); }

static void put(const char* path, const char* text) {
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
  if (file < 0 || write(file, text, strlen(text)) < 0) {
    perror(path);
    exit(2);
  }
  close(file);
}

static void show(int file) {
  char data[256];
  for (ssize_t size = 0; (size = read(file, data, sizeof data)) > 0;) {
    fwrite(data, 1, (size_t)size, stdout);
  }
}

static unsigned long long random_number(void) {
  unsigned long long number = 0;
  if (getrandom(&number, sizeof number, 0) < 0) exit(2);
  return number;
}

static void show_surroundings(const char* name) {
  char path[PATH_MAX] = "";
  printf("%s\n%s\n", name, getcwd(path, sizeof path));
  printf("%.*s\n", (int)readlink("/proc/self/exe", path, sizeof path), path);
  for (char** variable = environ; *variable; variable++) puts(*variable);
  show(0);
}

static void use_files(const char* path) {
  if (is("append") || is("content")) put(path, wrong("content") ? "twin\n" : "more\n");
  if (is("append") || is("read")) {
    int file = open(path, O_RDONLY);
    if (file < 0) exit(2);
    show(file);
  }
  if (is("remove") && unlink(path) != 0) exit(2);
  if (wrong("extra")) put(path, "more\n");
  if (wrong("looks") && access(path, F_OK) == 0) exit(2);
  if (wrong("lost")) unlink(path);
  if (is("mode")) put(path, "more\n");
  if (wrong("mode")) chmod(path, 0600);
  if (is("link") && symlink(is_twin ? "b" : "a", path) != 0) exit(2);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  mode = argv[1];
  is_twin = side[5] == '1';
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (is("surroundings")) show_surroundings(argv[0]);
  if (argc > 2) use_files(argv[2]);

  // As a defense may, the twin takes random bytes of its own.
  if (is_twin) random_number();
  if (is("random") || is("stderr-and-random")) printf("%llu\n", random_number());
  if (is("heap") || is("mapping")) {
    void* memory = malloc(is("heap") ? 16 : 1 << 20);
    printf("%p\n", memory);
    free(memory);
  }
  if (is("random-name")) {
    char name[32];
    snprintf(name, sizeof name, "%llu", random_number());
    put(name, "more\n");
  }

  printf("first line\nthe answer is %s\n", wrong("stdout") ? "43" : "42");
  if (wrong("markup")) puts("\033[2J[bold]\377");
  if (wrong("stderr") || wrong("stderr-and-random")) fputs("complaint\n", stderr);
  if (wrong("signal") || is("both-abort")) abort();
  if (is("illegal")) raise(SIGILL);
  if (is("unknown-call")) syscall(9999);
  while (is("fill")) put("full", "0123456789abcdef0123456789abcdef0123456789abcdef");
  if (is("both-hang")) put("started", "");
  while (wrong("hang") || is("both-hang")) usleep(1000);
  return wrong("status") ? 7 : 0;
}
