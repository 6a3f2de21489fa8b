// Makes sensitive calls while exceptions unwind, and through C++'s indirect calls.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <thread>

namespace {

int made;

[[gnu::noinline]] void sensitive() {
  void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mprotect(page, 4096, PROT_READ) != 0 || munmap(page, 4096) != 0) std::abort();
  ++made;
}

struct Guard {
  virtual ~Guard() { sensitive(); }
};
struct Other {
  virtual ~Other() = default;
  virtual void act() = 0;
};
struct Both : Guard, Other {
  void act() override { sensitive(); }
};

[[gnu::noinline]] void fail(int depth) {
  const Guard guard;
  if (depth == 0) throw std::runtime_error("on purpose");
  try {
    fail(depth - 1);
  } catch (const std::exception&) {
    sensitive();
    throw;
  }
}

const Guard at_exit;

}  // namespace

int main(int argc, char**) {
  const std::function<void()> work = [argc] {
    thread_local const Guard at_threads_end;
    try {
      fail(argc + 1);
    } catch (...) {
      sensitive();
    }
  };
  work();
  std::thread(work).join();
  Other* volatile other = new Both;
  other->act();
  delete other;
  std::puts(made == 15 ? "ok" : "some calls were not made");
}
