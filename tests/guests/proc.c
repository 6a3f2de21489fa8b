// /proc and /dev.
#include "file_helpers.h"
//
#include <dirent.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

static const char* program;

static int number_in(const char* text) { return (int)strtol(text, NULL, 10); }

static const char* path_of_descriptor(int descriptor) {
  static char path[32];
  sprintf(path, "/proc/self/fd/%d", descriptor);
  return path;
}

CASE(devices) {
  char bytes[32] = {1}, more[32];
  const int null = CHECK_OK(open("/dev/null", O_RDWR | O_CREAT | O_TRUNC, 0666));
  put(null, "gone");
  CHECK_TEXT(take(null), "");
  CHECK(S_ISCHR(status_of_open(null).st_mode) && status_of_open(null).st_rdev == makedev(1, 3));
  CHECK(!isatty(null));
  const int zero = CHECK_OK(open("/dev/zero", O_RDWR));
  CHECK(read(zero, bytes, 32) == 32 && bytes[0] == 0);
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, zero, 0);
  CHECK(page != MAP_FAILED && page[7]++ == 0);
  const int full = CHECK_OK(open("/dev/full", O_WRONLY));
  CHECK_FAILS(write(full, "x", 1), ENOSPC);
  const int random = CHECK_OK(open("/dev/urandom", O_RDONLY));
  CHECK(read(random, bytes, 32) == 32 && read(random, more, 32) == 32);
  CHECK(memcmp(bytes, more, 32) != 0);
  for (int descriptor = null; descriptor <= random; descriptor++) close(descriptor);
}

CASE(the_program_and_its_place) {
  char expected[4096];
  CHECK_TEXT(target_of("/proc/self/exe"), realpath(program, expected));
  CHECK(memcmp(text_of("/proc/self/exe"), "\177ELF", 4) == 0);
  CHECK_TEXT(target_of("/proc/self/cwd"), getcwd(expected, sizeof expected));
  CHECK_TEXT(text_of("/proc/self/cmdline"), program);
  CHECK_EQ(number_in(target_of("/proc/self")), getpid());
  CHECK_EQ(number_in(text_of("/proc/self/stat")), getpid());
  sprintf(expected, "\nPPid:\t%d\n", getppid());
  CHECK(strstr(text_of("/proc/self/status"), expected));
  strcpy(expected, text_of("/proc/self/environ"));
  const char* value = strchr(expected, '=') + 1;
  expected[value - 1 - expected] = 0;
  CHECK_TEXT(getenv(expected), value);
}

CASE(the_name_of_a_thread) {
  char path[64];
  sprintf(path, "/proc/%d/task/%d/comm", getpid(), getpid());
  CHECK_TEXT(text_of(path), "proc\n");
}

CASE(links_to_open_files) {
  const int file = file_with("named", "text");
  char expected[4096];
  CHECK_TEXT(target_of(path_of_descriptor(file)), realpath("named", expected));
  CHECK_OK(unlink("named"));
  CHECK_TEXT(target_of(path_of_descriptor(file)), strcat(expected, " (deleted)"));
  lseek(file, 2, SEEK_SET);
  CHECK_TEXT(text_of(path_of_descriptor(file)), "text");
  close(file);
  CHECK_FAILS(access(path_of_descriptor(file), F_OK), ENOENT);
  int ends[2];
  CHECK_OK(pipe(ends));
  CHECK(strncmp(target_of(path_of_descriptor(ends[0])), "pipe:[", 6) == 0);
  put(ends[1], "piped");
  sprintf(expected, "/dev/fd/%d", ends[0]);
  CHECK_TEXT(text_of(expected), "piped");
  close_both(ends);
}

CASE(listing_descriptors) {
  CHECK_EQ(dup2(0, 30), 30);
  DIR* listing = opendir("/proc/self/fd");
  CHECK(listing);
  int last = -1;
  for (const struct dirent* entry; (entry = readdir(listing));) {
    if (entry->d_name[0] == '.') continue;
    CHECK(number_in(entry->d_name) > last && entry->d_type == DT_LNK);
    last = number_in(entry->d_name);
  }
  CHECK_EQ(last, 30);
  closedir(listing);
  close(30);
}

CASE(maps) {
  const int file = file_with("mapped", "x");
  const char* page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[4096];
  int found = 0;
  for (char* rest; fgets(line, sizeof line, maps);) {
    const unsigned long start = strtoul(line, &rest, 16);
    const unsigned long end = strtoul(rest + 1, &rest, 16);
    if (start == (unsigned long)page) {
      found += end == start + 4096 && strncmp(rest, " r--s ", 6) == 0 && strstr(line, "/mapped\n");
    }
    if (start <= (unsigned long)line && (unsigned long)line < end)
      found += !!strstr(line, "[stack]");
  }
  CHECK_EQ(found, 2);
  fclose(maps);
  close(file);
}

CASE(own_memory) {
  static const volatile char constant[] = "before";
  const int memory = CHECK_OK(open("/proc/self/mem", O_RDWR));
  char copy[7];
  CHECK_EQ(pwrite(memory, "B", 1, (off_t)constant), 1);
  CHECK_EQ(pread(memory, copy, 7, (off_t)constant), 7);
  CHECK_TEXT(copy, "Before");
  CHECK_FAILS(pread(memory, copy, 1, 8), EIO);
  close(memory);
}

CASE(auxiliary_vector) {
  const unsigned long* pair = (const unsigned long*)text_of("/proc/self/auxv");
  while (pair[0] != AT_ENTRY && pair[0] != AT_NULL) pair += 2;
  CHECK_EQ(pair[1], getauxval(AT_ENTRY));
}

CASE(the_machine) {
  CHECK(strncmp(text_of("/proc/meminfo"), "MemTotal:", 9) == 0);
  CHECK(strstr(text_of("/proc/cpuinfo"), "processor"));
  CHECK(sysconf(_SC_NPROCESSORS_ONLN) >= 1 && sysconf(_SC_NPROCESSORS_CONF) >= 1);
  CHECK_TEXT(text_of("/proc/sys/kernel/ostype"), "Linux\n");
  CHECK_EQ(strlen(text_of("/proc/sys/kernel/random/uuid")), 37);
}

int main(int argc, char** argv) {
  program = argv[0];
  return run_cases(argc, argv);
}
