// From a path to a file. Links and `..` are followed within the guest's own tree.
#pragma once

#include <string_view>

#include "emu/files/directory.h"

namespace rewritelab::emu {

constexpr int kMostLinks = 40;

// Takes the next name from the front of a path, leaving the slash after it. Empty at the end.
std::string_view take_name(std::string_view& path);

struct Path {
  std::shared_ptr<Directory> start;  // where a relative path begins
  std::string text;
};

enum class Follow : uint8_t {
  yes,
  no,            // unless a slash follows the last name
  unless_slash,  // for O_CREAT
  never          // the caller wants the name itself, to make or remove it
};

// The end of a path. `inode` is null if there is no such file; `parent` too, if there is no folder
// for it either.
struct Target : Location {
  bool ends_with_slash = false;
  // Whether `name` is an entry of `parent`: not so for `.`, `..`, `/` and /proc's links to files.
  bool is_entry = false;
  std::string hidden;  // the path on the host, if it is there that guests may not look
};

// Adds a hidden path to the report, if the host has it.
void note_denial(Volume& volume, const std::string& path);

Target resolve(Volume& volume, const Path& path, Follow follow);
// Its `inode` is null if there is no such file: that is too common for an exception.
Target look_up(Volume& volume, const Path& path, Follow follow);
// Throws ENOENT.
Target existing(Volume& volume, const Path& path, Follow follow);

// As open(2); `mode` is already masked. Null if there is no such file.
FilePointer open_path(Volume& volume, const Path& path, int flags, uint32_t mode);

}  // namespace rewritelab::emu
