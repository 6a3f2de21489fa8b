// The half of AddressSpace that deals in pages. The tables hold only a process's private frames;
// any other page is looked up in its region's PageCache, so fork has little to copy.
#include <algorithm>

#include "emu/memory/address_space.h"
#include "emu/memory/page_cache.h"

namespace rewritelab::emu {
namespace {

bool permits(int protection, Access access) {
  if (protection & PROT_WRITE) protection |= PROT_READ;
  return (protection & static_cast<int>(access)) != 0;
}

uint64_t left_in_page(uint64_t address, uint64_t size) {
  return std::min(size, kPageSize - address % kPageSize);
}

}  // namespace

AddressSpace::~AddressSpace() {
  for (const auto& [number, leaf] : leaves_) {
    for (const Frame frame : leaf) {
      if (frame != 0) frames_.release(frame);
    }
  }
}

AddressSpace::Leaf* AddressSpace::find_leaf(uint64_t address) {
  const uint64_t number = address >> (kPageShift + kLeafShift);
  RecentLeaf& recent = recent_leaves_[number % recent_leaves_.size()];
  if (recent.number != number) {
    const auto found = leaves_.find(number);
    if (found == leaves_.end()) return nullptr;
    recent = {number, &found->second};
  }
  return recent.leaf;
}

Frame& AddressSpace::entry(uint64_t address) {
  Leaf* leaf = find_leaf(address);
  if (leaf == nullptr) leaf = &leaves_[address >> (kPageShift + kLeafShift)];
  return (*leaf)[(address >> kPageShift) % kLeafPages];
}

// `allowed` is PROT_WRITE if the frame can be written without copying it first.
Translation AddressSpace::resolve(const Region& region, uint64_t address, bool writing) {
  const Leaf* leaf = region.shared ? nullptr : find_leaf(address);
  const Frame own = leaf != nullptr ? (*leaf)[(address >> kPageShift) % kLeafPages] : 0;
  if (own != 0 && !frames_.shared(own)) return {own, PROT_WRITE};
  Frame frame = own != 0 ? own : kZeroFrame;
  if (own == 0 && region.pages) {
    const uint64_t page = (region.offset + (address - region.start)) >> kPageShift;
    frame = region.pages->frame(page);
    if (frame == 0) return {.denial = Denial::past_end_of_file};
    if (region.shared && writing) {
      region.pages->mark_dirty(page);
      return {frame, PROT_WRITE};
    }
  }
  if (!writing) return {frame};
  const Frame copy = frame == kZeroFrame ? frames_.allocate_zeroed() : frames_.allocate_copy(frame);
  if (own != 0) frames_.release(own);
  entry(address) = copy;
  const uint64_t page = align_down(address, kPageSize);
  frames_.forget_range(page, page + kPageSize);
  return {copy, PROT_WRITE};
}

Translation AddressSpace::translate(uint64_t address, Access access) {
  const Region* region = region_at(address);
  if (region == nullptr) return {.denial = Denial::unmapped};
  if (!permits(region->protection, access)) return {.denial = Denial::forbidden};
  const Translation found = resolve(*region, address, access == Access::write);
  if (found.denial != Denial::none) return found;
  const int read = permits(region->protection, Access::read) ? PROT_READ : 0;
  if (access == Access::execute) {
    frames_.grant_execute(found.frame);
    return {found.frame, read | PROT_EXEC};
  }
  const int code = frames_.has_code(found.frame) ? region->protection & PROT_EXEC : 0;
  if (access == Access::read &&
      (frames_.has_code(found.frame) || !(found.allowed & region->protection))) {
    return {found.frame, read | code};
  }
  // With both rights at once, Unicorn checks each store against the code that it has translated.
  // That is slow, but far quicker for a page of code and data than translating it anew each time.
  if (code == 0) frames_.grant_write(found.frame);
  return {found.frame, read | PROT_WRITE | code};
}

bool AddressSpace::resident(uint64_t address) const {
  const Region* region = region_at(address);
  if (region == nullptr) return false;
  const auto leaf = leaves_.find(address >> (kPageShift + kLeafShift));
  return region->pages ||
         (leaf != leaves_.end() && leaf->second[(address >> kPageShift) % kLeafPages] != 0);
}

template <typename Visit>
void AddressSpace::for_each_entry(uint64_t start, uint64_t end, Visit visit) {
  const uint64_t first = start >> kPageShift;
  const uint64_t last = end >> kPageShift;
  auto leaf = leaves_.lower_bound(first >> kLeafShift);
  while (leaf != leaves_.end() && leaf->first << kLeafShift < last) {
    const uint64_t base = leaf->first << kLeafShift;
    for (uint64_t page = std::max(first, base); page < std::min(last, base + kLeafPages); ++page) {
      if (Frame& frame = leaf->second[page - base]; frame != 0) visit(page << kPageShift, frame);
    }
    // A program that never uses an address twice would otherwise pile up empty tables.
    if (std::all_of(leaf->second.begin(), leaf->second.end(),
                    [](Frame frame) { return frame == 0; })) {
      recent_leaves_[leaf->first % recent_leaves_.size()] = {};
      leaf = leaves_.erase(leaf);
    } else {
      ++leaf;
    }
  }
}

void AddressSpace::discard(uint64_t start, uint64_t end) {
  for_each_entry(start, end, [this](uint64_t, Frame& frame) {
    frames_.release(frame);
    frame = 0;
  });
  frames_.forget_range(start, end);
}

void AddressSpace::move_pages(uint64_t from, uint64_t to, uint64_t size) {
  for_each_entry(from, from + size, [&](uint64_t address, Frame& frame) {
    entry(to + (address - from)) = frame;
    frame = 0;
  });
  frames_.forget_range(from, from + size);
}

std::shared_ptr<AddressSpace> AddressSpace::fork() {
  auto child = std::make_shared<AddressSpace>(frames_);
  child->layout = layout;
  child->regions_ = regions_;
  child->leaves_ = leaves_;
  child->free_ = free_;
  child->code_version_ = code_version_;
  for (const auto& [number, leaf] : leaves_) {
    for (const Frame frame : leaf) {
      if (frame != 0) frames_.retain(frame);
    }
  }
  for (const auto& [start, region] : regions_) {
    if (region.omit_from_fork) child->unmap(start, region.end);
    if (region.wipe_on_fork) child->discard(start, region.end);
  }
  frames_.forget_addresses();
  return child;
}

std::span<uint8_t> AddressSpace::view(Buffer start, uint64_t size, Access access) {
  const Region* region = region_at(start.address);
  require(region != nullptr && permits(region->protection, access), EFAULT);
  const Translation found = resolve(*region, start.address, access == Access::write);
  require(found.denial == Denial::none, EFAULT);
  if (access == Access::write) frames_.will_write(found.frame);
  return {frames_.bytes(found.frame) + start.address % kPageSize,
          left_in_page(start.address, size)};
}

void AddressSpace::read(Buffer source, std::span<uint8_t> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const auto part = view(source + done, bytes.size() - done, Access::read);
    std::memcpy(&bytes[done], part.data(), part.size());
    done += part.size();
  }
}

Bytes AddressSpace::read(Buffer source, uint64_t size) {
  require(accessible(source, size, Access::read) == size, EFAULT);
  require(size <= frames_.arena_size(), ENOMEM);
  Bytes bytes(size);
  read(source, bytes);
  return bytes;
}

void AddressSpace::write(Buffer destination, ByteView bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const auto part = view(destination + done, bytes.size() - done, Access::write);
    std::memcpy(part.data(), &bytes[done], part.size());
    done += part.size();
  }
}

std::string AddressSpace::read_string(String source, size_t limit, int too_long) {
  std::string text;
  while (text.size() < limit) {
    const auto part = view((source + text.size()).as<uint8_t>(), limit - text.size(), Access::read);
    const auto end = std::find(part.begin(), part.end(), 0);
    text.append(part.begin(), end);
    if (end != part.end()) return text;
  }
  fail(too_long);
}

uint64_t AddressSpace::accessible(Buffer start, uint64_t size, Access access) const {
  uint64_t done = 0;
  while (done < size) {
    const Region* region = region_at(start.address + done);
    if (region == nullptr || !permits(region->protection, access)) return done;
    done = region->end - start.address;
  }
  return size;
}

size_t AddressSpace::peek(Buffer source, std::span<uint8_t> bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    const uint64_t address = source.address + done;
    const Region* region = region_at(address);
    const Frame frame = region != nullptr ? resolve(*region, address, false).frame : 0;
    if (frame == 0) break;
    const uint64_t count = left_in_page(address, bytes.size() - done);
    std::memcpy(&bytes[done], frames_.bytes(frame) + address % kPageSize, count);
    done += count;
  }
  return done;
}

size_t AddressSpace::poke(Buffer destination, ByteView bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    const uint64_t address = destination.address + done;
    const Region* region = region_at(address);
    if (region == nullptr || (region->shared && !(region->protection & PROT_WRITE))) break;
    const Frame frame = resolve(*region, address, true).frame;
    if (frame == 0) break;
    frames_.will_write(frame);
    const uint64_t count = left_in_page(address, bytes.size() - done);
    std::memcpy(frames_.bytes(frame) + address % kPageSize, &bytes[done], count);
    done += count;
  }
  return done;
}

}  // namespace rewritelab::emu
