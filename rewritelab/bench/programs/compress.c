// Packs text by replacing repeats with references to earlier text, and unpacks it again. Like gzip,
// it spends its time in the loops of a few functions.
#include "workload.h"

enum { SIZE = 48 << 10, BUCKETS = 4096, SHORTEST = 4, LONGEST = 255, CANDIDATES = 16 };

struct token {
  uint16_t distance;  // 0 for a literal
  uint8_t value;      // the length, or the literal
};

static uint8_t text[SIZE + LONGEST];
static uint8_t unpacked[SIZE];
static struct token tokens[SIZE];
// Positions count from 1, so that 0 ends a chain.
static uint16_t newest[BUCKETS];
static uint16_t earlier[SIZE];

static void write_text(uint64_t* state) {
  for (size_t at = 0; at < SIZE;) {
    uint64_t word = draw(state, 1 + draw(state, 400));
    for (uint32_t left = 2 + draw(&word, 8); left > 0; left--) text[at++] = 'a' + draw(&word, 26);
    text[at++] = ' ';
  }
}

static uint32_t bucket(size_t at) {
  return ((text[at] * 33U + text[at + 1]) * 33U + text[at + 2]) % BUCKETS;
}

// Kept a function, as it would be in a compressor of several files.
__attribute__((noinline)) static struct token longest_match(size_t at) {
  struct token best = {0, text[at]};
  size_t longest = SHORTEST - 1;
  size_t candidate = newest[bucket(at)];
  for (int tries = 0; candidate && tries < CANDIDATES; tries++) {
    const size_t from = candidate - 1;
    size_t length = 0;
    while (length < LONGEST && at + length < SIZE && text[from + length] == text[at + length]) {
      length++;
    }
    if (length > longest) {
      longest = length;
      best = (struct token){(uint16_t)(at - from), (uint8_t)length};
    }
    candidate = earlier[from];
  }
  return best;
}

static size_t pack(void) {
  memset(newest, 0, sizeof newest);
  size_t count = 0;
  for (size_t at = 0; at < SIZE;) {
    const struct token token = tokens[count++] = longest_match(at);
    for (const size_t end = at + (token.distance ? token.value : 1); at < end; at++) {
      earlier[at] = newest[bucket(at)];
      newest[bucket(at)] = (uint16_t)(at + 1);
    }
  }
  return count;
}

static void unpack(size_t count) {
  uint8_t* to = unpacked;
  for (const struct token* token = tokens; token < tokens + count; token++) {
    if (!token->distance) {
      *to++ = token->value;
      continue;
    }
    for (int left = token->value; left > 0; left--, to++) *to = to[-token->distance];
  }
}

uint64_t work(uint64_t seed) {
  write_text(&seed);
  const size_t count = pack();
  unpack(count);
  if (memcmp(text, unpacked, SIZE) != 0) _exit(1);
  uint64_t sum = count;
  for (size_t n = 0; n < count; n++) sum = mix(sum, tokens[n].distance + tokens[n].value);
  return sum;
}
