// What crosses from one module to another. Built with STATIC, all is one module.
#include "../check.h"
// check.h comes first.
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>

#include <csetjmp>
#include <csignal>
#include <thread>

#include "linked.h"

namespace {

CASE(constructors_ran) { CHECK_EQ(constructed, 41); }

CASE(lazy_binding_keeps_arguments) { CHECK(many_arguments(0.5, 2, 1.5, 4, 0.25) == 4.5); }

CASE(a_function_has_one_address) {
  const volatile Function own = doubled;
  const volatile Function from_libc = abs;
  CHECK(own == address_of_doubled() && from_libc == address_of_abs());
  CHECK_EQ(pass_on(own, 3) + pass_on(from_libc, -4), 11);
}

CASE(indirect_functions) { CHECK_EQ(chosen(4) + pass_on(chosen, 1), 12); }

thread_local int per_thread = 1;

void use_per_thread() {
  CHECK_EQ(next_per_thread(), 77);
  CHECK_EQ(shared_per_thread + per_thread++, 7);
}

CASE(thread_local_storage) {
  use_per_thread();
  std::thread(use_per_thread).join();
}

template <typename Body>
void check_throws(const char* text, int destructors, Body body) {
  destroyed = 0;
  try {
    body();
  } catch (const Failure& failure) {
    CHECK_TEXT(failure.what(), text);
    CHECK_EQ(destroyed, destructors);
    return;
  }
  CHECK(false);
}

CASE(exceptions) {
  check_throws("from the library", 0, throw_failure);
  check_throws("back", 1, [] { call_back([](int) -> int { throw Failure("back"); }, 0); });
  check_throws("through libc", 0, [] {
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof(int),
          [](const void*, const void*) -> int { throw Failure("through libc"); });
  });
}

sigjmp_buf escape;

CASE(a_long_jump_out_of_a_handler) {
  signal(SIGUSR1, [](int) { siglongjmp(escape, 1); });
  if (sigsetjmp(escape, 1) == 0) CHECK_EQ(pass_on(raise, SIGUSR1 - 1), -2);
  CHECK_EQ(call_back(doubled, 1), 3);
}

void* frames[32];
int frame_count;

CASE(a_backtrace_crosses_the_library) {
  call_back([](int) { return frame_count = backtrace(frames, 32); }, 0);
  int found = 0;
  for (int i = 0; i < frame_count; i++) found += frames[i] == __builtin_return_address(0);
  CHECK_EQ(found, 1);
}

ucontext_t outer, inner;
int inner_result;

CASE(a_coroutine_yields_inside_the_library) {
  alignas(16) static char stack[1 << 16];
  CHECK_OK(getcontext(&inner));
  inner.uc_stack = {stack, 0, sizeof stack};
  inner.uc_link = &outer;
  makecontext(
      &inner, [] { inner_result = call_back([](int) { return swapcontext(&inner, &outer); }, 0); },
      0);
  for (int i = 0; i < 2; i++)
    CHECK_EQ(call_back([](int) { return swapcontext(&outer, &inner); }, 0), 1);
  CHECK_EQ(inner_result, 1);
}

CASE(cancellation_unwinds_the_library) {
  destroyed = 0;
  pthread_t thread;
  const auto wait = [](void*) -> void* {
    call_back([](int) { return pause(); }, 0);
    return nullptr;
  };
  CHECK_EQ(pthread_create(&thread, nullptr, wait, nullptr), 0);
  usleep(20000);
  void* result = nullptr;
  CHECK_EQ(pthread_cancel(thread) + pthread_join(thread, &result), 0);
  CHECK(result == PTHREAD_CANCELED && destroyed == 1);
}

#ifndef STATIC
void use_plugin(const char* name) {
  void* handle = dlopen(name, RTLD_LAZY);
  if (handle == nullptr) CHECK_TEXT(dlerror(), "");
  const auto plugin = reinterpret_cast<Function>(dlsym(handle, "plugin"));
  std::thread([=] { CHECK_EQ(plugin(2), 8); }).join();
  check_throws("-7", 1, [=] { call_back(plugin, -7); });
  CHECK_EQ(dlclose(handle), 0);
}

CASE(a_plugin_on_the_programs_search_path) {
  for (int i = 0; i < 2; i++) use_plugin("libplugin.so");
}

CASE(a_plugin_by_its_path) { use_plugin("./outside.so"); }

CASE(a_library_is_loaded_once) {
  for (const char* name : {"liblinked.so", "libalias.so"}) {
    void* handle = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    CHECK(handle != nullptr);
    CHECK(dlsym(handle, "next_per_thread") == dlsym(RTLD_NEXT, "next_per_thread"));
  }
}
#endif

}  // namespace

int main(int argc, char** argv) { return run_cases(argc, argv); }
