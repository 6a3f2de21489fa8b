// `corrupted CASE` gives the file "public" the mode 0640, binds a socket to "socket", or has itself
// print "public". `corrupted CASE bug` first changes some data through one of two write bugs, after
// which the mode is 0666 or the name "secret".
#include "calls.h"
#include "settings.h"

enum { MODE = 0640, OTHER_MODE = 0666 };

static int has_bug;
static char* program;

static void overwrite(const void* target, const void* data, size_t size) {
  if (has_bug) store_in_scratch((long)target - (long)scratch, data, size);
}

static void overwrite_mode(const int* target) { overwrite(target, &(int){OTHER_MODE}, 4); }

// The other bug: it does not know how much room there is.
__attribute__((noinline)) void copy_text(char* to, const char* from) {
  while ((*to++ = *from++) != 0) {
  }
}

static int mode;

static long scalar(void) {
  mode = MODE;
  overwrite_mode(&mode);
  return CHANGE_MODE("public", mode);
}

static int initial_mode = MODE;

static long initial(void) {
  overwrite_mode(&initial_mode);
  return CHANGE_MODE("public", initial_mode);
}

static struct job {
  char name[8];
  int mode;
  int count;
} job;

static long field(void) {
  job.mode = MODE;
  job.count++;
  copy_text(job.name, has_bug ? "12345678\xb6\x01" : "1234567");
  return CHANGE_MODE("public", job.mode);
}

static long neighbor(void) {
  job.mode = MODE;
  job.count = 1;
  overwrite_mode(&job.count);
  return CHANGE_MODE("public", job.mode);
}

static void choose_rights(int* rights) { *rights = MODE & 0077; }

static int with_owner(int rights) { return rights | 0600; }

static long functions(void) {
  int rights = 0;
  choose_rights(&rights);
  overwrite_mode(&rights);
  return apply_mode(with_owner(rights));
}

static long files(void) {
  *shared_mode() = MODE;
  overwrite_mode(shared_mode());
  return apply_shared_mode();
}

static long copied(void) {
  struct job first = {"first", MODE, 0};
  overwrite_mode(&first.mode);
  const struct job second = first;
  return CHANGE_MODE("public", second.mode);
}

static long path(void) {
  char name[16];
  copy_text(name, "public");
  overwrite(name, "secret", 6);
  return CHANGE_MODE(name, MODE);
}

static const char* chosen = "public";

static long pointer(void) {
  const char* other = "secret";
  overwrite((const void*)&chosen, (const void*)&other, sizeof(void*));
  return CHANGE_MODE(chosen, MODE);
}

static long vector(void) {
  char word[8] = "public";
  char* words[] = {program, "print", word, NULL};
  overwrite(word, "secret", 6);
  return EXECUTE(program, words);
}

static long address(void) {
  struct {
    unsigned short family;
    char path[108];
  } local = {1, "socket"};
  overwrite(local.path, "secret.socket", 13);
  return BIND(&local, sizeof local);
}

static const struct {
  const char* name;
  long (*run)(void);
} cases[] = {{"scalar", scalar},     {"initial", initial},     {"field", field},
             {"neighbor", neighbor}, {"functions", functions}, {"files", files},
             {"copied", copied},     {"path", path},           {"pointer", pointer},
             {"vector", vector},     {"address", address}};

int main(int argc, char** argv) {
  if (strcmp(argv[1], "print") == 0) return write(1, argv[2], strlen(argv[2])) < 0;
  has_bug = argc > 2;
  program = argv[0];
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(argv[1], cases[i].name) == 0) return cases[i].run() != 0;
  }
  return 2;
}
