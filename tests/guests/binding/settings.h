// What corrupted.c keeps in another file.
#pragma once

#include <stddef.h>

extern char scratch[16];

// The bug: it does not check `index`.
void store_in_scratch(long index, const void* data, size_t size);

int* shared_mode(void);
long apply_shared_mode(void);
long apply_mode(int mode);
