// Makes emulators by forking, which spares each the loading of Unicorn: two thirds of a short run.
// emu/fork_server.py has the protocol.
#pragma once

namespace rewritelab::emu {

struct Records {
  int options;  // both are descriptors
  int results;
};

// Returns once for each request, in a new process that is our parent's child. The server itself
// exits when the socket is closed.
Records serve_forks(int socket);

}  // namespace rewritelab::emu
