#include "emu/files/regular_file.h"

#include <unistd.h>

#include <algorithm>

#include "emu/files/read_ahead.h"

namespace rewritelab::emu {
namespace {

constexpr int kSealFutureWrites = 0x10;  // F_SEAL_FUTURE_WRITE, which older headers lack
constexpr uint64_t kLargestFile = uint64_t{1} << 44;  // as on ext4

class OpenRegularFile final : public OpenFile {
 public:
  OpenRegularFile(const Location& location, int flags, RegularFile& file)
      : OpenFile(location, flags), file_(file), held_(file.hold(writable())) {}

  int64_t read(std::span<uint8_t> bytes) override {
    const int64_t count = read_at(position_, bytes);
    position_ += count;
    return count;
  }
  int64_t write(ByteView bytes) override {
    if (flags & O_APPEND) position_ = file_.size();
    const int64_t count = file_.write(position_, bytes);
    if (count > 0) position_ += count;
    return count;
  }
  int64_t read_at(uint64_t offset, std::span<uint8_t> bytes) override {
    return file_.read(offset, bytes);
  }
  int64_t write_at(uint64_t offset, ByteView bytes) override {
    return file_.write(flags & O_APPEND ? file_.size() : offset, bytes);
  }
  int64_t seek(int64_t offset, int whence) override {
    const int64_t target =
        seek_target(position_, whence > SEEK_CUR ? file_.size() : 0, offset, whence);
    if (target >= 0) position_ = target;
    return target;
  }
  int64_t available() override { return std::max<int64_t>(file_.size() - position_, 0); }
  void truncate(uint64_t size) override { file_.resize(size); }

 protected:
  std::shared_ptr<Contents> contents() override { return held_; }

 private:
  RegularFile& file_;
  std::shared_ptr<Contents> held_;
  int64_t position_ = 0;
};

}  // namespace

RegularFile::RegularFile(Volume& volume, const Status& status)
    : Inode(status), volume_(volume), edited_(true) {}

RegularFile::RegularFile(Volume& volume, const Status& status, HostName origin, bool writes_through)
    : Inode(status), origin(std::move(origin)), volume_(volume), writes_through_(writes_through) {}

RegularFile::~RegularFile() { volume_.refund(pages_.size() * kPage); }

void RegularFile::adopt(HostDescriptor descriptor, bool writable) {
  read_ahead.forget();
  host_ = std::move(descriptor);
  host_writable_ = writable;
}

void RegularFile::open_host(bool writing) {
  writing = writing && writes_through_;
  if (!origin.folder || (host_ && (host_writable_ || !writing))) return;
  if (edited_ && host_size_ == 0) return;
  HostDescriptor opened = origin.open(writing ? O_RDWR : O_RDONLY);
  struct stat status{};
  host_checked(::fstat(opened.get(), &status));
  require(S_ISREG(status.st_mode), ESTALE);
  adopt(std::move(opened), writing);
}

std::shared_ptr<Contents> RegularFile::hold(bool writing) {
  open_host(writing);
  if (auto held = holders_.lock()) return held;
  std::shared_ptr<Contents> held(this, [self = shared_from_this(), this](Contents*) mutable {
    if (origin.folder) host_ = HostDescriptor();
    // The weak `holders_` keeps this deleter alive, which must not keep the file alive in turn.
    const auto last = std::move(self);
  });
  holders_ = held;
  return held;
}

FilePointer RegularFile::open(const Location& location, int flags) {
  return std::make_shared<OpenRegularFile>(location, flags, *this);
}

uint64_t RegularFile::size() {
  read_ahead.forget();
  struct stat status{};
  if (!edited_ && host_ && ::fstat(host_.get(), &status) == 0) attributes.size = status.st_size;
  return attributes.size;
}

Status RegularFile::status() {
  size();
  if (edited_) attributes.blocks = (pages_.size() * kPage + align_up(host_size_, kPage)) / 512;
  return attributes;
}

void RegularFile::store_mode() {
  if (!writes_through_) return;
  if (!host_) return origin.set_mode(attributes.mode);
  host_checked(::fchmod(host_.get(), attributes.mode & 01777));
}

void RegularFile::store_times() {
  if (writes_through_ && attributes.links > 0) {
    origin.set_times(attributes.accessed, attributes.modified);
  }
}

void RegularFile::flush() {
  if (writes_through_ && host_) host_checked(::fsync(host_.get()));
}

size_t RegularFile::read_host(uint64_t offset, std::span<uint8_t> bytes) const {
  read_ahead.forget();
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = ::pread(host_.get(), &bytes[done], bytes.size() - done, offset + done);
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0) done += count;
    // A short read that stops where the file is known to end needs no second one to confirm it.
    if (count > 0 && !edited_ && offset + done == attributes.size) break;
  }
  return done;
}

// Reads what lies under the pages in memory.
void RegularFile::read_beneath(uint64_t offset, std::span<uint8_t> bytes) const {
  const size_t shown = offset < host_size_ ? std::min(bytes.size(), host_size_ - offset) : 0;
  std::fill(bytes.begin() + read_host(offset, bytes.first(shown)), bytes.end(), 0);
}

size_t RegularFile::read_stored(uint64_t offset, std::span<uint8_t> bytes) {
  if (!edited_) {
    if (bytes.size() > ReadAhead::kLargestRead) return read_host(offset, bytes);
    return read_ahead.read(this, offset, bytes, [this](uint64_t at, std::span<uint8_t> room) {
      return read_host(at, room);
    });
  }
  if (offset >= attributes.size) return 0;
  const size_t total = std::min(bytes.size(), attributes.size - offset);
  auto next = pages_.lower_bound(offset / kPage);
  for (size_t done = 0; done < total;) {
    const uint64_t at = offset + done;
    size_t count = total - done;
    if (next != pages_.end() && next->first == at / kPage) {
      count = std::min(count, kPage - at % kPage);
      std::memcpy(&bytes[done], &next++->second[at % kPage], count);
    } else {
      if (next != pages_.end()) count = std::min(count, next->first * kPage - at);
      read_beneath(at, bytes.subspan(done, count));
    }
    done += count;
  }
  return total;
}

uint64_t RegularFile::next_data(uint64_t offset) {
  if (!edited_ || offset < host_size_) return offset;
  const auto next = pages_.lower_bound(offset / kPage);
  return next == pages_.end() ? size() : std::max(offset, next->first * kPage);
}

void RegularFile::begin_editing() {
  if (edited_) return;
  host_size_ = size();
  edited_ = true;
}

int64_t RegularFile::store(uint64_t offset, ByteView bytes) {
  read_ahead.forget();
  if (writes_through_) {
    const ssize_t count = ::pwrite(host_.get(), bytes.data(), bytes.size(), offset);
    return count < 0 ? -errno : count;
  }
  begin_editing();
  size_t done = 0;
  while (done < bytes.size()) {
    const uint64_t at = offset + done;
    const size_t count = std::min(bytes.size() - done, kPage - at % kPage);
    auto page = pages_.lower_bound(at / kPage);
    if (page == pages_.end() || page->first != at / kPage) {
      if (!volume_.try_charge(kPage)) return done ? static_cast<int64_t>(done) : -ENOSPC;
      page = pages_.try_emplace(page, at / kPage);
      if (count < kPage) read_beneath(align_down(at, kPage), page->second);
    }
    std::memcpy(&page->second[at % kPage], &bytes[done], count);
    done += count;
  }
  return done;
}

int64_t RegularFile::write(uint64_t offset, ByteView bytes) {
  if (bytes.empty()) return 0;
  if (sealed_against_writes()) return -EPERM;
  if (offset > kLargestFile - bytes.size()) return -EFBIG;
  if (seals_ & F_SEAL_GROW && offset + bytes.size() > attributes.size) return -EPERM;
  const int64_t count = store(offset, bytes);
  if (count <= 0) return count;
  attributes.size = std::max(attributes.size, offset + count);
  if (writes_through_) attributes.blocks = align_up(attributes.size, kPage) / 512;
  if (const auto pages = mapped.lock()) pages->written(offset, bytes.first(count));
  volume_.touch(*this);
  return count;
}

void RegularFile::write_back(uint64_t offset, ByteView bytes) {
  // With no name and no descriptor left but this mapping's, nobody could read the bytes again.
  const bool unreachable = attributes.links == 0 && weak_from_this().use_count() == 1;
  if (unreachable || offset >= size()) return;
  store(offset, bytes.first(std::min(bytes.size(), attributes.size - offset)));
}

void RegularFile::resize(uint64_t size) {
  require(size <= kLargestFile, EFBIG);
  const uint64_t before = this->size();
  require(!(seals_ & F_SEAL_GROW && size > before), EPERM);
  require(!(seals_ & F_SEAL_SHRINK && size < before), EPERM);
  if (writes_through_) {
    const auto held = hold(true);
    host_checked(::ftruncate(host_.get(), static_cast<off_t>(size)));
    attributes.blocks = std::min(attributes.blocks, align_up(size, kPage) / 512);
  } else {
    begin_editing();
    host_size_ = std::min(host_size_, size);
    const size_t count = pages_.size();
    pages_.erase(pages_.lower_bound(align_up(size, kPage) / kPage), pages_.end());
    volume_.refund((count - pages_.size()) * kPage);
    if (const auto last = pages_.find(size / kPage); last != pages_.end()) {
      std::fill(last->second.begin() + size % kPage, last->second.end(), 0);
    }
  }
  attributes.size = size;
  if (const auto pages = mapped.lock()) pages->truncated(std::min(size, before));
  volume_.touch(*this);
}

void RegularFile::punch(uint64_t start, uint64_t end) {
  require(!sealed_against_writes(), EPERM);
  static constexpr Page kZeros{};
  const auto pages = mapped.lock();
  end = std::min(end, size());
  for (uint64_t at = start; at < end; at = align_down(at, kPage) + kPage) {
    const ByteView zeros = ByteView(kZeros).first(std::min(end - at, kPage - at % kPage));
    if (pages) pages->written(at, zeros);
    if (edited_ && at >= host_size_ && (zeros.size() == kPage || !pages_.contains(at / kPage))) {
      volume_.refund(pages_.erase(at / kPage) * kPage);
    } else if (const int64_t count = store(at, zeros); count < 0) {
      fail(static_cast<int>(-count));
    }
  }
  volume_.touch(*this);
}

bool RegularFile::sealed_against_writes() const {
  return seals_ & (F_SEAL_WRITE | kSealFutureWrites);
}

void RegularFile::add_seals(int wanted) {
  constexpr int kSealExecute = 0x20;
  constexpr int kAll =
      F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | kSealFutureWrites | kSealExecute;
  require(!(wanted & ~kAll), EINVAL);
  require(!(seals_ & F_SEAL_SEAL), EPERM);
  const auto pages = mapped.lock();
  require(!(wanted & ~seals_ & F_SEAL_WRITE && pages && pages->has_shared_writers()), EBUSY);
  seals_ |= wanted;
}

}  // namespace rewritelab::emu
