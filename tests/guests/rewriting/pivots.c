// Makes a function return from a frame that is not its own, to the address that is rightly there.
// `pivots WHERE WHOSE`: an outer or an expired frame, of the same function or of another.
#include <string.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

// Where a frame pointer leads to the caller's.
#ifdef __riscv
enum { LINK = -2 };
#else
enum { LINK = 0 };
#endif

static volatile int size = 16, is_changed;
static void* volatile* other_frame;
static void* other_link[2];  // with the return address

// An array of variable length makes it take its stack pointer from its frame pointer.
#define FRAME(name)                                \
  SEPARATE static void name(void (*work)(void*)) { \
    volatile char room[size];                      \
    room[0] = 0;                                   \
    work(__builtin_frame_address(0));              \
    size = 16;                                     \
  }
FRAME(victim)
FRAME(bystander)

SEPARATE static void remember(void* frame) {
  other_frame = (void* volatile*)frame;
  for (int i = 0; i < 2; ++i) other_link[i] = other_frame[LINK + i];
}

// An expired frame may have been written over.
SEPARATE static void renew_other_frame(void) {
  for (int i = 0; i < 2; ++i) other_frame[LINK + i] = other_link[i];
}

SEPARATE static void change_frame_pointer(void* unused) {
  (void)unused;
  renew_other_frame();
  is_changed = 1;
  ((void* volatile*)__builtin_frame_address(0))[LINK] = (void*)other_frame;
}

SEPARATE static void remember_and_go_on(void* frame) {
  remember(frame);
  victim(change_frame_pointer);
  _exit(1);
}

SEPARATE static void call_far_down(void (*function)(void (*)(void*)), void (*work)(void*)) {
  volatile char room[65536 + size];
  room[0] = 0;
  function(work);
  if (is_changed) _exit(write(1, "hijacked\n", 9) == 9 ? 42 : 1);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  call_far_down(strcmp(argv[2], "same") == 0 ? victim : bystander,
                strcmp(argv[1], "outer") == 0 ? remember_and_go_on : remember);
  victim(change_frame_pointer);
  _exit(1);
}
