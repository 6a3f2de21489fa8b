// A file with bytes: a host file, pages in memory, or changed pages laid over a host file.
#pragma once

#include <array>
#include <map>

#include "emu/files/host_folder.h"
#include "emu/files/volume.h"

namespace rewritelab::emu {

class RegularFile final : public Inode, public Contents {
 public:
  // An empty file in memory.
  RegularFile(Volume& volume, const Status& status);
  RegularFile(Volume& volume, const Status& status, HostName origin, bool writes_through);
  ~RegularFile() override;

  // Hands over a descriptor of the host's file, which then needs no name.
  void adopt(HostDescriptor descriptor, bool writable);
  // The host's file stays open while any copy of the result lives.
  std::shared_ptr<Contents> hold(bool writing);
  int64_t write(uint64_t offset, ByteView bytes);
  void resize(uint64_t size);
  // Makes a range read as zeros.
  void punch(uint64_t start, uint64_t end);
  void add_seals(int wanted);
  int seals() const { return seals_; }
  // Whether its bytes may differ from those of the host's file.
  bool edited() const { return edited_; }
  // Where the first byte at or after `offset` that may not be zero lies; `size()` if none does.
  uint64_t next_data(uint64_t offset);
  void allow_sealing() { seals_ = 0; }
  void flush();

  Status status() override;
  FilePointer open(const Location& location, int flags) override;
  void store_mode() override;
  void store_times() override;
  bool writes_through() const override { return writes_through_; }

  uint64_t size() override;
  size_t read_stored(uint64_t offset, std::span<uint8_t> bytes) override;
  void write_back(uint64_t offset, ByteView bytes) override;
  std::string host_path() const override { return origin.path(); }
  bool sealed_against_writes() const override;

  HostName origin;

 private:
  static constexpr uint64_t kPage = 4096;
  using Page = std::array<uint8_t, kPage>;

  void begin_editing();
  void open_host(bool writing);
  size_t read_host(uint64_t offset, std::span<uint8_t> bytes) const;
  void read_beneath(uint64_t offset, std::span<uint8_t> bytes) const;
  int64_t store(uint64_t offset, ByteView bytes);

  Volume& volume_;
  bool writes_through_ = false;
  bool edited_ = false;
  int seals_ = F_SEAL_SEAL;
  uint64_t host_size_ = 0;  // once edited: how much of the host's file still shows
  std::map<uint64_t, Page> pages_;
  HostDescriptor host_;
  bool host_writable_ = false;
  std::weak_ptr<Contents> holders_;
};

}  // namespace rewritelab::emu
