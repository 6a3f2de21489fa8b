// Sorts random paths that share long prefixes, in both directions. As with qsort, each comparison
// is a call through a pointer, to a function with a loop in it.
#include "workload.h"

enum { WORDS = 2000, LENGTH = 32 };

typedef int (*comparison)(const char* left, const char* right);

static char words[WORDS][LENGTH];
static const char* order[WORDS];
static const char* spare[WORDS];

static int ascending(const char* left, const char* right) {
  while (*left && *left == *right) left++, right++;
  return *left - *right;
}

static int descending(const char* left, const char* right) { return ascending(right, left); }

static void merge_sort(const char** items, size_t count, comparison compare) {
  if (count < 2) return;
  const size_t half = count / 2;
  merge_sort(items, half, compare);
  merge_sort(items + half, count - half, compare);
  for (size_t n = 0, left = 0, right = half; n < count; n++) {
    const int from_left =
        right == count || (left < half && compare(items[left], items[right]) <= 0);
    spare[n] = items[from_left ? left++ : right++];
  }
  for (size_t n = 0; n < count; n++) items[n] = spare[n];
}

uint64_t work(uint64_t seed) {
  for (int n = 0; n < WORDS; n++) {
    for (int at = 0; at < LENGTH - 1; at++) {
      words[n][at] = "/ab"[at % 8 ? 1 + (draw(&seed, LENGTH) < (uint32_t)at / 2) : 0];
    }
    order[n] = words[n];
  }
  const comparison comparisons[] = {ascending, descending};
  uint64_t sum = 0;
  for (int way = 0; way < 2; way++) {
    merge_sort(order, WORDS, comparisons[way]);
    for (int n = 1; n < WORDS; n++) {
      if (comparisons[way](order[n - 1], order[n]) > 0) _exit(1);
      sum = mix(sum, (uint64_t)(order[n] - (const char*)words));
    }
  }
  return sum;
}
