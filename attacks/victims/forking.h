// A forking server without a network: its connections travel over stdin and stdout, in turn.
//
//   in:   a 16-bit length, and all that the client says. A length of 0 ends the server.
//   out:  a byte that is 1 if the connection timed out, a byte of length, and the worker's reply.
//
// As over a network, a client cannot tell a crash from a closed connection. None of this has bugs.
#pragma once

#include <stdbool.h>

#include "../../isa/freestanding.h"

enum { STDIN = 0, STDOUT = 1, STDERR = 2 };

// Runs `handler` in a new worker for each connection, which is the worker's stdin and stdout.
// Returns the server's exit status.
int serve_connections(void (*handler)(const void*), const void* context);

// These return false if the other side has gone, since a server outlives its connections.
bool receive_all(int descriptor, void* data, size_t size);
bool send_all(int descriptor, const void* data, size_t size);
bool tell(int descriptor, const char* text);
