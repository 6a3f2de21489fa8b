// A pipe, with a name or without.
#pragma once

#include "emu/files/byte_queue.h"
#include "emu/files/volume.h"

namespace rewritelab::emu {

class Pipe final : public Inode {
 public:
  Pipe(Volume& volume, const Status& status) : Inode(status), volume_(volume) {}

  // The end for reading, then the end for writing.
  static std::pair<FilePointer, FilePointer> make(Volume& volume, int flags);
  // Never waits: see `PipeEnd::has_met_partner`.
  FilePointer open(const Location& location, int flags) override;

  size_t capacity() const { return capacity_; }
  void set_capacity(uint32_t bytes);
  size_t room() const { return capacity_ - queue_.size(); }
  size_t peek(std::span<uint8_t> bytes) const { return queue_.peek(bytes); }

 private:
  friend class PipeEnd;

  Volume& volume_;
  ByteQueue queue_;
  size_t capacity_ = 1 << 16;
  int readers_ = 0;
  int writers_ = 0;
  uint64_t readers_ever_ = 0;
  uint64_t writers_ever_ = 0;
  uint64_t news_for_readers_ = 0;
  uint64_t news_for_writers_ = 0;
};

class PipeEnd final : public OpenFile {
 public:
  PipeEnd(const Location& location, int flags, Pipe& pipe);
  ~PipeEnd() override;

  // Whether the other end has been open at some time since this one was opened.
  bool has_met_partner() const;

  int64_t read(std::span<uint8_t> bytes) override;
  int64_t write(ByteView bytes) override;
  unsigned poll(unsigned wanted) override;
  uint64_t activity() const override;
  int64_t available() override { return pipe_.queue_.size(); }
  const char* awaited(unsigned wanted) const override;

 private:
  Pipe& pipe_;
  uint64_t past_partners_;  // those that came and went before this end was opened
};

}  // namespace rewritelab::emu
