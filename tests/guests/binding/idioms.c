// Correct C that changes a sensitive value in roundabout ways. It prints "ok".
#include <stdarg.h>

#include "calls.h"

#define USE(mode) CHANGE_MODE("missing", mode)
#define CONTAINER_OF(pointer, type, member) ((type*)((char*)(pointer) - offsetof(type, member)))

static volatile int one = 1;

struct link {
  struct link* next;
};

struct item {
  int mode;
  struct link link;
  char path[24];
  long spare[3];
};

static void containers(void) {
  static struct item items[3];
  struct link* head = NULL;
  for (int i = 0; i < 3; i++) {
    items[i].link.next = head;
    head = &items[i].link;
  }
  for (struct link* each = head; each; each = each->next) {
    CONTAINER_OF(each, struct item, link)->mode = 0600 + one;
  }
  USE(items[one].mode);
}

static void unions_and_bits(void) {
  union {
    int whole;
    unsigned char bytes[4];
    struct {
      short low, high;
    };
  } both = {0};
  both.bytes[one] = 1;
  both.low |= 4;
  USE(both.whole);
  struct {
    unsigned mode : 9, other : 7, more : 20;
  } bits = {0};
  bits.mode = 0600;
  bits.other = one;
  bits.more++;
  USE(bits.mode);
}

static struct item made(int mode) {
  struct item item = {.mode = mode, .path = "missing"};
  return item;
}

static void take(struct item item) {
  item.mode += one;
  CHANGE_MODE(item.path, item.mode);
}

struct pair {
  int first, second;
  const char* name;
};

static struct pair swapped(struct pair pair) {
  return (struct pair){pair.second, pair.first, pair.name};
}

static void by_value(void) {
  struct item item = made(0600);
  take(item);
  item = made(0640);
  take(item);
  take(made(one));
  struct pair pair = {one, 0600, "missing"};
  pair = swapped(pair);
  CHANGE_MODE(pair.name, pair.first);
}

static void swap_bytes(void* left, void* right, size_t size) {
  for (char *a = left, *b = right; size--; a++, b++) {
    const char kept = *a;
    *a = *b;
    *b = kept;
  }
}

static void as_bytes(void) {
  struct item left = made(0600), right = made(0444);
  swap_bytes(&left, &right, sizeof left);
  CHANGE_MODE(left.path, left.mode);
  memset(&right, 0, sizeof right);
  USE(right.mode);
  *(int*)((char*)&right + offsetof(struct item, mode)) = 0400;
  USE(right.mode);
  struct pair pair = {1, 2, "missing"};
  memcpy(&pair.first, (int[]){3, 4}, 2 * sizeof(int));
  USE(pair.second);
  (&pair.first)[one] = 7;
  USE(pair.second);
}

static void set_all(int count, ...) {
  va_list list;
  va_start(list, count);
  while (count--) *va_arg(list, int*) = 0600 + count;
  USE(va_arg(list, int));
  va_end(list);
}

static void variadic(void) {
  int first = 0, second = 0;
  set_all(2, &first, &second, 0400 + one);
  USE(first | second);
}

struct base {
  void (*update)(struct base*);
  int kind;
};

struct derived {
  struct base base;
  int mode;
};

static void update_derived(struct base* base) { ((struct derived*)base)->mode += 8; }

static void each(void (*visit)(void*), void* state) { visit(state); }

static void increment(void* state) { ++*(int*)state; }

static void callbacks(void) {
  struct derived object = {{update_derived, 1}, 0600};
  struct base* base = &object.base;
  base->update(base);
  each(increment, &object.mode);
  USE(object.mode);
}

static int descend(int depth, int* outer) {
  int inner = *outer + 1;
  if (depth > 0) descend(depth - 1, &inner);
  *outer = inner;
  return (int)USE(inner);
}

static void sized_late(int size) {
  for (int round = 0; round < 2; round++) {
    char name[size + round];
    memcpy(name, "missing", 8);
    name[0] = (char)('m' + round);
    CHANGE_MODE(name, 0600);
  }
  char* other = __builtin_alloca(size);
  memcpy(other, "missing", 8);
  memmove(other, other + 1, 7);
  CHANGE_MODE(other, 0600);
}

static void tagged(void) {
  static int target;
  const unsigned long word = (unsigned long)&target | (unsigned long)one;
  *(int*)(word & ~1UL) = 0640;
  USE(target);
}

static void* take_from_pool(size_t size) {
  static _Alignas(16) char pool[512];
  static size_t used;
  used = (used + size) % 256;
  return pool + used;
}

static void pooled(void) {
  for (int i = 0; i < 12; i++) {
    struct item* item = take_from_pool(64);
    *item = made(0600 + i);
    CHANGE_MODE(item->path, item->mode);
    struct pair* pair = take_from_pool(32);
    pair->second = i;
    USE(pair->second);
  }
}

static void atomics(void) {
  static _Atomic int flags;
  flags |= 0400;
  int expected = 0;
  __c11_atomic_compare_exchange_strong(&flags, &expected, 1, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  USE(flags + expected);
}

static void wide_values(void) {
  typedef int four __attribute__((vector_size(16)));
  four lanes = {1, 2, 3, 4};
  lanes += one;
  lanes[2] = 0600;
  USE(lanes[one]);
  static double scale = 1.5;
  static __int128 big = 5;
  scale *= 2;
  big <<= 3;
  USE((int)scale + (int)big);
}

static void jumps(void) {
  static void* const steps[] = {&&first, &&second};
  int modes[2][2] = {{1, 2}, {3, 4}};
  goto* steps[one - 1];
first:
  modes[1][one] = 0600;
second:
  switch (one) {
    int skipped;
    case 1:
      increment(memset(&skipped, 0, sizeof skipped));
      USE(skipped + modes[1][1]);
      break;
    default: break;
  }
}

int main(void) {
  for (int round = 0; round < 2; round++) {
    containers();
    unions_and_bits();
    by_value();
    as_bytes();
    variadic();
    callbacks();
    descend(3, &(int){0});
    sized_late(8 + one);
    tagged();
    pooled();
    atomics();
    wide_values();
    jumps();
  }
  return write(1, "ok\n", 3) != 3;
}
