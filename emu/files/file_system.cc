#include "emu/files/file_system.h"

#include <sys/resource.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "emu/files/changes.h"
#include "emu/files/devices.h"
#include "emu/files/host_stream.h"
#include "emu/files/paths.h"
#include "emu/files/regular_file.h"
#include "emu/files/stand_in.h"
#include "isa/errors.h"

namespace rewritelab::emu {
namespace {

std::string absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  std::array<char, PATH_MAX> here{};
  if (!::getcwd(here.data(), here.size())) throw BadInput("the working directory is gone");
  return std::string(here.data()) + "/" + path;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string allow(Volume& volume, const std::string& path, Permit permit) {
  std::string real = volume.grants.allow(absolute(path), permit);
  if (real.empty()) throw BadInput(path + ": no such folder");
  return real;
}

// Allows the folder in which it was named and, if that is a link, the one in which it lies.
std::string allow_program(Volume& volume, const std::string& path) {
  std::string real = volume.grants.allow(absolute(path), Permit::read);
  volume.grants.allow(folder_of(absolute(path)), Permit::read);
  if (!real.empty()) volume.grants.allow(folder_of(real), Permit::read);
  return real;
}

// The host's own root is a sysroot by default, and must not open up home folders and data with it.
std::string allow_sysroot(Volume& volume, const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (!::realpath(path.c_str(), real.data()) || std::string_view(real.data()) != "/") {
    return allow(volume, path, Permit::read);
  }
  for (const char* folder : {"/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr"}) {
    volume.grants.allow(folder, Permit::read);
  }
  return "/";
}

void grant_access(Volume& volume) {
  FileSystemOptions& options = volume.options;
  options.directory = allow(volume, options.directory, Permit::read);
  if (!options.sysroot.empty()) options.sysroot = allow_sysroot(volume, options.sysroot);
  volume.program = allow_program(volume, options.program);
  if (!options.known_as.empty()) volume.known_as = allow_program(volume, options.known_as);
  for (const std::string& folder : options.readable) allow(volume, folder, Permit::read);
  for (const std::string& folder : options.writable) allow(volume, folder, Permit::write);
}

// A folder that is empty at first, but for what the user has allowed in the host's folder of that
// name. Allowing `/` does not open it.
void mount_private(Volume& volume, Directory& parent, const std::string& name, const Grant* above) {
  const std::string path = parent.path_of(name);
  const Grant* grant = above ? above->find(name) : nullptr;
  Directory::Layers layers;
  if (grant && !grant->hides_sysroot) return;  // on the host it is a link, which leads to a grant
  layers.host = std::make_shared<HostFolder>(HostName{nullptr, path});
  layers.grant = grant;
  if (grant) layers.permit = grant->permit;
  Status status = volume.fixed_status(S_IFDIR | 01777, path);
  status.device = kDiskDevice;
  parent.mount(name, std::make_shared<Directory>(volume, status, std::move(layers)));
}

void build_tree(Volume& volume) {
  const auto folder = [](const std::string& path) {
    return std::make_shared<HostFolder>(HostName{nullptr, path});
  };
  const std::string& sysroot = volume.options.sysroot;
  Directory::Layers layers{nullptr, folder("/"), volume.grants.permit, &volume.grants};
  if (!sysroot.empty() && sysroot != "/") layers.sysroot = folder(sysroot);
  Status status = volume.fixed_status(S_IFDIR | 0755, "/");
  status.device = kDiskDevice;
  // Whoever may write to the host's root may write to the overlay's.
  if (::access("/", W_OK) == 0) status.user = volume.options.user;
  volume.root = std::make_shared<Directory>(volume, status, std::move(layers));
  mount_private(volume, *volume.root, "tmp", &volume.grants);
  mount_devices(volume);
  mount_private(volume, *as_directory(volume.root->find("dev")), "shm", volume.grants.find("dev"));
}

// Each file that guests have open or mapped takes a descriptor of ours.
void raise_host_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

FileSystem::FileSystem(FileSystemOptions options)
    : volume_(std::make_unique<Volume>(std::move(options))) {
  raise_host_descriptor_limit();
  grant_access(*volume_);
  build_tree(*volume_);
  mount_stand_in_libraries(*volume_);
}

FileSystem::~FileSystem() { volume_->root.reset(); }

std::shared_ptr<Workplace> FileSystem::first_workplace() {
  const std::string& path = volume_->options.directory;
  const mode_t umask = ::umask(0);
  ::umask(umask);
  try {
    const Target target = existing(*volume_, {volume_->root, path}, Follow::yes);
    return std::make_shared<Workplace>(Workplace{as_directory(target.inode), umask});
  } catch (const Errno& error) {
    throw BadInput(path + ": cannot be a guest's working directory: " + strerror(error.number));
  }
}

std::shared_ptr<DescriptorTable> FileSystem::inherit(const std::vector<int>& host_descriptors) {
  auto table = std::make_shared<DescriptorTable>();
  for (const int descriptor : host_descriptors) {
    if (table->find(descriptor)) continue;
    if (FilePointer file = HostStream::inherit(*volume_, descriptor)) {
      table->install(descriptor, std::move(file), false);
    }
  }
  return table;
}

FilePointer FileSystem::open_program(const Workplace& workplace, std::string_view path) {
  const bool first = path == volume_->options.program && !std::exchange(volume_->started, true);
  const Path wanted{workplace.directory, first ? volume_->program : std::string(path)};
  const Target target = existing(*volume_, wanted, Follow::yes);
  require(dynamic_cast<RegularFile*>(target.inode.get()) != nullptr, EACCES);
  if (!first) volume_->check(*target.inode, X_OK);
  return target.inode->open(target, O_RDONLY);
}

void FileSystem::forget_host_waits() { volume_->host_waits.clear(); }

bool FileSystem::waits_for_host() const { return !volume_->host_waits.empty(); }

bool FileSystem::wait_for_host(int64_t nanoseconds) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec time{nanoseconds / kSecond, nanoseconds % kSecond};
  std::vector<pollfd>& waits = volume_->host_waits;
  return ::ppoll(waits.data(), waits.size(), nanoseconds < 0 ? nullptr : &time, nullptr) > 0;
}

FileReport FileSystem::report() {
  return {find_changes(*volume_), {volume_->denied.begin(), volume_->denied.end()}};
}

}  // namespace rewritelab::emu
