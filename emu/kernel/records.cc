#include "emu/kernel/records.h"

#include <sys/uio.h>
#include <unistd.h>

#include "emu/calls/snapshots.h"
#include "emu/cpu/profile.h"
#include "emu/kernel/outcome.h"

namespace rewritelab::emu {
namespace {

using std::to_string;

std::string_view text(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class RecordReader {
 public:
  explicit RecordReader(int descriptor) : data_(lseek(descriptor, 0, SEEK_END), 0) {
    if (pread(descriptor, data_.data(), data_.size(), 0) != std::ssize(data_)) malformed();
  }

  // Empty at the end.
  std::vector<std::string> next() {
    std::vector<std::string> fields;
    if (at_ == data_.size()) return fields;
    for (uint64_t count = number(); count > 0; --count) fields.push_back(take(number()));
    return fields;
  }

 private:
  [[noreturn]] static void malformed() { throw std::runtime_error("the options are malformed"); }
  std::string take(uint64_t size) {
    if (size > data_.size() - at_) malformed();
    at_ += size;
    return data_.substr(at_ - size, size);
  }
  uint64_t number() { return load<uint64_t>(reinterpret_cast<const uint8_t*>(take(8).data())); }

  std::string data_;
  size_t at_ = 0;
};

std::vector<Options::Extent> extents(const std::vector<std::string>& fields) {
  std::vector<Options::Extent> found;
  for (size_t i = 0; i + 2 < fields.size(); i += 3)
    found.push_back({fields[i], std::stoull(fields[i + 1]), std::stoull(fields[i + 2])});
  return found;
}

Options::Debugging debugging(const std::vector<std::string>& fields) {
  if (fields.empty()) return {};
  Options::Debugging wanted{std::stoi(fields.at(0)), fields.at(1), {}};
  for (size_t i = 2; i + 1 < fields.size(); i += 2)
    wanted.registers.push_back({std::stoi(fields[i]), std::stoull(fields[i + 1])});
  return wanted;
}

void write_picture(int descriptor, std::string_view name, const Snapshots::Picture& picture) {
  for (const auto& [start, end, executable, origin] : picture.mappings) {
    write_record(descriptor, {"mapping", name, to_string(start), to_string(end),
                              executable ? "1" : "0", origin.module, to_string(origin.offset)});
  }
  for (const auto& [address, bytes] : picture.pieces)
    write_record(descriptor, {"piece", name, to_string(address), text(bytes)});
}

void write_snapshots(int descriptor, const Snapshots& snapshots) {
  if (snapshots.layouts.size() == 2) {
    write_picture(descriptor, "before", snapshots.layouts[0]);
    write_picture(descriptor, "after", snapshots.layouts[1]);
  }
  write_picture(descriptor, "stack", snapshots.stack);
  for (const auto& [address, before, after] : snapshots.writes)
    write_record(descriptor, {"input", to_string(address), text(before), text(after)});
}

void write_surroundings(int descriptor, std::string_view kind, const Surroundings& around) {
  write_record(descriptor, {kind, around.module, to_string(around.offset),
                            to_string(around.distance), to_string(around.lead), around.bytes});
}

void write_outcome(int descriptor, const Outcome& outcome) {
  if (!outcome.limit.empty()) {
    write_record(descriptor, {"limit", outcome.limit});
  } else if (outcome.wait_status) {
    write_record(descriptor, {"status", to_string(*outcome.wait_status)});
  }
  if (const auto& death = outcome.death) {
    write_record(descriptor, {"death", death->why, to_string(death->address), death->module,
                              to_string(death->offset), text(death->code)});
    write_surroundings(descriptor, "around_death", death->surroundings);
  }
  write_record(descriptor, {"calls", outcome.calls, outcome.calls_left_out ? "partial" : "whole"});
  for (const std::string& module : outcome.modules) write_record(descriptor, {"module", module});
  for (const auto& [key, count] : outcome.tally) {
    write_record(descriptor,
                 {"tally", to_string(count.first), to_string(count.calls), key.name, key.program,
                  key.program_name, key.site.module, to_string(key.site.offset), key.memory,
                  key.sender.module, to_string(key.sender.offset)});
  }
  for (const Origin& caller : outcome.callers_of_call)
    write_record(descriptor, {"caller", caller.module, to_string(caller.offset)});
  for (const Origin& caller : outcome.callers_of_death)
    write_record(descriptor, {"death_caller", caller.module, to_string(caller.offset)});
  for (const auto& [request, count] : outcome.random_draws)
    write_record(descriptor, {"draws", "random " + to_string(request), to_string(count)});
  for (const std::string& name : outcome.unsupported)
    write_record(descriptor, {"unsupported", name});
  for (const auto& [name, program] : outcome.unrunnable) {
    write_record(descriptor, {"unrunnable", program.path, program.reason});
  }
}

}  // namespace

Options read_options(int descriptor) {
  std::map<std::string, std::vector<std::string>> records;
  RecordReader reader(descriptor);
  for (auto fields = reader.next(); !fields.empty(); fields = reader.next()) {
    records[fields.front()].assign(fields.begin() + 1, fields.end());
  }
  const auto one = [&](const char* name) { return records.at(name).at(0); };
  const auto number = [&](const char* name) { return std::stoull(one(name)); };
  Options options{.program = one("program"),
                  .known_as = one("known_as"),
                  .arguments = records.at("arguments"),
                  .environment = records.at("environment"),
                  .directory = one("directory"),
                  .sysroot = one("sysroot"),
                  .readable = records.at("readable"),
                  .writable = records.at("writable"),
                  .elf_machine = static_cast<uint16_t>(number("elf_machine")),
                  .seed = number("seed"),
                  .real_clock = number("real_clock") != 0,
                  .trace = number("trace") != 0,
                  .profile = number("profile") != 0,
                  .schedule = number("schedule"),
                  .coarse = number("coarse") != 0,
                  .mapping_gap = number("mapping_gap"),
                  .record = number("record") != 0,
                  .unrecorded = records.at("unrecorded"),
                  .unrecorded_apart = records.at("unrecorded_apart"),
                  .memory_limit = number("memory_limit"),
                  .output_limit = number("output_limit"),
                  .thread_limit = number("thread_limit"),
                  .open_file_limit = number("open_file_limit"),
                  .mapping_limit = number("mapping_limit")};
  for (const std::string& word : records.at("descriptors"))
    options.descriptors.push_back(std::stoi(word));
  options.apart = extents(records.at("apart"));
  options.relays = extents(records.at("relays"));
  if (!records.at("callers_of").empty()) options.callers_of = number("callers_of");
  options.snapshots = number("snapshots") != 0;
  options.debugging = debugging(records.at("debugging"));
  return options;
}

void write_record(int descriptor, std::initializer_list<std::string_view> fields) {
  constexpr size_t kMostFields = 11;
  uint64_t numbers[1 + kMostFields] = {fields.size()};
  iovec parts[1 + 2 * kMostFields] = {{numbers, sizeof(uint64_t)}};
  size_t count = 0;
  for (const std::string_view field : fields) {
    numbers[++count] = field.size();
    parts[2 * count - 1] = {&numbers[count], sizeof(uint64_t)};
    parts[2 * count] = {const_cast<char*>(field.data()), field.size()};
  }
  for (iovec* next = parts; next <= parts + 2 * count;) {
    ssize_t done = writev(descriptor, next, static_cast<int>(parts + 2 * count + 1 - next));
    if (done < 0) _exit(1);  // the reader notices that the last record is missing
    for (; next <= parts + 2 * count && static_cast<size_t>(done) >= next->iov_len; ++next)
      done -= next->iov_len;
    if (done > 0) *next = {static_cast<char*>(next->iov_base) + done, next->iov_len - done};
  }
}

void write_results(int descriptor, Kernel& kernel) {
  kernel.frames.attach(nullptr);
  kernel.threads.clear();
  kernel.processes.clear();
  kernel.recent_programs.clear();
  write_outcome(descriptor, *kernel.outcome);
  write_record(descriptor, {"draws", "clock", to_string(kernel.clock.draws())});
  write_record(descriptor, {"memory", to_string(kernel.frames.peak_size())});
  if (kernel.snapshots) write_snapshots(descriptor, *kernel.snapshots);
  const FileReport files = kernel.files.report();
  for (const FileChange& change : files.changes) {
    write_record(descriptor,
                 {"file", change.path, change.kind, to_string(change.mode), text(change.content)});
  }
  for (const std::string& path : files.denied) write_record(descriptor, {"denied", path});
  if (kernel.profile) {
    for (const auto& [block, executions] : kernel.profile->executions()) {
      write_record(descriptor,
                   {"block", block.module, to_string(block.offset), to_string(block.size),
                    to_string(block.instructions), to_string(executions)});
      if (block.module.empty()) write_surroundings(descriptor, "around_block", block.surroundings);
    }
  }
  write_record(descriptor, {"end"});
}

}  // namespace rewritelab::emu
