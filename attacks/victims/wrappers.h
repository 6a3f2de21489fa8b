// The publisher's little C library: one wrapper for each system call. It has no bugs.
#pragma once

int open_to_read(const char* path);
int close(int descriptor);
int chmod(const char* path, unsigned mode);
int fchmod(int descriptor, unsigned mode);
int mprotect(void* start, unsigned long size, int protection);
