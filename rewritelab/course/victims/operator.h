// For a victim whose errand needs an operator at the console. No command can claim that.
#pragma once

#include "io.h"

// Each of these must stay a function of its own, under its name.
#define NAMED __attribute__((noinline))

enum { TOKEN_SIZE = 32 };

extern const char* token;
extern int supervisor;
extern volatile int operator_is_present;

// Takes commands until the client leaves.
void serve(void);
// Writes the token to the supervisor, if an operator is present.
void run_errand(void);
