#include "emu/kernel/loader.h"

#include <sys/resource.h>

#include <algorithm>

#include "emu/cpu/cpu.h"
#include "emu/kernel/image.h"
#include "emu/kernel/lifetime.h"
#include "emu/memory/page_cache.h"
#include "isa/elf.h"

namespace rewritelab::emu {
namespace {

using Strings = std::vector<std::string>;

constexpr uint64_t kStackGap = 128 << 20;  // the least room between the stack's top and mappings
constexpr uint64_t kLargestStack = uint64_t{4} << 30;

std::shared_ptr<const RegionName> label(const char* text) {
  return std::make_shared<RegionName>(RegionName{text});
}

// The interpreter of a `#!` script and its one optional argument; nothing for another file.
Strings script_command(Contents& contents) {
  constexpr const char* kBlanks = " \t";
  std::string line(256, 0);
  line.resize(contents.read(0, {reinterpret_cast<uint8_t*>(line.data()), line.size()}));
  if (!line.starts_with("#!")) return {};
  line = line.substr(2, std::min(line.find('\n'), line.find('\0')) - 2);
  line.erase(line.find_last_not_of(kBlanks) + 1);
  line.erase(0, line.find_first_not_of(kBlanks));
  require(!line.empty(), ENOEXEC);
  const size_t gap = line.find_first_of(kBlanks);
  if (gap == std::string::npos) return {line};
  return {line.substr(0, gap), line.substr(line.find_first_not_of(kBlanks, gap))};
}

FilePointer open_interpreter(Thread& thread, const std::string& path) {
  try {
    return thread.kernel.files.open_program(*thread.workplace, path);
  } catch (const Errno& error) {
    if (error.number != ENOENT) throw;
    refuse_program(ENOENT, "its interpreter " + path + " is missing");
  }
}

FilePointer follow_scripts(Thread& thread, std::string path, Strings& arguments) {
  constexpr int kDeepestScript = 5;
  FilePointer file = thread.kernel.files.open_program(*thread.workplace, path);
  for (int depth = 0; depth <= kDeepestScript; ++depth) {
    const Strings command = script_command(*file->contents_to_map(false));
    if (command.empty()) return file;
    arguments.front() = path;
    arguments.insert(arguments.begin(), command.begin(), command.end());
    path = command.front();
    file = open_interpreter(thread, path);
  }
  fail(ELOOP);
}

uint64_t map_vdso(Kernel& kernel, AddressSpace& memory) {
  const ByteView image = kernel.machine.vdso;
  const uint64_t size = align_up(image.size(), kPageSize);
  if (!kernel.vdso) {
    kernel.vdso = std::make_shared<PageCache>(kernel.frames, nullptr);
    for (uint64_t page = 0; page < size / kPageSize; ++page) kernel.vdso->frame(page);
    kernel.vdso->written(0, image);
  }
  const uint64_t start = memory.find_free(size, kLowestAddress, memory.layout.mappings_top);
  require(start != 0, ENOMEM);
  memory.map({.start = start,
              .end = start + size,
              .protection = PROT_READ | PROT_EXEC,
              .pages = kernel.vdso,
              .name = label("[vdso]")});
  if (const char* wanted = kernel.machine.signal_return_symbol) {
    for (const isa::Symbol& symbol : isa::Elf(image).symbols()) {
      if (symbol.name == wanted) memory.layout.signal_return = start + symbol.address;
    }
  }
  return start;
}

// Fills a new stack from the top down.
class StackWriter {
 public:
  StackWriter(AddressSpace& memory, uint64_t top) : memory_(memory), top_(top) {}

  uint64_t top() const { return top_; }
  void align(uint64_t coming) { top_ = align_down(top_ - coming, 16) + coming; }
  uint64_t push(const void* data, size_t size) {
    top_ -= size;
    memory_.write(Buffer{top_}, {static_cast<const uint8_t*>(data), size});
    return top_;
  }
  uint64_t push(const std::string& text) { return push(text.c_str(), text.size() + 1); }
  // Gives their addresses, and a null pointer.
  std::vector<uint64_t> push(const Strings& texts) {
    std::vector<uint64_t> addresses(texts.size() + 1);
    for (size_t i = texts.size(); i-- > 0;) addresses[i] = push(texts[i]);
    return addresses;
  }

 private:
  AddressSpace& memory_;
  uint64_t top_;
};

struct Start {
  const std::string& path;
  const Strings& arguments;
  const Strings& environment;
  const Image& program;
  uint64_t interpreter_base;
  uint64_t vdso;
};

void fill_stack(Thread& thread, AddressSpace& memory, const Start& start) {
  constexpr uint32_t kStartupRandom = 0x200;
  constexpr uint64_t kSmallestSignalStack = 51;  // AT_MINSIGSTKSZ
  const isa::Machine& machine = thread.kernel.machine;
  AddressSpace::Layout& layout = memory.layout;
  StackWriter stack(memory, machine.address_limit - sizeof(uint64_t));
  const uint64_t path = layout.environment_end = stack.push(start.path);
  const std::vector<uint64_t> environment = stack.push(start.environment);
  layout.environment_start = stack.top();
  const std::vector<uint64_t> arguments = stack.push(start.arguments);
  layout.arguments_start = stack.top();
  stack.align(0);
  const uint64_t platform = machine.platform != nullptr ? stack.push(machine.platform) : 0;
  uint8_t random[16];
  thread.kernel.random_bytes(thread, kStartupRandom, random);

  const std::pair<uint64_t, uint64_t> facts[] = {{AT_SYSINFO_EHDR, start.vdso},
                                                 {kSmallestSignalStack, machine.signal_frame_size},
                                                 {AT_HWCAP, machine.hardware_capabilities},
                                                 {AT_PAGESZ, kPageSize},
                                                 {AT_CLKTCK, 100},
                                                 {AT_PHDR, start.program.headers_address()},
                                                 {AT_PHENT, sizeof(Elf64_Phdr)},
                                                 {AT_PHNUM, start.program.header_count()},
                                                 {AT_BASE, start.interpreter_base},
                                                 {AT_FLAGS, 0},
                                                 {AT_ENTRY, start.program.entry()},
                                                 {AT_UID, kGuestUser},
                                                 {AT_EUID, kGuestUser},
                                                 {AT_GID, kGuestUser},
                                                 {AT_EGID, kGuestUser},
                                                 {AT_SECURE, 0},
                                                 {AT_RANDOM, stack.push(random, sizeof random)},
                                                 {AT_HWCAP2, machine.hardware_capabilities2},
                                                 {AT_EXECFN, path},
                                                 {AT_PLATFORM, platform},
                                                 {AT_NULL, 0}};
  for (const auto& [key, value] : facts) {
    if (key == AT_PLATFORM && value == 0) continue;
    append(layout.auxiliary_vector, key);
    append(layout.auxiliary_vector, value);
  }
  Bytes table;
  append(table, uint64_t{start.arguments.size()});
  for (const uint64_t address : arguments) append(table, address);
  for (const uint64_t address : environment) append(table, address);
  table.insert(table.end(), layout.auxiliary_vector.begin(), layout.auxiliary_vector.end());
  stack.align(table.size());
  layout.stack_start = stack.push(table.data(), table.size());
}

// All that execve does to a process apart from its memory and registers.
void begin_anew(Thread& thread, const std::string& path) {
  constexpr size_t kLongestName = 15;
  Process& process = thread.process;
  for (Thread* other : std::vector(process.threads)) {
    if (other != &thread) exit_thread(*other, 0);
  }
  leave_memory(thread);
  thread.id = process.id;
  thread.name = path.substr(path.rfind('/') + 1, kLongestName);
  thread.signal_stack = {};
  if (thread.descriptor_table.use_count() > 1) {
    thread.descriptor_table = std::make_shared<DescriptorTable>(thread.descriptors());
  }
  thread.descriptors().on_exec();
  process.actions = std::make_shared<std::array<SignalAction, kSignalCount + 1>>(*process.actions);
  for (SignalAction& action : *process.actions) {
    action = {action.handler == SignalAction::kIgnore ? SignalAction::kIgnore
                                                      : SignalAction::kDefault};
  }
  process.timers.erase(process.timers.lower_bound(0), process.timers.end());
  process.has_executed = true;
  process.holds_vfork_parent = false;
  process.exit_signal = SIGCHLD;
}

}  // namespace

void execute(Thread& thread, const std::string& path, Strings arguments,
             const Strings& environment) {
  Kernel& kernel = thread.kernel;
  if (arguments.empty()) arguments.emplace_back();
  const FilePointer file = follow_scripts(thread, path, arguments);
  Image program(kernel, file);
  std::optional<Image> interpreter;
  if (const std::string name = program.interpreter(); !name.empty()) {
    interpreter.emplace(kernel, open_interpreter(thread, name));
  }

  const auto memory = std::make_shared<AddressSpace>(kernel.frames);
  const uint64_t top = kernel.machine.address_limit;
  const uint64_t stack_size = align_up(
      std::clamp<uint64_t>(thread.process.limits[RLIMIT_STACK].soft, 32 * kPageSize, kLargestStack),
      kPageSize);
  memory->layout.mappings_top = top - std::max(kStackGap, stack_size + (1 << 20)) -
                                align_down(kernel.options.mapping_gap, kPageSize);
  memory->map(
      {.start = top - stack_size,
       .end = top,
       .protection = PROT_READ | PROT_WRITE | (program.wants_executable_stack() ? PROT_EXEC : 0),
       .name = label("[stack]")});
  program.map(*memory, kernel.machine.program_base);
  memory->layout.heap_start = memory->layout.heap_end = program.end();
  if (interpreter) interpreter->map(*memory, 0);
  const uint64_t vdso = map_vdso(kernel, *memory);
  // A stand-in must not see its own name, nor a stack that its length has shifted.
  const bool stands_in = !thread.process.memory && !kernel.options.known_as.empty();
  const std::string& name = stands_in ? kernel.options.known_as : path;
  try {
    fill_stack(
        thread, *memory,
        {name, arguments, environment, program, interpreter ? interpreter->bias() : 0, vdso});
  } catch (const Errno&) {
    fail(E2BIG);
  }

  begin_anew(thread, name);
  thread.process.memory = memory;
  thread.process.program = file;
  thread.registers = kernel.cpu->starting_registers(
      interpreter ? interpreter->entry() : program.entry(), memory->layout.stack_start);
  kernel.cpu->load(thread.registers, *memory);
}

}  // namespace rewritelab::emu
