#include "emu/memory/page_cache.h"

#include <algorithm>

namespace rewritelab::emu {
namespace {

// Calls `visit(page, offset in the page, offset in the range, size)` for each page of a range.
template <typename Visit>
void for_each_page(uint64_t offset, uint64_t size, Visit visit) {
  for (uint64_t done = 0; done < size;) {
    const uint64_t within = (offset + done) % kPageSize;
    const uint64_t count = std::min(size - done, kPageSize - within);
    visit((offset + done) >> kPageShift, within, done, count);
    done += count;
  }
}

}  // namespace

std::shared_ptr<PageCache> PageCache::of(Frames& frames,
                                         const std::shared_ptr<Contents>& contents) {
  if (auto existing = contents->mapped.lock()) return std::static_pointer_cast<PageCache>(existing);
  auto cache = std::make_shared<PageCache>(frames, contents);
  contents->mapped = cache;
  return cache;
}

PageCache::PageCache(Frames& frames, std::shared_ptr<Contents> contents)
    : frames_(frames),
      contents_(std::move(contents)),
      host_path_(contents_ ? contents_->host_path() : "") {}

PageCache::~PageCache() {
  write_back();
  for (const auto& [number, page] : pages_) frames_.release(page.frame);
}

Frame PageCache::frame(uint64_t page) {
  if (const auto found = pages_.find(page); found != pages_.end()) return found->second.frame;
  const Frame frame = frames_.allocate_zeroed();
  if (contents_ &&
      contents_->read_stored(page << kPageShift, {frames_.bytes(frame), kPageSize}) == 0) {
    frames_.release(frame);
    return 0;
  }
  pages_[page] = {frame, false};
  return frame;
}

void PageCache::mark_dirty(uint64_t page) { pages_.at(page).dirty = true; }

// A page stays dirty, since the CPU may go on writing to it without asking.
void PageCache::write_back() {
  if (!contents_) return;
  for (const auto& [number, page] : pages_) {
    if (page.dirty)
      contents_->write_back(number << kPageShift, {frames_.bytes(page.frame), kPageSize});
  }
}

void PageCache::punch(uint64_t first_page, uint64_t count) {
  for (uint64_t number = first_page; number < first_page + count; ++number) {
    if (!contents_ && !pages_.contains(number)) continue;
    const Frame page = frame(number);
    if (page == 0) return;
    frames_.will_write(page);
    std::memset(frames_.bytes(page), 0, kPageSize);
    mark_dirty(number);
  }
}

void PageCache::overlay(uint64_t offset, std::span<uint8_t> bytes) {
  for_each_page(offset, bytes.size(),
                [&](uint64_t number, uint64_t within, uint64_t at, uint64_t size) {
                  const auto found = pages_.find(number);
                  if (found == pages_.end()) return;
                  std::memmove(&bytes[at], frames_.bytes(found->second.frame) + within, size);
                });
}

void PageCache::written(uint64_t offset, ByteView bytes) {
  for_each_page(offset, bytes.size(),
                [&](uint64_t number, uint64_t within, uint64_t at, uint64_t size) {
                  const auto found = pages_.find(number);
                  if (found == pages_.end()) return;
                  frames_.will_write(found->second.frame);
                  std::memmove(frames_.bytes(found->second.frame) + within, &bytes[at], size);
                });
}

void PageCache::truncated(uint64_t size) {
  std::erase_if(pages_, [&](const auto& entry) {
    const auto& [number, page] = entry;
    const uint64_t start = number << kPageShift;
    if (start >= size) {
      frames_.release(page.frame);
    } else if (size - start < kPageSize) {
      frames_.will_write(page.frame);
      std::memset(frames_.bytes(page.frame) + (size - start), 0, kPageSize - (size - start));
    }
    return start >= size;
  });
  frames_.forget_addresses();
}

}  // namespace rewritelab::emu
