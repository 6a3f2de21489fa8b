// What a program built without a C library can call. The names and types are POSIX's, so the same
// source also links against a real C library. There is no errno: a failure is a negative result.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>

long read(int descriptor, void* data, size_t size);
long write(int descriptor, const void* data, size_t size);
__attribute__((noreturn)) void _exit(int status);

void* memcpy(void* to, const void* from, size_t size);
void* memmove(void* to, const void* from, size_t size);
void* memset(void* to, int byte, size_t size);
int memcmp(const void* left, const void* right, size_t size);
size_t strlen(const char* text);
int strcmp(const char* left, const char* right);
