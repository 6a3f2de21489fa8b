#include "emu/kernel/host_signals.h"

#include <algorithm>
#include <atomic>

#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

// The signals that stop a process act on the emulator as a whole, and so on the guest.
constexpr SignalSet kLeftToHost =
    kUnblockable | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);

std::atomic<SignalSet> for_first_process;
std::atomic<SignalSet> for_whole_group;

}  // namespace

void note_host_signal(int number, const siginfo_t* info) {
  const bool from_terminal = info->si_code == SI_KERNEL;
  (from_terminal ? for_whole_group : for_first_process) |= signal_bit(number);
}

void adopt_host_signals(Thread& first) {
  sigset_t inherited;
  sigprocmask(SIG_SETMASK, nullptr, &inherited);
  for (int number = 1; number <= kSignalCount; ++number) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0) continue;  // the C library's own
    if (action.sa_handler == SIG_IGN)
      (*first.process.actions)[number].handler = SignalAction::kIgnore;
    if (sigismember(&inherited, number) == 1) first.blocked |= signal_bit(number);
    if (signal_bit(number) & kLeftToHost || std::ranges::count(kCrashSignals, number) != 0)
      continue;
    action.sa_sigaction = [](int signal, siginfo_t* info, void*) {
      note_host_signal(signal, info);
    };
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
  // The guest that wrote gets these two from the file layer.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  sigemptyset(&inherited);
  sigprocmask(SIG_SETMASK, &inherited, nullptr);
}

bool host_asks_to_end() {
  constexpr SignalSet kEnding =
      signal_bit(SIGHUP) | signal_bit(SIGINT) | signal_bit(SIGQUIT) | signal_bit(SIGTERM);
  return ((for_first_process | for_whole_group) & kEnding) != 0;
}

void forward_host_signals(Kernel& kernel) {
  if (for_first_process == 0 && for_whole_group == 0) return;
  const SignalSet direct = for_first_process.exchange(0);
  const SignalSet broadcast = for_whole_group.exchange(0);
  const Process* first = kernel.find_process(kFirstProcess);
  if (first == nullptr) kernel.finished = true;
  for (const auto& [id, process] : kernel.processes) {
    const SignalSet set =
        (id == kFirstProcess ? direct : 0) | (process->group == kFirstProcess ? broadcast : 0);
    for (int number = 1; number <= kSignalCount; ++number) {
      if (!(set & signal_bit(number))) continue;
      signal_process(*process, {.number = number,
                                .code = SI_USER,
                                .source = SignalInfo::pair(kOutsideProcess, kGuestUser)});
    }
  }
}

}  // namespace rewritelab::emu
