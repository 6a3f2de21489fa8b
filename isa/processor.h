// Unicorn's CPU for one ISA, made to behave as it does under Linux: in user mode, with traps that
// become signals, and with the kernel's signal frames.
#pragma once

#include <dlfcn.h>
#include <unicorn/unicorn.h>

#include <csignal>
#include <optional>
#include <stdexcept>
#include <string>

#include "isa/machine.h"
#include "isa/signal_stack.h"

namespace rewritelab::isa {

struct Fault {
  int signal = 0;
  int code = 0;          // si_code
  uint64_t address = 0;  // si_addr
  std::string why;
  uint64_t trap = 0;      // what the ISA's signal frame says of the cause
  uint64_t syndrome = 0;  // likewise
};

// What a signal frame holds besides the registers.
struct SignalContext {
  uint64_t mask = 0;
  SignalStack stack;
};

struct HandlerCall {
  int signal;
  ByteView info;  // siginfo_t
  SignalContext context;
  uint64_t handler;
  uint64_t return_address;
  std::optional<uint64_t> stack_top;  // of the alternate stack, when switching to it
  const Fault* fault;                 // null for a signal that was sent
};

// What a processor may ask of the emulator around it.
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  // These obey the guest's protections, and say whether they could.
  virtual bool read(uint64_t address, std::span<uint8_t> bytes) = 0;
  virtual bool write(uint64_t address, ByteView bytes) = 0;
  // Four bytes of code; zeros where there are none.
  virtual uint32_t fetch(uint64_t address) = 0;
  // A counter that runs at 1 GHz.
  virtual uint64_t cycles() = 0;
  virtual void system_call() = 0;
};

// Unicorn's names for the CPU and for the registers that system calls use.
struct ProcessorModel {
  uc_arch architecture;
  uc_mode mode;
  int model;
  int program_counter;
  uint16_t program_counter_offset;  // in QEMU's state of the CPU
  int stack_pointer;
  int thread_pointer;
  int call_number;
  int call_result;
  std::array<int, 6> call_arguments;
  int call_interrupt;  // -1 where the processor hooks the instruction itself
  uint32_t call_code;  // the instruction, in its low `call_size` bytes
  uint8_t call_size;
  uint8_t instruction_alignment;
  uint64_t address_mask = ~uint64_t{0};  // the bits of a data address that count
  int register_outside_context = 0;      // one that uc_context_save misses
  int link_register = 0;                 // 0 where a call leaves its return address on the stack
};

// Unicorn reports some undefined instructions as an error instead of an interrupt.
constexpr int kInvalidInstruction = -1;

class Processor {
 public:
  Processor(const ProcessorModel& model, Surroundings& surroundings)
      : model(model), surroundings_(surroundings) {}
  virtual ~Processor() = default;

  // Before any other call on the engine.
  virtual void configure() {}
  // Sets the state in which a program starts. It may run code in the page at address 0.
  virtual void enter_user_mode() = 0;
  // With the CPU stopped at an interrupt: leaves the PC where Linux would report it. Gives nothing
  // if Linux would carry out the instruction itself, which is then done.
  virtual std::optional<Fault> explain(int interrupt) = 0;
  // Adds what this ISA says about a failed access, which `protection` names as a PROT_* bit.
  virtual void describe_access(Fault& /*fault*/, int /*protection*/) {}
  // Serves Machine::own_call, and gives a value or minus an error number.
  virtual int64_t own_call(uint64_t /*first*/, uint64_t /*second*/) { return 0; }

  // Pushes a signal frame and enters the handler. False if the stack cannot take the frame.
  virtual bool enter_handler(const HandlerCall& call) = 0;
  // Restores the registers from the frame on the stack, for rt_sigreturn.
  virtual std::optional<SignalContext> leave_handler() = 0;

  uint64_t get(int name) const {
    uint64_t value = 0;
    uc_reg_read(engine, name, &value);
    return value;
  }
  void set(int name, uint64_t value) const { uc_reg_write(engine, name, &value); }
  uint64_t program_counter() const { return get(model.program_counter); }
  uint64_t stack_pointer() const { return get(model.stack_pointer); }

  const ProcessorModel model;
  uc_engine* engine = nullptr;

 protected:
  template <typename T>
  bool read(uint64_t address, T& value) {
    return surroundings_.read(address, {reinterpret_cast<uint8_t*>(&value), sizeof value});
  }
  template <typename T>
  bool write(uint64_t address, const T& value) {
    return surroundings_.write(address, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }

  Surroundings& surroundings_;
};

// Unicorn's own version of a function, whether or not we have replaced it.
template <typename Function>
Function* unicorn_function(const std::string& name) {
  void* found = dlsym(RTLD_NEXT, name.c_str());
  if (found == nullptr) throw std::runtime_error("this build of Unicorn lacks " + name);
  return reinterpret_cast<Function*>(found);
}

inline Fault undefined_instruction(uint64_t address, int code = ILL_ILLOPC) {
  return {SIGILL, code, address, "undefined instruction"};
}

}  // namespace rewritelab::isa
