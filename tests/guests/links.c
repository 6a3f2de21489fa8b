// Directories, links and renaming.
#include "file_helpers.h"
//
#include <dirent.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

static int count_entries(DIR* listing) {
  int count = 0;
  while (readdir(listing)) count++;
  return count;
}

CASE(making_and_removing_directories) {
  CHECK_OK(mkdir("outer", 0755));
  CHECK_OK(mkdir("outer//inner/", 0700));
  CHECK_FAILS(mkdir("outer", 0755), EEXIST);
  CHECK_FAILS(mkdir("outer/.", 0755), EEXIST);
  CHECK_FAILS(mkdir("missing/inner", 0755), ENOENT);
  CHECK_EQ(status_of("outer/inner").st_mode, S_IFDIR | 0700);
  make_file("outer/inner/../file", "x");
  CHECK_FAILS(rmdir("outer"), ENOTEMPTY);
  CHECK_FAILS(rmdir("outer/file"), ENOTDIR);
  CHECK_FAILS(rmdir("outer/inner/."), EINVAL);
  CHECK_FAILS(unlink("outer/inner"), EISDIR);
  CHECK_FAILS(unlink("outer/file/"), ENOTDIR);
  CHECK_FAILS(access("outer/file/..", F_OK), ENOTDIR);
  CHECK_FAILS(access("outer/missing/..", F_OK), ENOENT);
  CHECK_OK(unlink("outer/file"));
  CHECK_OK(rmdir("outer/inner/"));
  CHECK_OK(rmdir("outer"));
  char name[257] = {0};
  memset(name, 'n', 256);
  CHECK_FAILS(mkdir(name, 0755), ENAMETOOLONG);
}

CASE(listing) {
  CHECK_OK(mkdir("many", 0755));
  const int folder = CHECK_OK(open("many", O_DIRECTORY));
  CHECK_FAILS(read(folder, &errno, 1), EISDIR);
  enum { COUNT = 700 };  // more than one getdents holds
  for (int i = 0; i < COUNT; i++) {
    char name[64];
    sprintf(name, "a-name-that-is-fairly-long-%d", i);
    close(CHECK_OK(openat(folder, name, O_CREAT, 0600)));
  }
  DIR* listing = fdopendir(folder);
  CHECK(readdir(listing));
  const long place = telldir(listing);
  CHECK_EQ(count_entries(listing), COUNT + 1);
  seekdir(listing, place);
  CHECK_EQ(count_entries(listing), COUNT + 1);
  rewinddir(listing);
  for (const struct dirent* entry; (entry = readdir(listing));) {
    if (entry->d_name[0] == '.') continue;
    struct stat status;
    CHECK_OK(fstatat(folder, entry->d_name, &status, 0));
    CHECK(entry->d_type == DT_REG && entry->d_ino == status.st_ino);
    CHECK_OK(unlinkat(folder, entry->d_name, 0));
  }
  rewinddir(listing);
  CHECK_EQ(count_entries(listing), 2);
  closedir(listing);
}

CASE(the_working_directory) {
  char start[2048], now[4096], expected[4096];
  CHECK(getcwd(start, sizeof start));
  const int home = CHECK_OK(open(".", O_PATH));
  CHECK_OK(mkdir("here", 0755));
  CHECK_OK(symlink("here", "way-in"));
  CHECK_OK(chdir("way-in"));
  CHECK_OK(rename("../here", "../there"));
  make_file("inside", "x");
  sprintf(expected, "%s/there", start);
  CHECK_TEXT(getcwd(now, sizeof now), expected);
  CHECK(!getcwd(now, 2) && errno == ERANGE);
  CHECK_OK(unlinkat(home, "there/inside", 0));
  CHECK_OK(rmdir(expected));
  CHECK(!getcwd(now, sizeof now) && errno == ENOENT);
  CHECK_FAILS(open("orphan", O_CREAT, 0600), ENOENT);
  CHECK_OK(fchdir(home));
  CHECK_EQ(status_of("/..").st_ino, status_of("/").st_ino);
  close(home);
}

CASE(hard_links) {
  make_file("first", "shared");
  CHECK_OK(link("first", "second"));
  CHECK_FAILS(link("first", "second"), EEXIST);
  CHECK_FAILS(link(".", "third"), EPERM);
  CHECK_EQ(status_of("first").st_ino, status_of("second").st_ino);
  CHECK_EQ(status_of("first").st_nlink, 2);
  make_file("second", "changed");
  CHECK_OK(rename("first", "second"));  // both names stay
  CHECK_OK(unlink("second"));
  CHECK_TEXT(text_of("first"), "changed");
  CHECK_EQ(status_of("first").st_nlink, 1);
}

CASE(symbolic_links) {
  CHECK_OK(mkdir("real", 0755));
  CHECK_OK(mkdir("real/deep", 0755));
  make_file("real/file", "found");
  CHECK_OK(symlink("real/deep", "short"));
  CHECK_OK(symlink("../file", "real/deep/up"));
  CHECK_TEXT(text_of("short/../file"), "found");
  CHECK_TEXT(text_of("short/up"), "found");
  CHECK_TEXT(target_of("short"), "real/deep");
  CHECK(S_ISLNK(status_of("short").st_mode) && status_of("short").st_size == 9);
  CHECK(S_ISDIR(status_of("short/").st_mode));
  char cut[4];
  CHECK_EQ(readlink("short", cut, 4), 4);
  CHECK_FAILS(readlink("real", cut, 4), EINVAL);
  CHECK_FAILS(open("short/up", O_NOFOLLOW), ELOOP);
  CHECK_FAILS(open("short/up/", O_RDONLY), ENOTDIR);
  CHECK_FAILS(rmdir("short"), ENOTDIR);
  CHECK_OK(link("short", "twin"));
  CHECK_TEXT(target_of("twin"), "real/deep");
  CHECK_OK(unlink("short"));
  CHECK_OK(access("real/deep", F_OK));
}

CASE(dangling_and_looping_links) {
  CHECK_OK(symlink("later", "dangling"));
  CHECK_FAILS(access("dangling", F_OK), ENOENT);
  CHECK_FAILS(open("dangling", O_CREAT | O_EXCL, 0600), EEXIST);
  CHECK_FAILS(mkdir("dangling", 0700), EEXIST);
  make_file("dangling", "through");
  CHECK_TEXT(text_of("later"), "through");
  CHECK_OK(symlink("loop", "loop"));
  CHECK_FAILS(open("loop", O_RDONLY), ELOOP);
  CHECK_FAILS(symlink("", "empty"), ENOENT);
}

CASE(renaming) {
  make_file("old", "new text");
  const int replaced = file_with("new", "old text");
  CHECK_OK(rename("old", "new"));
  CHECK_FAILS(access("old", F_OK), ENOENT);
  CHECK_TEXT(text_of("new"), "new text");
  CHECK_TEXT(take(replaced), "old text");
  CHECK_EQ(status_of_open(replaced).st_nlink, 0);
  close(replaced);
  CHECK_OK(mkdir("full", 0755));
  CHECK_OK(mkdir("full/part", 0755));
  CHECK_OK(mkdir("void", 0755));
  CHECK_FAILS(rename("old", "new"), ENOENT);
  CHECK_FAILS(rename("new", "void"), EISDIR);
  CHECK_FAILS(rename("void", "new"), ENOTDIR);
  CHECK_FAILS(rename("void", "full"), ENOTEMPTY);
  CHECK_FAILS(rename("full", "full/part/below"), EINVAL);
  CHECK_FAILS(rename("new", "other/"), ENOTDIR);
  CHECK_OK(rename("full", "void"));
  CHECK_OK(rename("new", "void/part/moved"));
  CHECK_TEXT(text_of("void/part/../part/moved"), "new text");
}

CASE(exchanging) {
  make_file("left", "L");
  CHECK_OK(mkdir("right", 0755));
  make_file("right/in", "R");
  CHECK_FAILS(renameat2(AT_FDCWD, "left", AT_FDCWD, "right", RENAME_NOREPLACE), EEXIST);
  CHECK_FAILS(renameat2(AT_FDCWD, "left", AT_FDCWD, "none", RENAME_EXCHANGE), ENOENT);
  CHECK_OK(renameat2(AT_FDCWD, "left", AT_FDCWD, "right", RENAME_EXCHANGE));
  CHECK_TEXT(text_of("right"), "L");
  CHECK_TEXT(text_of("left/in"), "R");
}

static int open_under(int folder, const char* path, uint64_t rules) {
  const struct open_how how = {.flags = O_RDONLY, .resolve = rules};
  const int file = syscall(SYS_openat2, folder, path, &how, sizeof how);
  return file < 0 ? -1 : close(file);
}

CASE(opening_under_rules) {
  CHECK_OK(mkdir("pen", 0700));
  CHECK_OK(mkdir("pen/inner", 0700));
  close(file_with("pen/kept", "in"));
  close(file_with("loose", "out"));
  CHECK_OK(symlink("../kept", "pen/inner/near"));
  CHECK_OK(symlink("../../loose", "pen/inner/far"));
  CHECK_OK(symlink("/kept", "pen/inner/absolute"));
  const int pen = CHECK_OK(open("pen", O_PATH));
  CHECK_OK(open_under(pen, "inner/far", RESOLVE_NO_XDEV));
  CHECK_OK(open_under(pen, "inner/near", RESOLVE_BENEATH));
  CHECK_FAILS(open_under(pen, "inner/near", RESOLVE_NO_SYMLINKS), ELOOP);
  CHECK_FAILS(open_under(pen, "inner/far", RESOLVE_BENEATH), EXDEV);
  CHECK_FAILS(open_under(pen, "inner/absolute", RESOLVE_BENEATH), EXDEV);
  CHECK_FAILS(open_under(pen, "./../pen/kept", RESOLVE_BENEATH), EXDEV);
  CHECK_OK(open_under(pen, "inner/absolute", RESOLVE_IN_ROOT));
  CHECK_OK(open_under(pen, "/../../kept", RESOLVE_IN_ROOT));
  CHECK_FAILS(open_under(pen, "inner/far", RESOLVE_IN_ROOT), ENOENT);
  CHECK_FAILS(open_under(pen, "/proc/self/stat", RESOLVE_NO_XDEV), EXDEV);
  CHECK_FAILS(open_under(pen, "kept", RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
  CHECK_FAILS(syscall(SYS_openat2, pen, "kept", (uint64_t[]){0, 0600, 0}, 24), EINVAL);
  CHECK_FAILS(syscall(SYS_openat2, pen, "kept", (uint64_t[]){0, 0, 0, 1}, 32), E2BIG);
  close(pen);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
