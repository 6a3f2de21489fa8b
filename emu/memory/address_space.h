// One process's memory: its regions, and page tables that are filled as pages are touched.
//
// Reads and writes obey the guest's own protections and throw Errno{EFAULT}, as the kernel's do.
#pragma once

#include <sys/mman.h>

#include <array>
#include <map>
#include <memory>
#include <string>

#include "emu/files/failure.h"
#include "emu/memory/frames.h"
#include "emu/memory/free_ranges.h"
#include "isa/bytes.h"

namespace rewritelab::emu {

class PageCache;

// What /proc/self/maps says about a region. `path` may be a label such as "[stack]".
struct RegionName {
  std::string path;
  uint64_t device = 0;
  uint64_t inode = 0;
};

struct Region {
  uint64_t start = 0;
  uint64_t end = 0;
  int protection = 0;  // PROT_*
  bool shared = false;
  bool may_write = true;  // whether mprotect may add PROT_WRITE
  bool omit_from_fork = false;
  bool wipe_on_fork = false;
  std::shared_ptr<PageCache> pages;  // null for private anonymous memory
  uint64_t offset = 0;               // of `start`, in `pages`
  std::shared_ptr<const RegionName> name;
  std::shared_ptr<int> writer_token;
};

enum class Access : uint8_t { read = PROT_READ, write = PROT_WRITE, execute = PROT_EXEC };

enum class Denial : uint8_t { none, unmapped, forbidden, past_end_of_file };

struct Translation {
  Frame frame = 0;
  int allowed = 0;  // the PROT_* that need no further asking
  Denial denial = Denial::none;
};

class AddressSpace {
 public:
  explicit AddressSpace(Frames& frames) : frames_(frames) {}
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  void read(Buffer source, std::span<uint8_t> bytes);
  void write(Buffer destination, ByteView bytes);
  Bytes read(Buffer source, uint64_t size);
  // Throws `too_long` if there is no terminator within `limit` bytes.
  std::string read_string(String source, size_t limit = 4096, int too_long = ENAMETOOLONG);
  template <typename T>
  T load(Pointer<T> source) {
    T value;
    read(Buffer{source.address}, {reinterpret_cast<uint8_t*>(&value), sizeof value});
    return value;
  }
  template <typename T>
  void store(Pointer<T> destination, const std::type_identity_t<T>& value) {
    write(Buffer{destination.address}, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }
  // How many of these bytes, from the first on, allow the access. Touches no page.
  uint64_t accessible(Buffer start, uint64_t size, Access access) const;
  // The guest's own bytes, up to the end of their page; good until the next change to any memory.
  std::span<uint8_t> view(Buffer start, uint64_t size, Access access);
  // As a debugger or /proc/self/mem does it, whatever the protection. Both give the count done.
  size_t peek(Buffer source, std::span<uint8_t> bytes);
  size_t poke(Buffer destination, ByteView bytes);

  const std::map<uint64_t, Region>& regions() const { return regions_; }  // by start
  const Region* region_at(uint64_t address) const;
  Translation translate(uint64_t address, Access access);
  bool resident(uint64_t address) const;

  // All of these take whole pages. `map` replaces whatever is there.
  void map(Region region);
  void unmap(uint64_t start, uint64_t end);
  // Applies `change` to the regions of a range, which must have no hole.
  template <typename Change>
  void modify(uint64_t start, uint64_t end, Change change) {
    for (auto at = isolate(start, end); at != regions_.end() && at->first < end; ++at) {
      change(at->second);
    }
    finish_modifying(start, end);
  }
  // Forgets private pages, which then read as zeros or as their file.
  void discard(uint64_t start, uint64_t end);
  // Moves the pages of a range to another, which is mapped alike and untouched.
  void move_pages(uint64_t from, uint64_t to, uint64_t size);
  bool is_free(uint64_t start, uint64_t end) const;
  bool is_mapped(uint64_t start, uint64_t end) const;
  // The highest free range within the bounds, or 0.
  uint64_t find_free(uint64_t size, uint64_t lowest, uint64_t highest) {
    return free_.find(size, lowest, highest);
  }
  std::shared_ptr<AddressSpace> fork();

  Frames& frames() const { return frames_; }
  // No two address spaces ever have the same.
  uint64_t identity() const { return identity_; }
  // Equal only where executable addresses map the same files in the same way.
  uint64_t code_version() const { return code_version_; }

  struct Layout {
    uint64_t heap_start = 0;
    uint64_t heap_end = 0;
    uint64_t mappings_top = 0;
    uint64_t stack_start = 0;
    uint64_t arguments_start = 0;
    uint64_t environment_start = 0;
    uint64_t environment_end = 0;
    uint64_t signal_return = 0;  // in the vDSO
    Bytes auxiliary_vector;
  } layout;

 private:
  static constexpr int kLeafShift = 9;
  static constexpr uint64_t kLeafPages = 1 << kLeafShift;
  using Regions = std::map<uint64_t, Region>;
  // The frames of 2 MiB; 0 for a page that has none of its own.
  using Leaf = std::array<Frame, kLeafPages>;

  Leaf* find_leaf(uint64_t address);
  Frame& entry(uint64_t address);
  Translation resolve(const Region& region, uint64_t address, bool writing);
  Regions::iterator isolate(uint64_t start, uint64_t end);
  void split(uint64_t address);
  void merge(uint64_t address);
  void finish_modifying(uint64_t start, uint64_t end);
  template <typename Visit>
  void for_each_entry(uint64_t start, uint64_t end, Visit visit);

  Frames& frames_;
  Regions regions_;
  std::map<uint64_t, Leaf> leaves_;
  mutable const Region* last_region_ = nullptr;
  struct RecentLeaf {
    uint64_t number = ~uint64_t{0};
    Leaf* leaf = nullptr;
  };
  std::array<RecentLeaf, 64> recent_leaves_;
  FreeRanges free_;
  static inline uint64_t last_serial_ = 0;
  uint64_t identity_ = ++last_serial_;
  uint64_t code_version_ = identity_;
};

}  // namespace rewritelab::emu
