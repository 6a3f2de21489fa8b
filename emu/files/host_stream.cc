#include "emu/files/host_stream.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "emu/files/read_ahead.h"
#include "emu/files/regular_file.h"

namespace rewritelab::emu {
namespace {

constexpr int kPatienceMilliseconds = 250;
// So much at once is no turn in a dialogue: its sender is probably only waiting for room.
constexpr uint64_t kBulk = 1 << 15;
constexpr uint64_t kFirstPseudoTerminal = 136 << 8;

int64_t or_errno(int64_t result) { return result < 0 ? -errno : result; }

}  // namespace

class OpenHostStream final : public OpenFile {
 public:
  OpenHostStream(const Location& location, int flags, HostStream& stream)
      : OpenFile(location, flags), stream_(stream), descriptor_(stream.descriptor_) {}

  int64_t read(std::span<uint8_t> bytes) override { return stream_.read(bytes); }
  int64_t write(ByteView bytes) override {
    if (flags & ~stream_.host_flags_ & O_APPEND) ::lseek(descriptor_, 0, SEEK_END);
    return stream_.write(bytes);
  }
  int64_t read_at(uint64_t offset, std::span<uint8_t> bytes) override {
    read_ahead.forget();
    return or_errno(::pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
  }
  int64_t write_at(uint64_t offset, ByteView bytes) override {
    read_ahead.forget();
    return or_errno(::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
  }
  int64_t seek(int64_t offset, int whence) override {
    return or_errno(::lseek(descriptor_, offset, whence));
  }
  unsigned poll(unsigned wanted) override {
    return stream_.poll(wanted & ((readable() ? POLLIN : 0) | (writable() ? POLLOUT : 0)));
  }
  uint64_t activity() const override { return stream_.transfers_; }
  int64_t available() override {
    if (stream_.has_pieces_ && readable() && !stream_.dialogue_) {
      stream_.dialogue_ = !stream_.ask_host(POLLRDHUP, kPatienceMilliseconds);
    }
    int count = 0;
    return ::ioctl(descriptor_, FIONREAD, &count) < 0 ? -errno : count;
  }
  const char* awaited(unsigned wanted) const override {
    return wanted & POLLIN ? "input from the host" : "the host to take its output";
  }
  void truncate(uint64_t size) override {
    read_ahead.forget();
    host_checked(::ftruncate(descriptor_, static_cast<off_t>(size)));
  }

 protected:
  std::shared_ptr<Contents> contents() override {
    require(stream_.type() == S_IFREG, ENODEV);
    if (auto known = stream_.contents_.lock()) return known;
    const bool writing = (stream_.host_flags_ & O_ACCMODE) == O_RDWR;
    const auto file = std::make_shared<RegularFile>(stream_.volume_, status(), HostName{}, writing);
    file->adopt(HostDescriptor(host_checked(::fcntl(descriptor_, F_DUPFD_CLOEXEC, 0))), writing);
    auto held = file->hold(writing);
    stream_.contents_ = held;
    return held;
  }

 private:
  HostStream& stream_;
  int descriptor_;
};

FilePointer HostStream::inherit(Volume& volume, int descriptor) {
  struct stat host{};
  // A folder's descriptor would be a way around the allowed ones.
  if (::fstat(descriptor, &host) != 0 || S_ISDIR(host.st_mode)) return nullptr;
  const auto stream = std::make_shared<HostStream>(volume, descriptor, host);
  const std::string number = std::to_string(stream->attributes.number);
  std::string name = "pipe:[" + number + "]";
  if (stream->terminal_) {
    name = "/dev/pts/0";
    if (volume.terminal.expired()) volume.terminal = stream;
  } else if (!stream->has_pieces_) {
    std::array<char, PATH_MAX + 1> path{};
    const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
    if (::readlink(link.c_str(), path.data(), PATH_MAX) > 0) name = path.data();
  }
  const int flags = stream->host_flags_ & (O_ACCMODE | O_APPEND | O_NONBLOCK);
  return std::make_shared<OpenHostStream>(Location{stream, nullptr, name}, flags, *stream);
}

HostStream::HostStream(Volume& volume, int descriptor, const struct stat& host)
    : Inode(volume.new_status((host.st_mode & S_IFMT) | 0600, kPipeDevice)),
      volume_(volume),
      descriptor_(descriptor),
      host_flags_(::fcntl(descriptor, F_GETFL)),
      terminal_(::isatty(descriptor)),
      has_pieces_(S_ISFIFO(host.st_mode) || S_ISSOCK(host.st_mode)) {
  attributes.special_device = host.st_rdev;
  // No socket call reaches the host, so a socket is shown as what it can be used as.
  if (has_pieces_) attributes.mode = S_IFIFO | 0600;
  if (S_ISREG(host.st_mode)) attributes.mode = host.st_mode | 0600;
  if (terminal_) {
    attributes = volume.fixed_status(S_IFCHR | 0620, "/dev/pts/0");
    attributes.user = volume.options.user;
    attributes.special_device = kFirstPseudoTerminal;
    attributes.block_size = 1024;
  }
}

HostStream::~HostStream() {
  // The other side must see the end. The number stays taken, and the lab still needs stderr.
  if (descriptor_ == STDERR_FILENO) return;
  const HostDescriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (nothing) ::dup2(nothing.get(), descriptor_);
}

Status HostStream::status() {
  struct stat host{};
  read_ahead.forget();
  if (type() == S_IFREG && ::fstat(descriptor_, &host) == 0) {
    attributes.size = host.st_size;
    attributes.blocks = align_up(attributes.size, attributes.block_size) / 512;
  }
  return attributes;
}

FilePointer HostStream::open(const Location& location, int flags) {
  const int held = host_flags_ & O_ACCMODE;
  require(held == O_RDWR || held == (flags & O_ACCMODE), EACCES);
  return std::make_shared<OpenHostStream>(location, flags, *this);
}

unsigned HostStream::ask_host(short events, int milliseconds) const {
  pollfd request{descriptor_, events, 0};
  return ::poll(&request, 1, milliseconds) > 0 ? request.revents : 0;
}

// Whether a read would return at once. If not, the scheduler is asked to watch the descriptor.
bool HostStream::input_arrives() {
  read_ahead.forget();
  if (type() == S_IFREG) return true;
  const bool patient = has_pieces_ && !silent_ && (!dialogue_ || burst_ >= kBulk);
  silent_ = !ask_host(POLLIN, patient ? kPatienceMilliseconds : 0);
  if (silent_) {
    dialogue_ |= std::exchange(burst_, 0) > 0;
    volume_.await_host(descriptor_, POLLIN);
  }
  return !silent_;
}

int64_t HostStream::read(std::span<uint8_t> bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    if (!input_arrives()) {
      if (done == 0) return -EAGAIN;
      break;
    }
    const ssize_t count = ::read(descriptor_, &bytes[done], bytes.size() - done);
    if (count < 0 && (errno == EINTR || errno == EAGAIN) && has_pieces_) continue;
    if (count < 0 && done == 0) return errno == EINTR ? -EAGAIN : -errno;
    if (count <= 0) break;
    done += count;
    burst_ += count;
    if (!has_pieces_) break;
  }
  transfers_ += done > 0;
  return done;
}

// Waits for a slow reader with all guests stopped, so that they cannot tell. Only a signal to the
// lab cuts that short.
int64_t HostStream::write(ByteView bytes) {
  read_ahead.forget();
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = ::write(descriptor_, &bytes[done], bytes.size() - done);
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      return done ? static_cast<int64_t>(done) : -errno;
    }
    if (count > 0) done += count;
    const bool full = host_flags_ & O_NONBLOCK && (count >= 0 || errno == EAGAIN);
    stalled_ = done < bytes.size() && !(full && ask_host(POLLOUT, -1));
    if (stalled_) return done ? static_cast<int64_t>(done) : -EAGAIN;
  }
  return done;
}

unsigned HostStream::poll(unsigned wanted) {
  unsigned events = 0;
  if (wanted & POLLIN && input_arrives()) {
    // Whether the writer has gone yet is a matter of timing, until its last byte has been read.
    const unsigned host = ask_host(POLLIN, 0);
    events |= host & POLLIN ? POLLIN : host;
  }
  if (wanted & POLLOUT) {
    if (stalled_ && !ask_host(POLLOUT, 0)) {
      volume_.await_host(descriptor_, POLLOUT);
    } else {
      events |= POLLOUT;
    }
  }
  return events;
}

}  // namespace rewritelab::emu
