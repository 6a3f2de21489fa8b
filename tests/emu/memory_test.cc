#include <catch2/catch.hpp>

#include "emu/kernel/random.h"
#include "emu/memory/address_space.h"
#include "emu/memory/page_cache.h"

using namespace rewritelab::emu;

namespace {

constexpr uint64_t kBase = 0x1f0000;  // so that the pages span two page tables
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

constexpr uint64_t page(uint64_t number) { return kBase + number * kPageSize; }

// The plain model that an AddressSpace must agree with: the first word of each page.
struct Twin {
  struct Page {
    int protection = -1;  // unmapped
    uint64_t word = 0;
  };
  static constexpr uint64_t kPages = 48;

  std::shared_ptr<AddressSpace> memory;
  std::array<Page, kPages> pages;

  void step(Random& random) {
    const uint64_t first = random.below(kPages);
    const uint64_t last = std::min(first + 1 + random.below(6), kPages);
    const int protection = std::array{0, PROT_READ, kReadWrite, kReadWrite}[random.below(4)];
    const std::span range(&pages[first], last - first);
    switch (random.below(6)) {
      case 0:
        memory->map({.start = page(first), .end = page(last), .protection = protection});
        for (Page& each : range) each = {protection};
        break;
      case 1:
        memory->unmap(page(first), page(last));
        for (Page& each : range) each = {};
        break;
      case 2:
        if (!memory->is_mapped(page(first), page(last))) break;
        memory->modify(page(first), page(last),
                       [=](Region& region) { region.protection = protection; });
        for (Page& each : range) each.protection = protection;
        break;
      default:
        if (pages[first].protection != kReadWrite) break;
        memory->store(Pointer<uint64_t>{page(first)}, pages[first].word = random.next());
    }
  }

  bool agrees() const {
    size_t regions = 0;
    for (uint64_t i = 0; i < kPages; ++i) {
      const auto [protection, word] = pages[i];
      const Region* region = memory->region_at(page(i));
      if ((region != nullptr ? region->protection : -1) != protection) return false;
      if (protection > 0 && memory->load(Pointer<uint64_t>{page(i)}) != word) return false;
      if (protection >= 0 && (i == 0 || pages[i - 1].protection != protection)) ++regions;
    }
    return regions == memory->regions().size();
  }
};

}  // namespace

TEST_CASE("address spaces and their forks agree with a plain model, and leak no frame") {
  Frames frames(64 << 20);
  const uint64_t unused = frames.bytes_in_use();
  Random random(1);
  std::vector<Twin> twins(3);
  for (Twin& twin : twins) twin.memory = std::make_shared<AddressSpace>(frames);
  for (int step = 0; step < 3000; ++step) {
    Twin& twin = twins[random.below(twins.size())];
    twin.step(random);
    if (random.below(40) == 0)
      twins[random.below(twins.size())] = {twin.memory->fork(), twin.pages};
    for (const Twin& each : twins) REQUIRE(each.agrees());
  }
  twins.clear();
  CHECK(frames.bytes_in_use() == unused);
}

TEST_CASE("the search for room finds the highest gap that fits") {
  constexpr uint64_t kUnits = 400;
  Random random(2);
  FreeRanges ranges;
  std::array<bool, kUnits> taken{};
  for (int step = 0; step < 20000; ++step) {
    const uint64_t size = 1 + random.below(4);
    uint64_t expected = 0;
    for (uint64_t at = kUnits - 1, run = 0; at >= 1 && expected == 0; --at) {
      run = taken[at] ? 0 : run + 1;
      if (run == size) expected = at;
    }
    REQUIRE(ranges.find(size, 1, kUnits) == expected);
    if (expected != 0 && size > 1) {
      ranges.take(expected, expected + size);
      std::fill_n(&taken[expected], size, true);
    }
    for (const uint64_t at : {random.below(kUnits), random.below(kUnits)}) {
      if (taken[at]) ranges.give(at, at + 1);
      taken[at] = false;
    }
  }
}

TEST_CASE("only pages that are written count toward the limit") {
  Frames frames(4 * kPageSize);
  AddressSpace memory(frames);
  memory.map({.start = kBase, .end = kBase + (uint64_t{4} << 30), .protection = kReadWrite});
  for (int i = 0; i < 100; ++i) REQUIRE(memory.load(Pointer<int>{page(i)}) == 0);
  for (int i = 0; i < 4; ++i) memory.store(Pointer<int>{page(i)}, 1);
  CHECK_THROWS_AS(memory.store(Pointer<int>{page(4)}, 1), OutOfFrames);
}

TEST_CASE("system calls cannot read execute-only pages") {
  Frames frames(1 << 20);
  AddressSpace memory(frames);
  memory.map({.start = page(0), .end = page(1), .protection = PROT_EXEC});
  CHECK_THROWS_AS(memory.load(Pointer<int>{page(0)}), Errno);
  CHECK(memory.translate(page(0), Access::execute).allowed == PROT_EXEC);
  CHECK(memory.translate(page(0), Access::read).denial == Denial::forbidden);
}

TEST_CASE("a write through an alias drops the code translated from that frame") {
  struct Caches : MemoryCaches {
    void forget_code(Frame frame) override { dropped.push_back(frame); }
    void forget_page(uint64_t /*address*/) override {}
    void forget_addresses() override {}
    std::vector<Frame> dropped;
  } caches;
  Frames frames(1 << 20);
  frames.attach(&caches);
  AddressSpace memory(frames);
  const auto pages = std::make_shared<PageCache>(frames, nullptr);
  memory.map(
      {.start = page(0), .end = page(1), .protection = PROT_EXEC, .shared = true, .pages = pages});
  memory.map(
      {.start = page(2), .end = page(3), .protection = kReadWrite, .shared = true, .pages = pages});
  const Frame code = memory.translate(page(0), Access::execute).frame;
  CHECK(memory.translate(page(2), Access::read).allowed == PROT_READ);
  CHECK(caches.dropped.empty());
  CHECK(memory.translate(page(2), Access::write).frame == code);
  CHECK(caches.dropped == std::vector{code});
}
