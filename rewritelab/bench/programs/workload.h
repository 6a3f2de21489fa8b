// What a bundled workload gives to driver.c, and gets from it.
#pragma once

#include <stdint.h>

#include "../../isa/freestanding.h"

// Makes its input from `seed`, does the work once, and gives a checksum of the result. It ends the
// program with status 1 if the result is wrong.
uint64_t work(uint64_t seed);

// A number below `limit`, from a linear congruential generator.
static inline uint32_t draw(uint64_t* state, uint32_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(((*state >> 32) * limit) >> 32);
}

static inline uint64_t mix(uint64_t sum, uint64_t value) { return (sum ^ value) * 1099511628211U; }
