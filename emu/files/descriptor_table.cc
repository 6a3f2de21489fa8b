#include "emu/files/descriptor_table.h"

namespace rewritelab::emu {

DescriptorTable::~DescriptorTable() {
  for (int descriptor = 0; descriptor < end(); ++descriptor) close(descriptor);
}

OpenFile& DescriptorTable::get(int descriptor) const {
  OpenFile* file = find(descriptor);
  require(file && !(file->flags & O_PATH), EBADF);
  return *file;
}

int DescriptorTable::next_free(uint64_t limit, int lowest) const {
  constexpr int kMostDescriptors = 1 << 20;  // Linux's fs.nr_open
  int descriptor = lowest;
  while (find(descriptor)) ++descriptor;
  require(static_cast<uint64_t>(descriptor) < limit && descriptor < kMostDescriptors, EMFILE);
  return descriptor;
}

void DescriptorTable::install(int descriptor, FilePointer file, bool close_on_exec) {
  close(descriptor);
  if (descriptor >= end()) slots_.resize(descriptor + 1);
  slots_[descriptor] = {std::move(file), close_on_exec};
}

bool DescriptorTable::close(int descriptor) {
  if (!find(descriptor)) return false;
  const FilePointer file = std::move(slots_[descriptor].file);
  // Closing any descriptor of a file drops all of the process's POSIX locks on it.
  if (!(file->flags & O_PATH)) file->inode().locks.release(this);
  return true;
}

void DescriptorTable::on_exec() {
  for (int descriptor = 0; descriptor < end(); ++descriptor) {
    if (slots_[descriptor].close_on_exec) close(descriptor);
  }
}

}  // namespace rewritelab::emu
