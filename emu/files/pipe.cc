#include "emu/files/pipe.h"

#include <bit>
#include <climits>

namespace rewritelab::emu {

std::pair<FilePointer, FilePointer> Pipe::make(Volume& volume, int flags) {
  const auto pipe = std::make_shared<Pipe>(volume, volume.new_status(S_IFIFO | 0600, kPipeDevice));
  const Location location{pipe, nullptr, "pipe:[" + std::to_string(pipe->attributes.number) + "]"};
  FilePointer reader = pipe->open(location, flags | O_RDONLY);
  return {std::move(reader), pipe->open(location, flags | O_WRONLY)};
}

FilePointer Pipe::open(const Location& location, int flags) {
  const bool unheard = (flags & O_ACCMODE) == O_WRONLY && readers_ == 0;
  require(!(unheard && flags & O_NONBLOCK && location.parent), ENXIO);
  return std::make_shared<PipeEnd>(location, flags, *this);
}

void Pipe::set_capacity(uint32_t bytes) {
  constexpr uint32_t kLargest = 1 << 20;  // Linux's fs.pipe-max-size
  require(bytes <= kLargest, EPERM);
  const size_t capacity = std::bit_ceil(std::max<uint32_t>(bytes, PIPE_BUF));
  require(capacity >= queue_.size(), EBUSY);
  capacity_ = capacity;
}

PipeEnd::PipeEnd(const Location& location, int flags, Pipe& pipe)
    : OpenFile(location, flags),
      pipe_(pipe),
      past_partners_(readable() ? pipe.writers_ever_ - pipe.writers_
                                : pipe.readers_ever_ - pipe.readers_) {
  pipe.readers_ += readable();
  pipe.readers_ever_ += readable();
  pipe.writers_ += writable();
  pipe.writers_ever_ += writable();
}

PipeEnd::~PipeEnd() {
  if (readable() && --pipe_.readers_ == 0) ++pipe_.news_for_writers_;
  if (writable() && --pipe_.writers_ == 0) ++pipe_.news_for_readers_;
  if (pipe_.readers_ + pipe_.writers_ > 0) return;
  pipe_.volume_.refund(pipe_.queue_.size());
  pipe_.queue_ = {};
}

bool PipeEnd::has_met_partner() const {
  return (readable() ? pipe_.writers_ever_ : pipe_.readers_ever_) > past_partners_;
}

int64_t PipeEnd::read(std::span<uint8_t> bytes) {
  if (pipe_.queue_.empty()) return pipe_.writers_ > 0 && !bytes.empty() ? -EAGAIN : 0;
  if (pipe_.room() < PIPE_BUF) ++pipe_.news_for_writers_;
  const size_t count = pipe_.queue_.peek(bytes);
  pipe_.queue_.drop(count);
  pipe_.volume_.refund(count);
  return count;
}

int64_t PipeEnd::write(ByteView bytes) {
  if (bytes.empty()) return 0;
  if (pipe_.readers_ == 0) return -EPIPE;
  const size_t count = std::min(bytes.size(), pipe_.room());
  // Up to PIPE_BUF bytes go in whole or not at all.
  if (count < std::min<size_t>(bytes.size(), PIPE_BUF)) return -EAGAIN;
  pipe_.volume_.charge(count);
  pipe_.queue_.push(bytes.first(count));
  ++pipe_.news_for_readers_;
  return count;
}

unsigned PipeEnd::poll(unsigned /*wanted*/) {
  unsigned events = 0;
  if (readable() && !pipe_.queue_.empty()) events |= POLLIN;
  if (readable() && pipe_.writers_ == 0 && has_met_partner()) events |= POLLHUP;
  if (writable() && pipe_.room() >= PIPE_BUF) events |= POLLOUT;
  if (writable() && pipe_.readers_ == 0) events |= POLLERR;
  return events;
}

uint64_t PipeEnd::activity() const {
  return (readable() ? pipe_.news_for_readers_ : 0) + (writable() ? pipe_.news_for_writers_ : 0);
}

const char* PipeEnd::awaited(unsigned wanted) const {
  return wanted & POLLIN ? "data in a pipe" : "room in a pipe";
}

}  // namespace rewritelab::emu
