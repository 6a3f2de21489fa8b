// What the kernel remembers about signals. Signal numbers and these layouts are the same on all
// three ISAs.
#pragma once

#include <csignal>
#include <cstdint>
#include <vector>

#include "isa/signal_stack.h"

namespace rewritelab::emu {

using isa::SignalStack;
using SignalSet = uint64_t;
constexpr int kSignalCount = 64;
constexpr int kFirstRealTimeSignal = 32;
constexpr SignalSet signal_bit(int number) { return SignalSet{1} << (number - 1); }
constexpr SignalSet kUnblockable = signal_bit(SIGKILL) | signal_bit(SIGSTOP);

// A guest's siginfo_t.
struct SignalInfo {
  int32_t number = 0;
  int32_t error = 0;
  int32_t code = 0;
  int32_t padding = 0;
  // The sender's pid and uid, a timer's id and overruns, or a fault's address.
  uint64_t source = 0;
  uint64_t value = 0;  // sigval, or a child's status
  uint64_t rest[12] = {};

  static uint64_t pair(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }
};
static_assert(sizeof(SignalInfo) == 128);

struct SignalAction {
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kIgnore = 1;

  uint64_t handler = kDefault;
  uint64_t flags = 0;
  uint64_t restorer = 0;
  SignalSet mask = 0;
};

struct PendingSignals {
  SignalSet set = 0;
  std::vector<SignalInfo> queue;
};

}  // namespace rewritelab::emu
