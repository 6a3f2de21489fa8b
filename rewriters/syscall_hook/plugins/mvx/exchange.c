// Moves requests and answers through a team's windows, a page of 64 KiB at a time.
//
// Sizes are compared before contents, so all variants turn a page at the same byte.
// SPDX-License-Identifier: MIT
#include <time.h>

#include "rewriters/syscall_hook/plugins/mvx/mvx.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) loose_word;
typedef uint64_t __attribute__((may_alias)) word;

enum { WORD = sizeof(word), SMALL = 64, MOST_SPINS = 1 << 14 };
#define LAST_PIECE (UINT64_C(1) << 63)

static size_t in_words(size_t size) { return (size + WORD - 1) & -(size_t)WORD; }

static void copy(uint8_t* to, const uint8_t* from, size_t size) {
  size_t at = 0;
  for (; at + WORD <= size; at += WORD) *(loose_word*)(to + at) = *(const loose_word*)(from + at);
  for (; at < size; ++at) to[at] = from[at];
}

// Both are aligned. Gives `size` if they are equal.
static size_t first_difference(const uint8_t* a, const uint8_t* b, size_t size) {
  size_t at = 0;
  while (at + WORD <= size && *(const word*)(a + at) == *(const word*)(b + at)) at += WORD;
  while (at < size && a[at] == b[at]) ++at;
  return at;
}

long sleep_on(uint32_t* word, uint32_t value, uint32_t ticks) {
  const struct timespec time = {ticks / TICKS_PER_SECOND,
                                ticks % TICKS_PER_SECOND * (1000000000L / TICKS_PER_SECOND)};
  return OWN(futex, word, FUTEX_WAIT, value, ticks != 0 ? &time : NULL);
}

void wake(uint32_t* word) { OWN(futex, word, FUTEX_WAKE, INT32_MAX); }

static void set_counter(uint32_t* counter, uint32_t value) {
  if (__atomic_exchange_n(counter, value, __ATOMIC_SEQ_CST) & AWAITED) wake(counter);
}

void mark_gone(struct lane* lane) {
  __atomic_fetch_or(&lane->posted, GONE, __ATOMIC_SEQ_CST);
  wake(&lane->posted);
}

static bool has_reached(uint32_t counter, uint32_t value) { return (counter & -STEP) == value; }

// Spinning pays only while the other side has a processor, so it is kept up only while it works.
static bool spin_until(uint32_t* spins, const uint32_t* counter, uint32_t value) {
  enum { RETRY_EVERY = 1024 };
  if (value / STEP % RETRY_EVERY == RETRY_EVERY - 1) STORE(*spins, MOST_SPINS);
  const uint32_t budget = LOAD(*spins);
  for (uint32_t spun = 0; spun < budget; ++spun) {
    if (!has_reached(LOAD(*counter), value)) continue;
    if (spun != 0) STORE(*spins, MOST_SPINS);
    return true;
  }
  STORE(*spins, budget - ((budget + 3) / 4));
  return has_reached(LOAD(*counter), value);
}

// Returns false if the time ran out.
static bool sleep_until(uint32_t* counter, uint32_t value, uint32_t ticks) {
  for (;;) {
    const uint32_t seen = __atomic_or_fetch(counter, AWAITED, __ATOMIC_SEQ_CST);
    if (has_reached(seen, value)) return true;
    if (seen & GONE || sleep_on(counter, seen, ticks) == -ETIMEDOUT) return false;
  }
}

static long processor_seconds(void) {
  struct timespec used = {0};
  OWN(clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec;
}

// Another defense may be several times as slow, over a long stretch without calls.
static uint32_t allowance(const struct variant* variant) {
  enum { SLOWDOWN = 8 };
  const long worked = processor_seconds() - variant->processor_seconds;
  return variant->run->timeout + (uint32_t)(worked * SLOWDOWN * TICKS_PER_SECOND);
}

static void take_step(void) {
  enum { MEASURE_EVERY = 1024 };
  self->steps += STEP;
  if (self->steps / STEP % MEASURE_EVERY == 0) self->processor_seconds = processor_seconds();
}

// Ticks are counted and no clock is read, so that time spent stopped or frozen does not count.
static void await_followers(void) {
  take_step();
  STORE(self->team->arrived, self->steps);
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    uint32_t* posted = &self->team->lanes[follower].posted;
    if (spin_until(&self->spins, posted, self->steps)) continue;
    for (uint32_t ticks = 0; !sleep_until(posted, self->steps, 1); ++ticks) {
      if (LOAD(*posted) & GONE || (ticks >= self->run->timeout && ticks >= allowance(self)))
        follower_is_lost(follower);
    }
  }
}

void post(void) {
  take_step();
  running()->posted = self->steps;
  set_counter(&own_lane()->posted, self->steps);
}

// Once a follower has posted, another of its threads may run, and change `self`.
void acknowledge(void) {
  if (is_leader()) return await_followers();
  struct variant* variant = self;
  const int thread = variant->running;
  post();
  await_turn(variant, thread);
}

// Only the leader can end the process with a verdict, so a follower pokes one that is late.
void await_turn(struct variant* variant, int index) {
  struct team* team = variant->team;
  struct thread* thread = &variant->threads[index];
  uint32_t* turn = &team->turns[index];
  thread->turn += STEP;
  if (!spin_until(&variant->spins, turn, thread->turn)) {
    for (uint32_t ticks = variant->run->timeout; !sleep_until(turn, thread->turn, ticks);) {
      ticks = (int32_t)(LOAD(team->arrived) - thread->posted) < 0;
      if (ticks == 0) continue;
      uint32_t* granted = &team->lanes[variant->index].allowance;
      STORE(*granted, allowance(variant));
      OWN(tgkill, team->leader, thread->id, POKE);
    }
  }
  resume(variant, index);
}

void begin_answer(void) { self->position = 0; }

void end_answer(void) {
  if (is_leader()) set_counter(&self->team->turns[self->running], running()->turn += STEP);
}

// Gives the place of the next `size` bytes in a window.
static size_t reserve(size_t size) {
  if (self->position + size > WINDOW) {
    end_answer();
    acknowledge();
    begin_answer();
  }
  const size_t place = self->position;
  self->position += in_words(size);
  return place;
}

// `offset` is where these bytes lie in the argument, or -1 if they are only about it.
static void compare(size_t place, size_t size, int argument, long offset) {
  const struct lane* lanes = self->team->lanes;
  for (int follower = 1; is_leader() && follower <= self->run->followers; ++follower) {
    const size_t at = first_difference(lanes->window + place, lanes[follower].window + place, size);
    if (at != size) contents_differ(follower, argument, offset < 0 ? -1 : offset + (long)at);
  }
}

void begin_request(const struct request* request) {
  self->request = *request;
  self->position = sizeof *request;
  if (!is_leader()) return copy(own_lane()->window, (const uint8_t*)request, sizeof *request);
  await_followers();
  for (int follower = 1; follower <= self->run->followers; ++follower) {
    const uint8_t* theirs = self->team->lanes[follower].window;
    if (first_difference((const uint8_t*)request, theirs, sizeof *request) != sizeof *request)
      requests_differ(follower, (const struct request*)theirs);
  }
}

void agree_on(int argument, const void* value, size_t size) {
  const size_t place = reserve(size);
  copy(own_lane()->window + place, value, size);
  compare(place, size, argument, -1);
}

// Copies what fits and can be read into this variant's window, after a word that says how much.
static size_t put_piece(size_t place, uintptr_t address, size_t size) {
  uint8_t* header = own_lane()->window + place;
  const size_t wanted = least(size, WINDOW - place - WORD);
  const size_t got = wanted != 0 ? rewritelab_read(header + WORD, address, wanted) : 0;
  *(word*)header = got | (got < wanted || got == size ? LAST_PIECE : 0);
  self->position = place + WORD + in_words(got);
  return got;
}

bool agree_on_memory(int argument, uintptr_t address, size_t size) {
  for (size_t done = 0;;) {
    const size_t place = reserve(2 * WORD);
    const size_t got = put_piece(place, address + done, size - done);
    compare(place, WORD, argument, -1);
    compare(place + WORD, got, argument, (long)done);
    done += got;
    if (*(word*)(own_lane()->window + place) & LAST_PIECE) return done == size;
  }
}

void end_request(void) {
  if (!is_leader()) acknowledge();
}

void share(void* value, size_t size) {
  uint8_t* place = self->team->lanes->window + reserve(size);
  is_leader() ? copy(place, value, size) : copy(value, place, size);
}

void share_memory(uintptr_t address, size_t size) {
  for (size_t done = 0;;) {
    const size_t place = reserve(2 * WORD);
    if (is_leader()) put_piece(place, address + done, size - done);
    const uint8_t* piece = self->team->lanes->window + place;
    const word header = *(const word*)piece;
    const size_t got = least(header & ~LAST_PIECE, WINDOW - place - WORD);
    const size_t kept = least(got, size - done);
    self->position = place + WORD + in_words(got);
    // The kernel leaves alone a timeout that is read-only.
    uint8_t* to = (uint8_t*)address + done;
    if (!is_leader() && (size > SMALL || memcmp(to, piece + WORD, kept) != 0))
      copy(to, piece + WORD, kept);
    done += kept;
    if (header & LAST_PIECE) return;
  }
}
