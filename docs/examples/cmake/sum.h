#pragma once

#include <stdio.h>

// Adds up a file that has one number on each line.
long sum(FILE* numbers);
