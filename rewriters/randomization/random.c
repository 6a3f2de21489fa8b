// Random layouts come from ChaCha8, so that related processes can derive the same one from a key
// that they share, and one layout says nothing of the next.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

void fill_randomly(void* bytes, size_t size) {
  if (system_call(SYSCALL_GETRANDOM, (long)bytes, (long)size, 0, 0, 0, 0) != (long)size) {
    fail("the kernel gave no random bytes");
  }
}

void start_generator(struct process* process, uint32_t stream) {
  static const uint32_t constants[] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
  uint32_t* input = process->generator.input;
  memcpy(input, constants, sizeof constants);
  memcpy(input + 4, process->key, sizeof process->key);
  input[12] = input[13] = 0;
  input[14] = process->generation;
  input[15] = stream;
  process->generator.used = 16;
}

static void mix(uint32_t* sum, uint32_t term, uint32_t* rotated, int count) {
  *rotated = __builtin_rotateleft32(*rotated ^ (*sum += term), count);
}

static void refill(struct generator* generator) {
  uint32_t* x = generator->output;
  memcpy(x, generator->input, sizeof generator->input);
  for (int round = 0; round < 8; ++round) {
    const int slant = round % 2;  // columns, then diagonals
    for (int i = 0; i < 4; ++i) {
      uint32_t *a = &x[i], *b = &x[4 + ((i + slant) % 4)];
      uint32_t *c = &x[8 + ((i + (2 * slant)) % 4)], *d = &x[12 + ((i + (3 * slant)) % 4)];
      mix(a, *b, d, 16);
      mix(c, *d, b, 12);
      mix(a, *b, d, 8);
      mix(c, *d, b, 7);
    }
  }
  for (int i = 0; i < 16; ++i) x[i] += generator->input[i];
  ++generator->input[12];
  generator->used = 0;
}

uint32_t draw_below(struct generator* generator, uint32_t limit) {
  for (;;) {
    if (generator->used == 16) refill(generator);
    const uint64_t product = (uint64_t)generator->output[generator->used++] * limit;
    if ((uint32_t)product >= limit || (uint32_t)product >= -limit % limit) return product >> 32;
  }
}
