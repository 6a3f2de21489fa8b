// The emulator as a process: `rewritelab-linux OPTIONS RESULTS`, where both are descriptors of
// files of records. Its streams are the guest's, so it never prints a word of its own but the
// trace. `rewritelab-linux --system-calls` prints the page of the manual that lists them, and
// `rewritelab-linux --serve SOCKET` is a fork server.
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

#include "emu/calls/manual.h"
#include "emu/cpu/cpu.h"
#include "emu/debug/debugger.h"
#include "emu/kernel/fork_server.h"
#include "emu/kernel/host_signals.h"
#include "emu/kernel/lifetime.h"
#include "emu/kernel/loader.h"
#include "emu/kernel/records.h"
#include "emu/kernel/scheduler.h"
#include "isa/errors.h"

namespace rewritelab::emu {
namespace {

int results = -1;

[[noreturn]] void give_up(std::string_view kind, std::string_view reason) {
  write_record(results, {kind, reason});
  _exit(1);
}

void on_crash(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code <= 0 && info->si_pid != getpid()) return note_host_signal(number, info);
  if (Overrides::cpu != nullptr) Overrides::cpu->recover_from_crash();
  give_up("crash", strsignal(number));
}

void catch_crashes() {
  struct sigaction action{};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  for (const int number : kCrashSignals) sigaction(number, &action, nullptr);
  // Unicorn prints as it aborts, and these streams are the guest's.
  static char discarded[1];
  stdout = stderr = fmemopen(discarded, sizeof discarded, "w");
}

void start_program(Thread& first) {
  const Options& options = first.kernel.options;
  try {
    execute(first, options.program, options.arguments, options.environment);
  } catch (const Unrunnable& error) {
    throw BadInput(error.reason);
  } catch (const Errno& error) {
    throw BadInput(std::strerror(error.number));
  }
}

[[noreturn]] void run(Options options) {
  const isa::Machine* machine = isa::find_machine(options.elf_machine);
  if (machine == nullptr) throw BadInput("its ISA is unknown");
  Kernel kernel(std::move(options), *machine);
  Scheduler scheduler(kernel);
  Thread& first = start_first_process(kernel);
  adopt_host_signals(first);
  try {
    start_program(first);
    scheduler.run(first);
  } catch (const OutOfFrames&) {
    kernel.limit_reached("the memory limit of " +
                         std::to_string(kernel.options.memory_limit >> 20) + " MiB was reached");
  }
  if (kernel.debugger) kernel.debugger->at_end();
  write_results(results, kernel);
  _exit(0);  // taking Unicorn apart would only cost time
}

}  // namespace
}  // namespace rewritelab::emu

int main(int count, char** words) {
  using namespace rewritelab::emu;
  try {
    if (count == 2 && std::string_view(words[1]) == "--system-calls") {
      return std::fputs(manual_page().c_str(), stdout) < 0 ? 1 : 0;
    }
    if (count != 3) {
      std::fputs("This is a part of rewritelab; use `rewritelab run PROGRAM`.\n", stderr);
      return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Records records = std::string_view(words[1]) == "--serve"
                                ? serve_forks(std::stoi(words[2]))
                                : Records{std::stoi(words[1]), std::stoi(words[2])};
    results = records.results;
    catch_crashes();
    run(read_options(records.options));
  } catch (const rewritelab::BadInput& error) {
    give_up("refusal", error.what());
  } catch (const std::exception& error) {
    give_up("crash", error.what());
  } catch (const Errno& error) {
    give_up("crash", std::strerror(error.number));
  }
}
