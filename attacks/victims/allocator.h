// The heap of a toy victim. It has no bugs, and like most allocators it trusts its callers.
#pragma once

#include <stddef.h>

// NULL if the size is above 256 bytes, or the heap is full.
void* malloc(size_t size);
void free(void* object);
