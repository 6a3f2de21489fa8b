#include "emu/files/host_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "emu/files/read_ahead.h"

namespace rewritelab::emu {
namespace {

// A guest may walk more folders than the host lets us keep open; these are the ones last used.
constexpr size_t kMostOpenFolders = 64;
std::vector<std::weak_ptr<HostFolder>> open_folders;
const HostFolder* last_used = nullptr;

// A name for the very file that is open, whatever has become of its own name.
std::string path_of_descriptor(const HostDescriptor& descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor.get());
}

}  // namespace

HostDescriptor::~HostDescriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string HostName::path() const {
  if (!folder) return name;
  const std::string above = folder->place.path();
  return above + (above.ends_with('/') ? "" : "/") + name;
}

HostDescriptor HostName::open(int flags, uint32_t mode) const {
  const int base = folder ? folder->descriptor() : AT_FDCWD;
  flags |= O_NOFOLLOW | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  return HostDescriptor(host_checked(::openat(base, name.c_str(), flags, mode)));
}

bool HostName::status(struct stat& status) const {
  const int base = folder ? folder->descriptor() : AT_FDCWD;
  if (::fstatat(base, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return true;
  require(errno == ENOENT, errno);
  return false;
}

std::string HostName::link_target() const {
  std::array<char, PATH_MAX> text{};
  const ssize_t size = ::readlinkat(folder->descriptor(), name.c_str(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(host_checked(size))};
}

void HostName::set_mode(uint32_t mode) const {
  const HostDescriptor file = open(O_PATH);
  struct stat status{};
  host_checked(::fstat(file.get(), &status));
  require(!S_ISLNK(status.st_mode), EOPNOTSUPP);
  // A guest's set-user-ID program would run as the lab's user.
  const uint32_t allowed = S_ISDIR(status.st_mode) ? 07777 : 01777;
  host_checked(::chmod(path_of_descriptor(file).c_str(), mode & allowed));
}

void HostName::set_times(int64_t accessed, int64_t modified) const {
  const auto split = [](int64_t time) {
    constexpr int64_t kSecond = 1'000'000'000;
    const int64_t fraction = (time % kSecond + kSecond) % kSecond;
    return timespec{(time - fraction) / kSecond, fraction};
  };
  const std::array times = {split(accessed), split(modified)};
  host_checked(::utimensat(folder->descriptor(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW));
}

int HostFolder::descriptor() {
  read_ahead.forget();
  if (!descriptor_) {
    const HostFolder* in_use = last_used;  // rename and link need two at once
    descriptor_ = place.open(O_PATH | O_DIRECTORY);
    if (open_folders.size() >= kMostOpenFolders) {
      std::erase_if(open_folders, [&](const std::weak_ptr<HostFolder>& entry) {
        const auto folder = entry.lock();
        if (folder.get() == in_use && folder) return false;
        if (folder) folder->descriptor_ = HostDescriptor();
        return true;
      });
    }
    open_folders.push_back(weak_from_this());
  }
  last_used = this;
  return descriptor_.get();
}

std::vector<std::string> HostFolder::names() {
  HostDescriptor opened = HostName{shared_from_this(), "."}.open(O_RDONLY | O_DIRECTORY);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(opened.get()), ::closedir);
  require(listing != nullptr, errno);
  opened.release();
  std::vector<std::string> result;
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") result.emplace_back(name);
  }
  return result;
}

bool HostFolder::shows_kernel() {
  struct statfs status{};
  host_checked(::fstatfs(descriptor(), &status));
  constexpr std::array<uint64_t, 8> kKinds = {
      PROC_SUPER_MAGIC, SYSFS_MAGIC,   CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
      DEBUGFS_MAGIC,    TRACEFS_MAGIC, SECURITYFS_MAGIC,   DEVPTS_SUPER_MAGIC};
  return std::count(kKinds.begin(), kKinds.end(), static_cast<uint64_t>(status.f_type)) > 0;
}

}  // namespace rewritelab::emu
