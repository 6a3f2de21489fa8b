#include "emu/net/messages.h"

#include <algorithm>

namespace rewritelab::emu {
namespace {

constexpr size_t kMostFilesInMessage = 253;
constexpr size_t kLargestControl = 20480;

std::vector<FilePointer> files_to_send(Thread& thread, const MessageHeader& header) {
  require(header.control_size <= kLargestControl, ENOBUFS);
  const Bytes control = thread.memory().read(header.control, header.control_size);
  std::vector<FilePointer> files;
  for (size_t at = 0; at + sizeof(cmsghdr) <= control.size();) {
    const auto item = load<cmsghdr>(&control[at]);
    require(item.cmsg_len >= sizeof item && item.cmsg_len <= control.size() - at, EINVAL);
    const bool ours = item.cmsg_level == SOL_SOCKET;
    require(!ours || item.cmsg_type == SCM_RIGHTS || item.cmsg_type == SCM_CREDENTIALS, EINVAL);
    const size_t end = ours && item.cmsg_type == SCM_RIGHTS ? item.cmsg_len : 0;
    for (size_t offset = sizeof item; offset + sizeof(int) <= end; offset += sizeof(int)) {
      OpenFile* file = thread.descriptors().find(load<int>(&control[at + offset]));
      require(file != nullptr, EBADF);
      files.push_back(file->shared_from_this());
    }
    at += align_up(item.cmsg_len, 8);
  }
  require(files.size() <= kMostFilesInMessage, EINVAL);
  return files;
}

// Fills the guest's control buffer, item by item.
class ControlWriter {
 public:
  ControlWriter(Thread& thread, MessageHeader& header)
      : thread_(thread), header_(header), room_(header.control ? header.control_size : 0) {
    header.control_size = 0;
  }

  void add_credentials(int process) {
    Bytes data;
    append(data, ucred{process, kGuestUser, kGuestUser});
    if (data.size() > data_room()) header_.flags |= MSG_CTRUNC;
    data.resize(std::min(data.size(), data_room()));
    add(SCM_CREDENTIALS, data);
  }

  // Those that do not fit are closed.
  void add_files(const std::vector<FilePointer>& files, bool close_on_exec) {
    Bytes data;
    try {
      for (const FilePointer& file : files) {
        if (data.size() + sizeof(int) > data_room()) break;
        append(data, add_descriptor(thread_, file, close_on_exec));
      }
    } catch (const Errno&) {
      header_.flags |= MSG_CTRUNC;  // the process has no descriptor left
    }
    if (data.size() < files.size() * sizeof(int)) header_.flags |= MSG_CTRUNC;
    add(SCM_RIGHTS, data);
  }

 private:
  size_t data_room() const {
    return room_ - std::min(room_, header_.control_size + sizeof(cmsghdr));
  }

  void add(int type, const Bytes& data) {
    if (data.empty()) return;
    const Buffer at = header_.control + header_.control_size;
    const size_t size = sizeof(cmsghdr) + data.size();
    thread_.memory().store(at.as<cmsghdr>(), {size, SOL_SOCKET, type});
    thread_.memory().write(at + sizeof(cmsghdr), data);
    header_.control_size = std::min(room_, header_.control_size + align_up(size, 8));
  }

  Thread& thread_;
  MessageHeader& header_;
  uint64_t room_;
};

void unpack(Thread& thread, const Socket& socket, const Envelope& envelope, MessageHeader& header,
            int flags) {
  const bool named = socket.family == AF_UNIX ? !envelope.from.path.empty()
                                              : !socket.is_stream() && envelope.from.port;
  header.name_size = header.name && named ? write_cut(thread, envelope.from.encode(socket.family),
                                                      header.name, header.name_size)
                                          : 0;
  ControlWriter control(thread, header);
  if (socket.family == AF_UNIX && envelope.process && socket.is_on(SOL_SOCKET, SO_PASSCRED)) {
    control.add_credentials(envelope.process);
  }
  control.add_files(envelope.files, flags & MSG_CMSG_CLOEXEC);
}

}  // namespace

Socket& socket_of(Thread& thread, int descriptor) {
  auto* socket = dynamic_cast<Socket*>(&file_of(thread, descriptor));
  require(socket != nullptr, ENOTSOCK);
  return *socket;
}

Bytes read_address(Thread& thread, Buffer address, int size) {
  require(size >= 0 && static_cast<size_t>(size) <= sizeof(sockaddr_storage), EINVAL);
  return thread.memory().read(address, size);
}

int write_cut(Thread& thread, ByteView value, Buffer buffer, int room) {
  require(room >= 0, EINVAL);
  thread.memory().write(buffer, value.first(std::min<size_t>(value.size(), room)));
  return static_cast<int>(value.size());
}

Result send_message(Thread& thread, Socket& socket, const Buffers& buffers,
                    const MessageHeader& header, int flags) {
  require(!(flags & MSG_OOB), EOPNOTSUPP);
  std::optional<Address> to;
  if (header.name && header.name_size && (socket.family == AF_UNIX || !socket.is_stream())) {
    to = Address::parse(socket.family, read_address(thread, header.name, header.name_size));
  }
  const uint64_t total = buffers.usable(Access::read);
  uint64_t& done = thread.call.progress;
  if (done > total) return done;  // another thread took pages away during the wait
  do {
    std::vector<FilePointer> files;
    if (done == 0 && socket.family == AF_UNIX) files = files_to_send(thread, header);
    const std::span<uint8_t> bytes = scratch(total - done);
    buffers.gather(done, bytes);
    const int64_t count = socket.send(bytes, to, std::move(files));
    if (count == -EAGAIN) return wait_for(thread, socket, POLLOUT, flags & MSG_DONTWAIT);
    if (count < 0 && done > 0) break;
    if (count == -EPIPE && !(flags & MSG_NOSIGNAL)) thread.raise(SIGPIPE);
    if (count < 0) return count;
    done += count;
  } while (done < total);
  return done;
}

Result receive_message(Thread& thread, Socket& socket, const Buffers& buffers,
                       MessageHeader& header, int flags) {
  require(!(flags & MSG_OOB), EINVAL);
  if (flags & MSG_ERRQUEUE) return -EAGAIN;
  const uint64_t total = buffers.usable(Access::write);
  const bool peek = flags & MSG_PEEK;
  uint64_t& done = thread.call.progress;
  Envelope envelope;
  header.flags = flags & MSG_CMSG_CLOEXEC;
  while (done <= total) {
    const std::span<uint8_t> room = scratch(total - done);
    const int64_t count = socket.receive(room, peek, envelope);
    if (count == -EAGAIN && (done == 0 || flags & MSG_WAITALL)) {
      return wait_for(thread, socket, POLLIN, flags & MSG_DONTWAIT);
    }
    if (count < 0 && done == 0) return count;
    if (count <= 0) break;
    const size_t kept = std::min<size_t>(count, room.size());
    buffers.scatter(done, room.first(kept));
    if (kept < static_cast<size_t>(count)) header.flags |= MSG_TRUNC;
    done += flags & MSG_TRUNC ? count : kept;
    if (done == total || peek || !socket.is_stream() || !envelope.files.empty()) break;
    if (kept < room.size() && !(flags & MSG_WAITALL)) break;
  }
  unpack(thread, socket, envelope, header, flags);
  return done;
}

}  // namespace rewritelab::emu
