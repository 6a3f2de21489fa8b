// For a victim that takes its `main` from supervised.c.
#pragma once

#include "io.h"

// Attacks find these functions by name, so each must stay a function at every optimization level.
#define NAMED __attribute__((noinline))

// Writes the token to the supervisor, and ends the program.
__attribute__((noreturn)) void hand_over(void);

// Takes commands until `quit`.
void serve(void);
