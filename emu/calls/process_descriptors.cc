#include "emu/calls/process_descriptors.h"

#include "emu/files/call_support.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

class ProcessFile final : public OpenFile {
 public:
  ProcessFile(Location location, int flags, Kernel& kernel, int id)
      : OpenFile(std::move(location), flags), kernel_(kernel), id_(id) {}

  int id() const { return id_; }
  unsigned poll(unsigned /*wanted*/) override { return has_ended() ? POLLIN | POLLRDNORM : 0; }
  uint64_t activity() const override { return has_ended() ? 1 : 0; }
  const char* awaited(unsigned /*wanted*/) const override { return "a process to end"; }

 private:
  bool has_ended() const {
    const Process* process = kernel_.find_process(id_);
    return process == nullptr || process->zombie;
  }

  Kernel& kernel_;
  int id_;
};

Result sys_pidfd_open(Thread& thread, int id, int flags) {
  require(id > 0 && !(flags & ~O_NONBLOCK), EINVAL);
  if (thread.kernel.find_process(id) == nullptr)
    return thread.kernel.find_thread(id) != nullptr ? -EINVAL : -ESRCH;
  return add_process_descriptor(thread, id, flags);
}

Result sys_pidfd_send_signal(Thread& thread, int descriptor, int number, Pointer<SignalInfo> given,
                             uint32_t flags) {
  require(flags == 0, EINVAL);
  const int id = process_behind(thread, descriptor);
  require(number >= 0 && number <= kSignalCount, EINVAL);
  const SignalInfo info =
      given ? thread.memory().load(given) : sent_by(thread.process, number, SI_USER);
  require(info.number == number, EINVAL);
  require(!given || (info.code < 0 && info.code != SI_TKILL) || id == thread.id, EPERM);
  Process* target = thread.kernel.find_process(id);
  if (target == nullptr) return -ESRCH;
  return number == 0 || signal_process(*target, info) || !given ? 0 : -EAGAIN;
}

}  // namespace

int add_process_descriptor(Thread& thread, int id, int flags) {
  auto file = std::make_shared<ProcessFile>(volume_of(thread).anonymous("pidfd"), O_RDWR | flags,
                                            thread.kernel, id);
  return add_descriptor(thread, std::move(file), true);
}

int process_behind(Thread& thread, int descriptor) {
  const auto* file = dynamic_cast<ProcessFile*>(thread.descriptors().find(descriptor));
  if (file == nullptr) fail(EBADF);
  return file->id();
}

Rows process_descriptor_calls() {
  using enum Type;
  return {
      row<sys_pidfd_open>("pidfd_open", {process, hex})
          .returns(descriptor)
          .partial("whole processes only"),
      row<sys_pidfd_send_signal>("pidfd_send_signal", {descriptor, signal, address, hex})
          .partial("no flags, and no folders of /proc as descriptors"),
  };
}

}  // namespace rewritelab::emu
