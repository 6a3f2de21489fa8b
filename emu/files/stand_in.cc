#include "emu/files/stand_in.h"

#include <climits>
#include <cstdlib>

#include "emu/files/paths.h"

namespace rewritelab::emu {
namespace {

class UnlistedFolder final : public Directory {
 public:
  using Directory::Directory;
};

// Null if there is no such folder.
std::shared_ptr<HostFolder> host_folder(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (!::realpath((path + "/").c_str(), real.data())) return nullptr;
  return std::make_shared<HostFolder>(HostName{nullptr, real.data()});
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

void mount_stand_in_libraries(Volume& volume) {
  const std::string source = folder_of(volume.program);
  const std::string origin = folder_of(volume.known_as);
  if (source.empty() || origin.empty() || source == origin) return;
  try {
    const auto parent = as_directory(existing(volume, {volume.root, origin}, Follow::yes).inode);
    const auto beside = std::make_shared<HostFolder>(HostName{nullptr, source});
    for (const std::string& name : beside->names()) {
      const auto libraries = name.ends_with(".libs") ? host_folder(source + name) : nullptr;
      if (!libraries) continue;
      // A folder of that name may be the other program's own. Its files show through.
      const Directory::Layers layers{libraries, host_folder(origin + name), Permit::read};
      Status status = volume.fixed_status(S_IFDIR | 0755, origin + name);
      status.device = kDiskDevice;
      parent->mount(name, layers.host ? std::make_shared<Directory>(volume, status, layers)
                                      : std::make_shared<UnlistedFolder>(volume, status, layers));
    }
  } catch (const Errno&) {
    return;  // a folder may let its program run, and yet not be listed
  }
}

bool is_unlisted(const Inode& inode) { return dynamic_cast<const UnlistedFolder*>(&inode); }

}  // namespace rewritelab::emu
