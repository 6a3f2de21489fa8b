// The bytes of a regular file, as the loader and mmap see them. There is one for each file,
// however often and by whatever name it is opened.
#pragma once

#include <memory>
#include <string>

#include "isa/bytes.h"

namespace rewritelab::emu {

// The pages of a file that are in guest memory. While one is attached to the file, they are the
// truth. It calls Contents::write_back for the pages that may have changed before it goes away.
class MappedPages {
 public:
  virtual ~MappedPages() = default;
  // Copies the pages that it holds over `bytes`, which came from the file at `offset`.
  virtual void overlay(uint64_t offset, std::span<uint8_t> bytes) = 0;
  // The file was written: updates the pages that it holds.
  virtual void written(uint64_t offset, ByteView bytes) = 0;
  // The file shrank: what lies past `size` reads as zeros should it grow again.
  virtual void truncated(uint64_t size) = 0;
  // Whether a shared mapping could write to the file, which forbids F_SEAL_WRITE.
  virtual bool has_shared_writers() const = 0;
};

class Contents {
 public:
  virtual ~Contents() = default;
  virtual uint64_t size() = 0;
  // Reads what is stored, without `mapped`. Short only at the end of the file. Never throws.
  virtual size_t read_stored(uint64_t offset, std::span<uint8_t> bytes) = 0;
  // Stores a mapped page, without `mapped`. Ignores what lies past the end. Never throws.
  virtual void write_back(uint64_t offset, ByteView bytes) = 0;
  // Where the bytes came from, for profiles and symbols; empty for a file that the guest made.
  virtual std::string host_path() const = 0;

  // Reads as read(2) does. Short only at the end of the file.
  size_t read(uint64_t offset, std::span<uint8_t> bytes) {
    const size_t count = read_stored(offset, bytes);
    if (const auto pages = mapped.lock()) pages->overlay(offset, bytes.first(count));
    return count;
  }

  // Whether a memfd's seals forbid a new shared mapping to write.
  virtual bool sealed_against_writes() const { return false; }

  std::weak_ptr<MappedPages> mapped;
};

}  // namespace rewritelab::emu
