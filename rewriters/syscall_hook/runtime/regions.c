// A map of the memory that matters to the hook: all that is executable or shared.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

static struct region* regions;  // in order
static size_t count, capacity;

static size_t first_ending_after(uintptr_t address) {
  size_t low = 0;
  for (size_t high = count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (regions[middle].end <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

struct region region_from(uintptr_t begin, uintptr_t end) {
  const size_t i = first_ending_after(begin);
  if (i == count || regions[i].begin >= end) return (struct region){.begin = begin, .end = end};
  if (regions[i].begin > begin) return (struct region){.begin = begin, .end = regions[i].begin};
  struct region part = regions[i];
  part.begin = begin;
  if (part.end > end) part.end = end;
  return part;
}

static int are_alike(const struct region* first, const struct region* second) {
  return first->kind == second->kind && first->protection == second->protection &&
         first->object == second->object;
}

// Puts `added` regions in place of those from `first` up to `last`.
static void splice(size_t first, size_t last, const struct region* new_ones, size_t added) {
  if (count + added > capacity) regions = grow(regions, &capacity, sizeof *regions);
  const size_t rest = count - last, to = first + added;
  for (size_t i = 0; to != last && i < rest; ++i) {
    const size_t each = to < last ? i : rest - 1 - i;
    regions[to + each] = regions[last + each];
  }
  memcpy(regions + first, new_ones, added * sizeof *regions);
  count = to + rest;
}

void set_region(struct region region) {
  // Neighbors that only touch it are included, so that they can join it.
  const size_t first = first_ending_after(region.begin - (region.begin != 0));
  size_t last = first, added = 0;
  while (last < count && regions[last].begin <= region.end) ++last;
  struct region pieces[3], after = {0};
  if (first < last && regions[last - 1].end > region.end) {
    after = regions[last - 1];
    after.begin = region.end;
    if (are_alike(&after, &region)) region.end = after.end;
  }
  if (first < last && regions[first].begin < region.begin) {
    pieces[0] = regions[first];
    pieces[0].end = region.begin;
    if (are_alike(&pieces[0], &region)) region.begin = pieces[0].begin;
    added = region.begin != pieces[0].begin;
  }
  if (region.kind != REGION_NONE) pieces[added++] = region;
  if (after.end > region.end) pieces[added++] = after;
  splice(first, last, pieces, added);
}
