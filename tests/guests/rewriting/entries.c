// Branches to an address that the program can hold, in the way that its argument names. The last
// three ways are none that a program may take.
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

static volatile int armed;
static void* volatile target;
static jmp_buf buffer;

static void arrive(void) {
  if (armed) _exit(write(1, "arrived\n", 8) == 8 ? 42 : 1);
}

__attribute__((noinline)) static void keep_return_site(void) {
  target = __builtin_return_address(0);
}

__attribute__((noinline)) static void with_return_site(void) {
  keep_return_site();
  arrive();
}

__attribute__((noinline)) static void with_label(int jumps) {
  static void* const labels[] = {&&wanted, &&other};
  target = labels[0];
  goto* labels[!jumps];
wanted:
  arrive();
other:
  armed = 1;
}

__attribute__((noinline)) static void with_other_labels(void) {
  void* volatile own = &&end;
  goto*(armed ? target : own);
end:
  armed = 0;
}

__attribute__((noinline)) static void with_frame(int stays) {
  volatile char room[4096];
  room[0] = 0;
  if (setjmp(buffer) != 0) arrive();
  armed = 1 + room[0];
  if (stays) longjmp(buffer, 1);
}

// One call's return site is the next call, which must be checked and so cannot stay in place.
static void (*find_target(void))(void) { return (void (*)(void))target; }
static void (*(*volatile finder)(void))(void) = find_target;

__attribute__((noinline)) static int call_what_was_found(void) {
  finder()();
  return armed;
}

int main(int argc, char** argv) {
  const char* how = argv[argc - 1];
  if (strcmp(how, "function") == 0) target = (void*)arrive;
  if (strcmp(how, "own-label") == 0) with_label(armed = 1);
  if (strcmp(how, "live-frame") == 0) with_frame(argc);
  if (strcmp(how, "return-site") == 0) with_return_site();
  if (strcmp(how, "foreign-label") == 0) {
    with_label(armed);
    with_other_labels();
  }
  if (strcmp(how, "dead-frame") == 0) {
    with_frame(armed);
    longjmp(buffer, 1);
  }
  armed = 1;
  return call_what_was_found();
}
