// What a file does unless its kind knows better.
#include "emu/files/open_file.h"

#include "emu/files/directory.h"

namespace rewritelab::emu {

std::string Location::path() const {
  if (inode->type() == S_IFDIR && !inode->synthetic()) {
    const auto& directory = static_cast<const Directory&>(*inode);
    return directory.path() + (directory.removed() ? " (deleted)" : "");
  }
  if (!parent) return name;
  return parent->path_of(name) + (inode->attributes.links == 0 ? " (deleted)" : "");
}

FilePointer Inode::open(const Location& /*location*/, int /*flags*/) { fail(ENXIO); }

Symlink::Symlink(const Status& status, std::string target)
    : Inode(status), target(std::move(target)) {
  attributes.size = this->target.size();
}

OpenFile::~OpenFile() { inode().locks.release(this); }

std::shared_ptr<Contents> OpenFile::contents_to_map(bool shared_write) {
  require(!(flags & O_PATH), EBADF);
  require(readable() && (writable() || !shared_write), EACCES);
  auto result = contents();
  require(!(shared_write && result && result->sealed_against_writes()), EPERM);
  return result;
}

bool OpenFile::may_write_shared() const {
  const auto* bytes = dynamic_cast<const Contents*>(&inode());
  return writable() && !(bytes && bytes->sealed_against_writes());
}

std::shared_ptr<Contents> OpenFile::contents() { fail(ENODEV); }
int64_t OpenFile::read(std::span<uint8_t> /*bytes*/) { return -EINVAL; }
int64_t OpenFile::write(ByteView /*bytes*/) { return -EINVAL; }
int64_t OpenFile::read_at(uint64_t /*offset*/, std::span<uint8_t> /*bytes*/) { return -ESPIPE; }
int64_t OpenFile::write_at(uint64_t /*offset*/, ByteView /*bytes*/) { return -ESPIPE; }
int64_t OpenFile::seek(int64_t /*offset*/, int /*whence*/) { return -ESPIPE; }
int64_t OpenFile::available() { return -ENOTTY; }
void OpenFile::truncate(uint64_t /*size*/) { fail(EINVAL); }

unsigned OpenFile::poll(unsigned /*wanted*/) { return POLLIN | POLLOUT; }

unsigned OpenFile::events(unsigned wanted) {
  const unsigned plain = (wanted & POLLRDNORM ? POLLIN : 0) | (wanted & POLLWRNORM ? POLLOUT : 0);
  unsigned found = poll(wanted | plain);
  if (found & POLLIN) found |= POLLRDNORM;
  if (found & POLLOUT) found |= POLLWRNORM;
  return found & (wanted | POLLERR | POLLHUP);
}

const char* OpenFile::awaited(unsigned wanted) const {
  return wanted & POLLIN ? "something to read" : "room to write";
}

int64_t seek_target(int64_t position, int64_t size, int64_t offset, int whence) {
  if (whence == SEEK_DATA || whence == SEEK_HOLE) {
    if (offset < 0 || offset >= size) return -ENXIO;
    return whence == SEEK_DATA ? offset : size;
  }
  if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END) return -EINVAL;
  const int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position : size;
  int64_t target = 0;
  return __builtin_add_overflow(base, offset, &target) || target < 0 ? -EINVAL : target;
}

}  // namespace rewritelab::emu
