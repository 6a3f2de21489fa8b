// Tells a touch of a freed object from any other fault, and says what the object was.
//
// Only the latest frees are remembered, or the record would grow without end. Of an older object,
// its address still tells the size class.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

// A string function reads whole vectors, and may begin this far before the object.
enum { GRAVES = 16384, WIDEST_READ = 64 };

static struct grave graves[GRAVES];
static size_t buried;

void remember(struct grave grave) { graves[buried++ % GRAVES] = grave; }

static void add_site(struct line* line, const char* text, uintptr_t site) {
  if (site == 0) return;
  add_text(line, text);
  add_place(line, site - 1);  // within the call
}

static void start_report(struct line* line, const char* error) {
  start_line(line, "oscar: ");
  add_text(line, error);
}

__attribute__((noreturn)) static void finish_report(struct line* line, uintptr_t site) {
  add_site(line, "; this call is at ", site);
  line->text[line->size] = 0;
  rewritelab_stop(line->text);
}

void stop_at(const char* error, struct grave grave, uintptr_t site) {
  struct line line;
  start_report(&line, error);
  add_text(&line, " of an object of ");
  add_decimal(&line, grave.size);
  add_text(&line, grave.size == 1 ? " byte" : " bytes");
  add_site(&line, ", allocated at ", address_of_site(grave.made_at));
  add_site(&line, ", freed at ", address_of_site(grave.freed_at));
  finish_report(&line, site);
}

void stop_invalid(uintptr_t address, uintptr_t site) {
  struct line line;
  start_report(&line, "invalid free: no object begins at 0x");
  add_hex(&line, address);
  finish_report(&line, site);
}

__attribute__((noreturn)) static void stop_at_forgotten(const char* error, unsigned kind,
                                                        uintptr_t site) {
  struct line line;
  start_report(&line, error);
  if (kind < CLASSES) {
    add_text(&line, " of an object of up to ");
    add_decimal(&line, size_of_class(kind));
    add_text(&line, " bytes");
  } else {
    add_text(&line, kind == KIND_LARGE ? " of an object with pages of its own" : " in a pool");
  }
  add_text(&line, ", freed long ago");
  finish_report(&line, site);
}

// How far the address lies outside the object.
static size_t distance_from(const struct grave* grave, uintptr_t address) {
  if (address < grave->address) return grave->address - address;
  return address - grave->address < grave->size ? 0 : address - grave->address - grave->size + 1;
}

void stop_if_freed(uintptr_t address, const char* error, uintptr_t site) {
  const unsigned kind = kind_at(address);
  if (kind >= KIND_CANONICAL || !was_taken(address) || find_cell(address) != NULL ||
      is_mapped(address))
    return;
  const struct grave* nearest = graves;
  for (const struct grave* grave = graves; grave < graves + GRAVES; ++grave) {
    if (distance_from(grave, address) < distance_from(nearest, address)) nearest = grave;
  }
  if (distance_from(nearest, address) <= WIDEST_READ) stop_at(error, *nearest, site);
  // An overflow, too, may end in the page of an object that is gone.
  const size_t pitch = kind < CLASSES ? pitch_of(kind) : settings.page;
  const int is_beside = step_at(nearest->address, pitch) == step_at(address, pitch);
  if (buried > GRAVES && !is_beside) stop_at_forgotten(error, kind, site);
}
