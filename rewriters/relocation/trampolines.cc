// Where a jump does not fit before the next pin, there are two ways out. The few instructions in
// between can stay, if no pass has a say in them. Or a short jump can lead to an island: a long
// jump in bytes that were vacated nearby.
#include "rewriters/relocation/trampolines.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

constexpr size_t kSmallestIsland = 5;
constexpr int kIslandCandidates = 512;

// Vacated slots up to the next pin, and the padding after them.
struct Room {
  Index first, next;
  uint64_t end;
};

bool is_vacated(const Plan& plan, Index index) {
  return plan.has(index, Plan::kMoves) && !plan.has(index, Plan::kStays | Plan::kKept);
}

Room room_from(const Plan& plan, Index first) {
  const Listing& listing = plan.module.listing;
  Index last = first;
  while (is_vacated(plan, listing.next(last)) && !plan.has(last + 1, Plan::kPinned)) ++last;
  if (!listing[last].falls_through()) {
    Index end = last;
    const auto is_spare = [&](Index index) {
      return index != kNoIndex && (listing[index].marks & ~kLast) == kPadding;
    };
    while (is_spare(listing.next(end))) ++end;
    // Zeros that lead up to something else than code may be part of it.
    const Index next = listing.next(end);
    if (next != kNoIndex && listing[next].has(kReached | kCalled | kAddressTaken) &&
        !listing[next].has(kData | kPadding)) {
      last = end;
    }
  }
  return {first, last + 1, listing.end(last)};
}

bool can_stay(const Plan& plan, const Room& room) {
  const Listing& listing = plan.module.listing;
  if (plan.has(room.first, Plan::kEntryHooks)) return false;
  const auto still_works = [&](Index index) {
    return !plan.has(index, Plan::kMoves) || plan.has(index, Plan::kPinned | Plan::kKept) ||
           (plan.has(index, Plan::kStays) && !plan.has(index, Plan::kHooks)) ||
           (index >= room.first && index < room.next);
  };
  for (Index index = room.first; index < room.next; ++index) {
    const Slot& slot = listing[index];
    if (plan.has(index, Plan::kHooks) || !still_works(slot.target)) return false;
  }
  const Index last = room.next - 1;
  return !listing.decode(last).prefix &&
         (!listing[last].falls_through() || still_works(listing.next(last)));
}

class TrampolineWriter {
 public:
  TrampolineWriter(Plan& plan, Mover& mover, isa::ElfWriter& file)
      : plan_(plan),
        mover_(mover),
        file_(file),
        listing_(plan.module.listing),
        encoder_(listing_.architecture.encoder) {}

  void run() {
    for (Index index = 0; index < listing_.size();) {
      if (plan_.has(index, Plan::kStays)) retarget_call(index);
      if (!is_vacated(plan_, index)) {
        ++index;
        continue;
      }
      const Room room = room_from(plan_, index);
      if (plan_.has(index, Plan::kPinned)) {
        place(room);
      } else {
        release(listing_.address(index), room.end);
      }
      index = room.next;
    }
    // The shortest jumps have the least choice.
    std::ranges::stable_sort(waiting_, {},
                             [&](const Waiting& pin) { return pin.end - pin.address; });
    for (const Waiting& pin : waiting_) {
      if (!place_with_island(pin)) plan_.make_room(pin.index, pin.neighbor);
    }
  }

 private:
  struct Waiting {
    Index index, neighbor;
    uint64_t address, end;
  };

  void write(uint64_t address, ByteView bytes) {
    std::ranges::copy(bytes, file_.patch(address, bytes.size()).begin());
  }

  void fill_with_traps(uint64_t begin, uint64_t end) {
    if (begin == end) return;
    std::ranges::fill(file_.patch(begin, end - begin), listing_.architecture.trap_byte);
  }

  void release(uint64_t begin, uint64_t end) {
    fill_with_traps(begin, end);
    if (end - begin >= kSmallestIsland) free_.emplace(begin, end);
  }

  // Returns the size, or 0 if no jump of at most `room` bytes reaches.
  size_t write_jump(uint64_t from, const Mover::Arrival& to, size_t room) {
    isa::Encoder::Buffer buffer;
    const size_t size = encoder_.encode(to.link, from, to.address, 0, buffer);
    if (size == 0 || size > room) return 0;
    if (to.link.far && plan_.placement.is_readable(from, from + size)) return 0;
    write(from, std::span(buffer).first(size));
    if (to.link.far)
      mover_.fixups().push_back({from + encoder_.fixup_offset(to.link, size), to.unit});
    return size;
  }

  // A call that stays can skip its callee's trampoline.
  void retarget_call(Index index) {
    const Slot& slot = listing_[index];
    if (slot.flow != Flow::kCall || !plan_.has(slot.target, Plan::kMoves) ||
        plan_.has(slot.target, Plan::kKept)) {
      return;
    }
    Mover::Arrival callee = mover_.arrival(slot.target);
    callee.link.form = isa::Link::Form::kCall;
    isa::Encoder::Buffer buffer;
    const size_t size =
        encoder_.encode(callee.link, listing_.address(index), callee.address, 0, buffer);
    write_jump(listing_.end(index) - size, callee, size);  // prefixes come first
  }

  void place(const Room& room) {
    uint64_t address = listing_.address(room.first);
    const Instruction first = listing_.decode(room.first);
    const bool keeps_marker = first.marker && (listing_.architecture.markers_enforced ||
                                               room.end - address >= first.size + kSmallestIsland);
    const Bytes marker = keeps_marker ? encoder_.replacement_marker(first) : Bytes{};
    const Mover::Arrival target = mover_.arrival(room.first);
    const uint64_t jump = address + marker.size();
    if (const size_t size = write_jump(jump, target, room.end - jump)) {
      write(address, marker);
      release(jump + size, room.end);
      if (target.link.scratch != isa::kNoRegister || target.link.may_spill) {
        mover_.address_map().note_jump(address, jump + size - address, address);
      }
    } else if (!can_stay(plan_, room)) {
      write(address, marker);
      fill_with_traps(jump, room.end);
      waiting_.push_back({room.first, listing_.next(room.next - 1), jump, room.end});
    }
  }

  bool place_with_island(const Waiting& pin) {
    const size_t room = pin.end - pin.address;
    const Mover::Arrival target = mover_.arrival(pin.index);
    isa::Encoder::Buffer buffer;
    const size_t size = encoder_.encode(target.link, pin.address, target.address, 0, buffer);
    const auto reaches = [&](uint64_t island) {
      const size_t hop = encoder_.encode({}, pin.address, island, 0, buffer);
      return hop != 0 && hop <= room;
    };
    const auto settle = [&](uint64_t island) {
      if (write_jump(island, target, size) == 0) return false;
      write_jump(pin.address, {{}, island, isa::kStationary}, room);
      mover_.address_map().note_jump(island, size, listing_.address(pin.index));
      return true;
    };

    const auto nearest = free_.lower_bound(pin.address);
    auto chunk = nearest;
    for (int tries = kIslandCandidates; tries > 0 && chunk != free_.end(); --tries, ++chunk) {
      const auto [begin, end] = *chunk;
      if (!reaches(begin)) break;
      if (end - begin < size || !settle(begin)) continue;
      free_.erase(chunk);
      if (end - begin - size >= kSmallestIsland) free_.emplace(begin + size, end);
      return true;
    }
    chunk = nearest;
    for (int tries = kIslandCandidates; tries > 0 && chunk != free_.begin(); --tries) {
      auto& [begin, end] = *--chunk;
      if (!reaches(end - size)) break;
      if (end - begin < size || !settle(end - size)) continue;
      end -= size;
      if (end - begin < kSmallestIsland) free_.erase(chunk);
      return true;
    }
    return false;
  }

  Plan& plan_;
  Mover& mover_;
  isa::ElfWriter& file_;
  const Listing& listing_;
  const isa::Encoder& encoder_;
  std::map<uint64_t, uint64_t> free_;  // vacated ranges, from begin to end
  std::vector<Waiting> waiting_;
};

}  // namespace

void check_room(Plan& plan) {
  const Listing& listing = plan.module.listing;
  isa::Encoder::Buffer buffer;
  const size_t shortest = listing.architecture.encoder.encode({}, 0, 0, 0, buffer);
  for (Index index = 0; index < listing.size(); ++index) {
    if (listing[index].size >= shortest || !plan.has(index, Plan::kPinned) ||
        !is_vacated(plan, index))
      continue;
    const Room room = room_from(plan, index);
    if (room.end - listing.address(index) < shortest && !can_stay(plan, room)) {
      plan.make_room(index, listing.next(room.next - 1));
    }
  }
}

void write_trampolines(Plan& plan, Mover& mover, isa::ElfWriter& file) {
  TrampolineWriter(plan, mover, file).run();
}

}  // namespace rewritelab::rewriters
