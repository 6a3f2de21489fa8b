#include "emu/files/epoll.h"

#include <algorithm>

namespace rewritelab::emu {
namespace {

constexpr int kDeepestNesting = 4;

}  // namespace

int Epoll::depth(const Epoll& outer, int above) const {
  if (this == &outer || above > kDeepestNesting) return kDeepestNesting + 1;
  int deepest = above;
  for (const Interest& interest : interests_) {
    if (const auto inner = dynamic_pointer_cast<Epoll>(interest.file.lock())) {
      deepest = std::max(deepest, inner->depth(outer, above + 1));
    }
  }
  return deepest;
}

void Epoll::control(int operation, int descriptor, OpenFile& file, const EpollEvent& event) {
  std::erase_if(interests_, [](const Interest& interest) { return interest.file.expired(); });
  const auto known = std::find_if(interests_.begin(), interests_.end(), [&](const Interest& other) {
    return other.descriptor == descriptor && other.file.lock().get() == &file;
  });
  const Interest interest{descriptor, file.weak_from_this(), event};
  if (operation == EPOLL_CTL_ADD) {
    require(known == interests_.end(), EEXIST);
    const auto* inner = dynamic_cast<Epoll*>(&file);
    require(!inner || inner->depth(*this, 1) <= kDeepestNesting, ELOOP);
    interests_.push_back(interest);
    return;
  }
  require(operation == EPOLL_CTL_MOD || operation == EPOLL_CTL_DEL, EINVAL);
  require(known != interests_.end(), ENOENT);
  if (operation == EPOLL_CTL_MOD) {
    *known = interest;
  } else {
    interests_.erase(known);
  }
}

uint32_t Epoll::pending(const Interest& interest) {
  const FilePointer file = interest.file.lock();
  if (!file || !interest.armed) return 0;
  const uint32_t events = file->events(interest.wanted.events & 0xffff);
  const bool stale = interest.wanted.events & EPOLLET && interest.reported &&
                     interest.activity_seen == file->activity();
  return stale ? 0 : events;
}

std::vector<EpollEvent> Epoll::take(size_t limit) {
  std::vector<EpollEvent> events;
  std::list<Interest> served;
  for (auto next = interests_.begin(); next != interests_.end() && events.size() < limit;) {
    const auto interest = next++;
    const uint32_t ready = pending(*interest);
    if (!ready) continue;
    events.push_back({ready, interest->wanted.data});
    interest->armed = !(interest->wanted.events & EPOLLONESHOT);
    interest->reported = true;
    interest->activity_seen = interest->file.lock()->activity();
    served.splice(served.end(), interests_, interest);
  }
  interests_.splice(interests_.end(), served);
  return events;
}

unsigned Epoll::poll(unsigned /*wanted*/) {
  return std::any_of(interests_.begin(), interests_.end(), pending) ? POLLIN : 0;
}

uint64_t Epoll::activity() const {
  uint64_t sum = 0;
  for (const Interest& interest : interests_) {
    if (const FilePointer file = interest.file.lock()) sum += file->activity() + 1;
  }
  return sum;
}

Deadline Epoll::alarm() {
  Deadline earliest;
  for (const Interest& interest : interests_) {
    const FilePointer file = interest.file.lock();
    const Deadline alarm = file && interest.armed ? file->alarm() : Deadline{};
    if (alarm.time < earliest.time) earliest = alarm;
  }
  return earliest;
}

}  // namespace rewritelab::emu
