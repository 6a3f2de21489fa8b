// An epoll instance. It has no list of ready files: it asks each file when it is asked itself.
#pragma once

#include <sys/epoll.h>

#include <list>

#include "emu/files/open_file.h"

namespace rewritelab::emu {

struct EpollEvent {
  uint32_t events;
  uint64_t data;
};

class Epoll final : public OpenFile {
 public:
  using OpenFile::OpenFile;

  void control(int operation, int descriptor, OpenFile& file, const EpollEvent& event);
  // Hands out up to `limit` events. Those that stay ready go to the back, so that none starves.
  std::vector<EpollEvent> take(size_t limit);

  unsigned poll(unsigned wanted) override;
  uint64_t activity() const override;
  Deadline alarm() override;

 private:
  struct Interest {
    int descriptor;
    std::weak_ptr<OpenFile> file;  // closing it ends the interest
    EpollEvent wanted;
    bool armed = true;
    bool reported = false;
    uint64_t activity_seen = 0;
  };

  static uint32_t pending(const Interest& interest);
  // How many instances deep its interests go; past the limit if they reach `outer`.
  int depth(const Epoll& outer, int above) const;

  std::list<Interest> interests_;
};

}  // namespace rewritelab::emu
