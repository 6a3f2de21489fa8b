// /proc and /sys, as far as programs read them. They describe the run, never the host.
#include "emu/files/calls.h"
#include "emu/files/generated_files.h"
#include "emu/files/process_texts.h"

namespace rewritelab::emu {
namespace {

using Folder = GeneratedFolder;

constexpr const char* kMounts =
    "overlay / overlay rw 0 0\nproc /proc proc rw 0 0\nsysfs /sys sysfs ro 0 0\n"
    "tmpfs /dev tmpfs rw 0 0\n";
constexpr const char* kMountInfo =
    "1 1 8:1 / / rw - overlay overlay rw\n2 1 0:5 / /proc rw - proc proc rw\n"
    "3 1 0:5 / /sys ro - sysfs sysfs ro\n4 1 0:5 / /dev rw - tmpfs tmpfs rw\n";

// An open file outlives its process, so it keeps only the id, and looks again each time.
Thread* living_thread(Kernel& kernel, int id) {
  Thread* thread = kernel.find_thread(id);
  if (thread && !thread->exited) return thread;
  const Process* process = kernel.find_process(id);
  return process && !process->threads.empty() ? process->threads.front() : nullptr;
}

class OpenMemory final : public OpenFile {
 public:
  OpenMemory(const Location& location, int flags, const std::shared_ptr<AddressSpace>& memory)
      : OpenFile(location, flags), memory_(memory) {}

  int64_t read_at(uint64_t offset, std::span<uint8_t> bytes) override {
    const auto memory = memory_.lock();
    return memory && !bytes.empty() ? or_error(memory->peek({offset}, bytes)) : 0;
  }
  int64_t write_at(uint64_t offset, ByteView bytes) override {
    const auto memory = memory_.lock();
    return memory && !bytes.empty() ? or_error(memory->poke({offset}, bytes)) : 0;
  }
  int64_t read(std::span<uint8_t> bytes) override { return moved(read_at(position_, bytes)); }
  int64_t write(ByteView bytes) override { return moved(write_at(position_, bytes)); }
  int64_t seek(int64_t offset, int whence) override {
    const int64_t target = seek_target(position_, 0, offset, whence);
    if (target >= 0) position_ = target;
    return target;
  }

 private:
  static int64_t or_error(size_t count) { return count ? static_cast<int64_t>(count) : -EIO; }
  int64_t moved(int64_t count) {
    if (count > 0) position_ += count;
    return count;
  }

  std::weak_ptr<AddressSpace> memory_;
  int64_t position_ = 0;
};

Folder::Entries descriptor_entries(Kernel& kernel, int id) {
  Folder::Entries entries;
  const Thread* thread = living_thread(kernel, id);
  for (int descriptor = 0; thread && descriptor < thread->descriptors().end(); ++descriptor) {
    const OpenFile* file = thread->descriptors().find(descriptor);
    if (!file) continue;
    entries[std::to_string(descriptor)] = [file](Folder& folder, const std::string& name) {
      return Folder::link(file->path(), file->location)(folder, name);
    };
  }
  return entries;
}

Folder::Entries process_entries(Kernel& kernel, int id, bool with_threads);

Folder::Entries thread_entries(Kernel& kernel, int id) {
  Folder::Entries entries;
  const Thread* member = living_thread(kernel, id);
  if (!member) return entries;
  for (const Thread* thread : member->process.threads) {
    entries[std::to_string(thread->id)] =
        Folder::folder([&kernel, id = thread->id] { return process_entries(kernel, id, false); });
  }
  return entries;
}

Folder::Maker program_link(Volume& volume, const OpenFile& program) {
  const std::string path = program.path();
  const bool stands_in = path == volume.program && !volume.known_as.empty();
  return Folder::link(stands_in ? volume.known_as : path, program.location);
}

Folder::Entries process_entries(Kernel& kernel, int id, bool with_threads) {
  const Thread* thread = living_thread(kernel, id);
  if (!thread) return {};
  const auto text = [&](std::string (*make)(Thread&)) {
    return Folder::text([&kernel, id, make] {
      Thread* subject = living_thread(kernel, id);
      require(subject != nullptr, ESRCH);
      return make(*subject);
    });
  };
  Volume& volume = kernel.files.volume();
  const Location here = thread->workplace->directory->location();
  const std::weak_ptr<AddressSpace> memory = thread->process.memory;
  Folder::Entries entries = {
      {"auxv", text(auxiliary_vector_text)},
      {"cgroup", Folder::fixed_text("0::/\n")},
      {"cmdline", text(command_line_text)},
      {"comm", text([](Thread& subject) { return subject.name + "\n"; })},
      {"cwd", Folder::link(here.path(), here)},
      {"environ", text(environment_text)},
      {"exe", program_link(volume, *thread->process.program)},
      {"fd", Folder::folder([&kernel, id] { return descriptor_entries(kernel, id); })},
      {"limits", text(limits_text)},
      {"maps", text(maps_text)},
      {"mem", Folder::special([memory](const Location& location, int flags) {
         return std::make_shared<OpenMemory>(location, flags, memory.lock());
       })},
      {"mountinfo", Folder::fixed_text(kMountInfo)},
      {"mounts", Folder::fixed_text(kMounts)},
      {"root", Folder::link("/")},
      {"stat", text(stat_text)},
      {"statm", text(statm_text)},
      {"status", text(status_text)},
  };
  if (with_threads) {
    entries["task"] = Folder::folder([&kernel, id] { return thread_entries(kernel, id); });
  }
  return entries;
}

std::string processors_text(const Kernel& kernel) {
  std::string text;
  for (int index = 0; index < kProcessorCount; ++index) {
    text += formatted("processor\t: %d\n", index) + kernel.machine.cpu_info + "\n";
  }
  return text;
}

std::string activity_text(const Kernel& kernel) {
  std::string text = "cpu  0 0 0 0 0 0 0 0 0 0\n";
  for (int index = 0; index < kProcessorCount; ++index) {
    text += formatted("cpu%d 0 0 0 0 0 0 0 0 0 0\n", index);
  }
  return text + formatted("btime %ld\n", kernel.clock.epoch() / kSecond);
}

// Free memory does not follow use, or a defense's own pages would change what the program reads.
std::string memory_text(const Kernel& kernel) {
  const uint64_t total = kernel.options.memory_limit >> 10;
  std::string text;
  for (const char* name : {"MemTotal:", "MemFree:", "MemAvailable:"}) {
    text += formatted("%-15s %8lu kB\n", name, total);
  }
  for (const char* name : {"Buffers:", "Cached:", "SwapTotal:", "SwapFree:", "Shmem:"}) {
    text += formatted("%-15s %8d kB\n", name, 0);
  }
  return text;
}

std::string random_identifier(Volume& volume) {
  std::array<uint8_t, 16> bytes{};
  volume.options.random(bytes);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  std::string text;
  for (size_t index = 0; index < bytes.size(); ++index) {
    const bool dash = index >= 4 && index <= 10 && index % 2 == 0;
    text += formatted("%s%02x", dash ? "-" : "", bytes[index]);
  }
  return text + "\n";
}

Folder::Maker line(const std::string& text) { return Folder::fixed_text(text + "\n"); }

Folder::Maker settings_folder(Kernel& kernel) {
  const auto identifier = [&kernel] { return random_identifier(kernel.files.volume()); };
  const Folder::Entries of_kernel = {
      {"hostname", line("rewritelab")},
      {"ngroups_max", line("65536")},
      {"osrelease", line("6.1.0")},
      {"ostype", line("Linux")},
      {"pid_max", line("4194304")},
      {"random", Folder::fixed_folder({{"uuid", Folder::text(identifier)}})},
      {"randomize_va_space", line("0")},
  };
  const Folder::Entries of_memory = {
      {"max_map_count", line(std::to_string(kernel.options.mapping_limit))},
      {"mmap_min_addr", line("65536")},
      {"overcommit_memory", line("0")},
  };
  const Folder::Maker of_sockets = Folder::fixed_folder({{"somaxconn", line("4096")}});
  return Folder::fixed_folder({
      {"fs", Folder::fixed_folder({{"pipe-max-size", line("1048576")}})},
      {"kernel", Folder::fixed_folder(of_kernel)},
      {"net", Folder::fixed_folder({{"core", of_sockets}})},
      {"vm", Folder::fixed_folder(of_memory)},
  });
}

Folder::Entries machine_entries(Kernel& kernel) {
  const auto uptime = [&kernel] {
    const int64_t hundredths = kernel.clock.monotonic() / (kSecond / 100);
    return formatted("%ld.%02ld 0.00\n", hundredths / 100, hundredths % 100);
  };
  return {
      {"cpuinfo", Folder::fixed_text(processors_text(kernel))},
      {"filesystems", line("nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\toverlay")},
      {"loadavg", line("0.00 0.00 0.00 1/1 100")},
      {"meminfo", Folder::fixed_text(memory_text(kernel))},
      {"mounts", Folder::link("self/mounts")},
      {"stat", Folder::fixed_text(activity_text(kernel))},
      {"sys", settings_folder(kernel)},
      {"uptime", Folder::text(uptime)},
      {"version", line("Linux version 6.1.0")},
  };
}

Folder::Entries with_processes(Kernel& kernel, Folder::Entries entries) {
  for (const auto& [id, process] : kernel.processes) {
    entries[std::to_string(id)] =
        Folder::folder([&kernel, id = id] { return process_entries(kernel, id, true); });
  }
  if (const Thread* thread = kernel.current) {
    entries["self"] = Folder::link(std::to_string(thread->process.id));
    entries["thread-self"] = Folder::link(formatted("%d/task/%d", thread->process.id, thread->id));
  }
  return entries;
}

Folder::Entries system_entries() {
  const Folder::Maker all = line(formatted("0-%d", kProcessorCount - 1));
  Folder::Entries processors = {{"online", all}, {"possible", all}, {"present", all}};
  for (int index = 0; index < kProcessorCount; ++index) {
    processors[formatted("cpu%d", index)] = Folder::fixed_folder({});
  }
  const Folder::Maker system = Folder::fixed_folder({{"cpu", Folder::fixed_folder(processors)}});
  return {{"devices", Folder::fixed_folder({{"system", system}})}};
}

}  // namespace

void mount_kernel_folders(Kernel& kernel) {
  Volume& volume = kernel.files.volume();
  const auto mount = [&](const std::string& name, Folder::Lister list) {
    const Status status = volume.fixed_status(S_IFDIR | 0555, "/" + name);
    volume.root->mount(name, std::make_shared<Folder>(volume, status, std::move(list)));
  };
  mount("proc", [&kernel] { return with_processes(kernel, machine_entries(kernel)); });
  mount("sys", system_entries);
}

}  // namespace rewritelab::emu
