// Whole reads and writes, and words and numbers, for the toy victims. These have no bugs.
#pragma once

#include "../../isa/freestanding.h"

enum { STDIN = 0, STDOUT = 1, WORD_SIZE = 24 };

// Both end the program if the other side has gone.
void read_all(int descriptor, char* data, size_t size);
void write_all(int descriptor, const char* data, size_t size);

void say(const char* text);
// In decimal, on a line of its own.
void say_number(long number);

// Reads up to the next space or newline, and drops what does not fit.
void read_word(char word[WORD_SIZE]);
long parse_number(const char* text);
long read_number(void);
