// A descriptor that the guest inherits from the host: a pipe, a terminal or a redirected file.
//
// How a pipe's bytes are split into pieces depends on the host's scheduling, and must not reach
// the guest. So a read waits, with all guests stopped, until its buffer is full or the input ends.
// If the other side falls silent instead, it is taken to wait for an answer: the stream is a
// dialogue, and from then on a read gives whatever has come.
#pragma once

#include "emu/files/volume.h"

namespace rewritelab::emu {

class HostStream final : public Inode {
 public:
  // Null if the host has no such descriptor.
  static FilePointer inherit(Volume& volume, int descriptor);
  HostStream(Volume& volume, int descriptor, const struct stat& host);
  ~HostStream() override;

  int descriptor() const { return descriptor_; }
  bool is_terminal() const { return terminal_; }
  Status status() override;
  // Through /dev/stdin and the like. It gives no access that the descriptor lacks.
  FilePointer open(const Location& location, int flags) override;

  int foreground_group = 0;  // of a terminal, once a guest has set it

 private:
  friend class OpenHostStream;

  int64_t read(std::span<uint8_t> bytes);
  int64_t write(ByteView bytes);
  unsigned poll(unsigned wanted);
  unsigned ask_host(short events, int milliseconds) const;
  bool input_arrives();

  Volume& volume_;
  int descriptor_;
  int host_flags_;
  bool terminal_;
  bool has_pieces_;        // a pipe or a socket
  bool dialogue_ = false;  // the other side has been seen to wait for an answer
  bool silent_ = false;    // we have waited in vain, and nothing has come since
  bool stalled_ = false;   // the last write was cut short
  uint64_t burst_ = 0;     // bytes read since the other side last fell silent
  uint64_t transfers_ = 0;
  std::weak_ptr<Contents> contents_;
};

}  // namespace rewritelab::emu
