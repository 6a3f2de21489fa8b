#include "emu/files/volume.h"

#include <unistd.h>

#include <algorithm>

namespace rewritelab::emu {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kLongAgo = 1'000'000'000 * kSecond;
constexpr uint32_t kNobody = 65534;

// FNV-1a, cut to what a double holds exactly, and above all numbers that are counted up.
uint64_t number_of(std::string_view path) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : path) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  return (hash ^ hash >> 32) % (uint64_t{1} << 52) | uint64_t{1} << 52;
}

int64_t nanoseconds(const timespec& time) {
  constexpr int64_t kLatest = INT64_MAX / kSecond - 1;
  return std::clamp<int64_t>(time.tv_sec, -kLatest, kLatest) * kSecond + time.tv_nsec;
}

bool is_our_group(gid_t group) {
  static const std::vector<gid_t> groups = [] {
    std::vector<gid_t> all(std::max(::getgroups(0, nullptr), 0));
    all.resize(std::max(::getgroups(static_cast<int>(all.size()), all.data()), 0));
    all.push_back(::getegid());
    return all;
  }();
  return std::find(groups.begin(), groups.end(), group) != groups.end();
}

}  // namespace

Status Volume::new_status(uint32_t mode, uint64_t device) {
  const int64_t time = now();
  return {.device = device,
          .number = 1000 + ++last_numbers[device],
          .mode = mode,
          .links = S_ISDIR(mode) ? 2U : 1U,
          .user = options.user,
          .group = options.group,
          .size = S_ISDIR(mode) ? 4096U : 0U,
          .blocks = S_ISDIR(mode) ? 8U : 0U,
          .accessed = time,
          .modified = time,
          .changed = time};
}

Status Volume::fixed_status(uint32_t mode, std::string_view path) const {
  return {.device = kKernelDevice,
          .number = number_of(path),
          .mode = mode,
          .links = S_ISDIR(mode) ? 2U : 1U,
          .accessed = kLongAgo,
          .modified = kLongAgo,
          .changed = kLongAgo};
}

Status Volume::host_status(const struct stat& host, std::string_view path) const {
  // What is the lab user's is the guest's, and nothing else is.
  static const uid_t our_user = ::geteuid();
  const auto translate = [](bool ours, uint32_t host_id, uint32_t guest_id) {
    return ours ? guest_id : host_id == guest_id ? kNobody : host_id;
  };
  // The host's time of access changes with every run.
  const int64_t modified = nanoseconds(host.st_mtim);
  return {.device = kDiskDevice,
          .number = number_of(path),
          .mode = host.st_mode,
          .links = static_cast<uint32_t>(host.st_nlink),
          .user = translate(host.st_uid == our_user, host.st_uid, options.user),
          .group = translate(is_our_group(host.st_gid), host.st_gid, options.group),
          .special_device = host.st_rdev,
          .size = static_cast<uint64_t>(host.st_size),
          .blocks = static_cast<uint64_t>(host.st_blocks),
          .accessed = modified,
          .modified = modified,
          .changed = nanoseconds(host.st_ctim)};
}

Location Volume::anonymous(const char* kind) {
  return {std::make_shared<Inode>(new_status(0600, kAnonymousDevice)), nullptr,
          std::string("anon_inode:[") + kind + "]"};
}

bool Volume::permits(const Inode& inode, int wanted) const {
  const Status& status = inode.attributes;
  const int shift = owns(inode) ? 6 : status.group == options.group ? 3 : 0;
  return (static_cast<int>(status.mode >> shift) & wanted) == wanted;
}

bool Volume::try_charge(uint64_t bytes) {
  if (charged + bytes > options.overlay_limit) {
    options.limit_reached("the limit of " + std::to_string(options.overlay_limit >> 20) +
                          " MiB for files held in memory was reached");
    return false;
  }
  charged += bytes;
  return true;
}

void Volume::await_host(int descriptor, short events) {
  for (const pollfd& wait : host_waits) {
    if (wait.fd == descriptor && wait.events == events) return;
  }
  host_waits.push_back({descriptor, events, 0});
}

}  // namespace rewritelab::emu
