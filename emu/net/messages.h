// A guest's msghdr, and the sending and receiving that all such calls come down to.
#pragma once

#include "emu/files/call_support.h"
#include "emu/net/socket.h"

namespace rewritelab::emu {

struct MessageHeader {
  Buffer name;
  int32_t name_size = 0;
  Pointer<Vector> vectors;
  uint64_t vector_count = 0;
  Buffer control;
  uint64_t control_size = 0;
  int32_t flags = 0;
};
static_assert(sizeof(MessageHeader) == sizeof(msghdr));

// Throws ENOTSOCK.
Socket& socket_of(Thread& thread, int descriptor);
Bytes read_address(Thread& thread, Buffer address, int size);
// Writes as much of a value as the guest has room for. Gives the value's whole size.
int write_cut(Thread& thread, ByteView value, Buffer buffer, int room);

// Both ignore the header's vectors, and may leave the thread waiting.
Result send_message(Thread& thread, Socket& socket, const Buffers& buffers,
                    const MessageHeader& header, int flags);
// Updates the header's sizes and flags.
Result receive_message(Thread& thread, Socket& socket, const Buffers& buffers,
                       MessageHeader& header, int flags);

}  // namespace rewritelab::emu
