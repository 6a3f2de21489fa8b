#include "emu/files/devices.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "emu/files/host_stream.h"

namespace rewritelab::emu {
namespace {

// The values are Linux's minor numbers.
enum class Kind : uint8_t { null = 3, zero = 5, full = 7, random = 8, urandom = 9 };

class OpenDevice final : public OpenFile {
 public:
  OpenDevice(const Location& location, int flags, Volume& volume, Kind kind)
      : OpenFile(location, flags), volume_(volume), kind_(kind) {}

  int64_t read(std::span<uint8_t> bytes) override {
    if (kind_ == Kind::null) return 0;
    if (kind_ >= Kind::random) {
      volume_.options.random(bytes);
    } else {
      std::fill(bytes.begin(), bytes.end(), 0);
    }
    return bytes.size();
  }
  int64_t write(ByteView bytes) override {
    return kind_ == Kind::full ? -ENOSPC : static_cast<int64_t>(bytes.size());
  }
  int64_t read_at(uint64_t /*offset*/, std::span<uint8_t> bytes) override { return read(bytes); }
  int64_t write_at(uint64_t /*offset*/, ByteView bytes) override { return write(bytes); }
  int64_t seek(int64_t /*offset*/, int /*whence*/) override { return 0; }

 protected:
  std::shared_ptr<Contents> contents() override {
    require(kind_ == Kind::zero, ENODEV);
    return nullptr;
  }

 private:
  Volume& volume_;
  Kind kind_;
};

class Device final : public Inode {
 public:
  Device(Volume& volume, const std::string& name, Kind kind)
      : Inode(volume.fixed_status(S_IFCHR | 0666, "/dev/" + name)), volume_(volume), kind_(kind) {
    attributes.special_device = makedev(1, static_cast<unsigned>(kind));
  }
  FilePointer open(const Location& location, int flags) override {
    return std::make_shared<OpenDevice>(location, flags, volume_, kind_);
  }

 private:
  Volume& volume_;
  Kind kind_;
};

class ControllingTerminal final : public Inode {
 public:
  explicit ControllingTerminal(Volume& volume)
      : Inode(volume.fixed_status(S_IFCHR | 0666, "/dev/tty")), volume_(volume) {
    attributes.special_device = makedev(5, 0);
  }
  FilePointer open(const Location& /*location*/, int flags) override {
    const auto terminal = volume_.terminal.lock();
    require(terminal != nullptr, ENXIO);
    return terminal->open({terminal, nullptr, "/dev/tty"}, flags);
  }

 private:
  Volume& volume_;
};

class Terminals final : public Directory {
 public:
  explicit Terminals(Volume& volume)
      : Directory(volume, volume.fixed_status(S_IFDIR | 0755, "/dev/pts")) {}
  InodePointer find(const std::string& name) override {
    return name == "0" ? volume_.terminal.lock() : nullptr;
  }
  std::vector<std::string> names() override { return {"0"}; }
};

}  // namespace

void mount_devices(Volume& volume) {
  const auto devices =
      std::make_shared<Directory>(volume, volume.fixed_status(S_IFDIR | 0755, "/dev"));
  volume.root->mount("dev", devices);
  const auto add_device = [&](const std::string& name, Kind kind) {
    devices->mount(name, std::make_shared<Device>(volume, name, kind));
  };
  add_device("null", Kind::null);
  add_device("zero", Kind::zero);
  add_device("full", Kind::full);
  add_device("random", Kind::random);
  add_device("urandom", Kind::urandom);
  const auto add_link = [&](const std::string& name, const char* target) {
    const Status status = volume.fixed_status(S_IFLNK | 0777, "/dev/" + name);
    devices->mount(name, std::make_shared<Symlink>(status, target));
  };
  add_link("fd", "/proc/self/fd");
  add_link("stdin", "/proc/self/fd/0");
  add_link("stdout", "/proc/self/fd/1");
  add_link("stderr", "/proc/self/fd/2");
  devices->mount("tty", std::make_shared<ControllingTerminal>(volume));
  devices->mount("pts", std::make_shared<Terminals>(volume));
}

}  // namespace rewritelab::emu
