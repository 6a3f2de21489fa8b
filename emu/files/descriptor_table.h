// A process's descriptors, and its working directory. Threads share either through a shared_ptr;
// fork copies them with the copy constructor.
#pragma once

#include <vector>

#include "emu/files/open_file.h"

namespace rewritelab::emu {

// What CLONE_FS shares.
struct Workplace {
  std::shared_ptr<Directory> directory;
  uint32_t umask = 022;
};

class DescriptorTable {
 public:
  DescriptorTable() = default;
  DescriptorTable(const DescriptorTable&) = default;
  DescriptorTable& operator=(const DescriptorTable&) = delete;
  ~DescriptorTable();

  // Null if the descriptor is not open.
  OpenFile* find(int descriptor) const {
    return static_cast<size_t>(descriptor) < slots_.size() ? slots_[descriptor].file.get()
                                                           : nullptr;
  }
  // Throws EBADF, also for an O_PATH descriptor.
  OpenFile& get(int descriptor) const;

  // The lowest free descriptor from `lowest` on. Throws EMFILE if it is not below `limit`.
  int next_free(uint64_t limit, int lowest = 0) const;
  // Closes whatever had that number.
  void install(int descriptor, FilePointer file, bool close_on_exec);
  // False if it was not open.
  bool close(int descriptor);
  // Closes what is marked close-on-exec.
  void on_exec();

  bool closes_on_exec(int descriptor) const { return slots_[descriptor].close_on_exec; }
  void set_close_on_exec(int descriptor, bool value) { slots_[descriptor].close_on_exec = value; }
  // All open descriptors are below this.
  int end() const { return static_cast<int>(slots_.size()); }

 private:
  struct Slot {
    FilePointer file;
    bool close_on_exec = false;
  };
  std::vector<Slot> slots_;
};

}  // namespace rewritelab::emu
