// Uses each form of new and delete. With an argument, it then calls a method of a deleted object.
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <new>
#include <string>

namespace {

struct Shape {
  virtual ~Shape() = default;
  int sides() const { return corners[0]; }
  volatile char corners[100] = {4};
};

struct alignas(256) Aligned {
  char bytes[256];
};

volatile std::size_t too_much = SIZE_MAX / 4;
void* volatile sink;
int handled;

bool fails_as_it_should() {
  std::set_new_handler([] {
    ++handled;
    std::set_new_handler(nullptr);
  });
  try {
    sink = new char[too_much];
  } catch (const std::bad_alloc&) {
    sink = new (std::nothrow) char[too_much];
    return handled == 1 && sink == nullptr;
  }
  return false;
}

}  // namespace

extern "C" [[gnu::noinline]] Shape* make_shape() { return new Shape; }

int main(int argc, char**) {
  std::map<int, std::string> texts;
  for (int i = 0; i < 300; ++i) texts[i * 7 % 100] += std::string(i, 'x');
  const auto aligned = std::make_unique<Aligned[]>(3);
  sink = aligned.get();
  if (reinterpret_cast<std::uintptr_t>(sink) % 256 != 0 || !fails_as_it_should()) return 1;
  Shape* volatile shape = make_shape();
  delete shape;
  if (argc > 1) return shape->sides();  // NOLINT(clang-analyzer-cplusplus.NewDelete)
  std::puts("ok");
}
