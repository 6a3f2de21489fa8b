#include "emu/calls/recorder.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "emu/cpu/cpu.h"
#include "emu/kernel/kernel.h"
#include "emu/kernel/outcome.h"

namespace rewritelab::emu {
namespace {

using std::to_string;

constexpr uint64_t kMostCalls = 250'000;
constexpr uint64_t kMostBytes = 48 << 20;

uint64_t instruction_address(const isa::Processor& processor) {
  // An interrupt's hook runs after the instruction, and an instruction's own hook before it.
  const isa::ProcessorModel& model = processor.model;
  return processor.program_counter() - (model.call_interrupt < 0 ? 0 : model.call_size);
}

int64_t position_written(Thread& thread, Result result) {
  const Call& call = thread.call;
  if (result <= 0 || call.row == nullptr || thread.exited) return 0;
  for (size_t i = 0; i < call.row->arguments.size(); ++i) {
    if (call.row->arguments[i] != Type::descriptor) continue;
    OpenFile* file = thread.descriptors().find(static_cast<int>(call.arguments[i]));
    if (file != nullptr && file->writable() && !file->inode().synthetic() &&
        file->inode().type() == S_IFREG)
      return file->seek(0, SEEK_CUR);
  }
  return 0;
}

}  // namespace

Recorder::Recorder(Kernel& kernel, const std::vector<const SystemCall*>& calls) : kernel_(kernel) {
  for (const SystemCall* row : calls) {
    const auto is_in = [row](const std::vector<std::string>& names) {
      return row != nullptr && std::ranges::count(names, row->name) != 0;
    };
    unrecorded_.push_back(is_in(kernel.options.unrecorded));
    unrecorded_apart_.push_back(unrecorded_.back() || is_in(kernel.options.unrecorded_apart));
  }
}

bool Recorder::wanted(const Call& call) const {
  return !kernel_.outcome->calls_left_out &&
         (call.row == nullptr || !(call.apart ? unrecorded_apart_ : unrecorded_)[call.number]);
}

bool Recorder::is_apart(const Origin& site) {
  const auto [known, is_new] = real_paths_.try_emplace(site.module);
  if (char path[PATH_MAX]; is_new && realpath(site.module.c_str(), path)) known->second = path;
  const std::string& module = known->second;
  return std::ranges::any_of(kernel_.options.apart, [&](const Options::Extent& extent) {
    return site.offset >= extent.begin && site.offset < extent.end && module == extent.module;
  });
}

void Recorder::enter(Thread& thread) {
  Origin site = origin_of(thread.memory(), instruction_address(kernel_.cpu->processor()));
  thread.call.apart = is_apart(site);
  if (!wanted(thread.call)) return;
  values_.meet(thread);
  Begun& begun = begun_[&thread] = {std::move(site), thread.blocked,
                                    thread.call_stack.callers(thread.memory())};
  if (const SystemCall* row = thread.call.row) {
    for (size_t i = 0; i < row->arguments.size(); ++i) {
      begun.arguments.push_back(is_written(row->arguments[i]) ? ""
                                                              : values_.argument(thread, i, 0));
    }
  }
}

void Recorder::leave(Thread& thread, Result result) {
  const Call& call = thread.call;
  if (!wanted(call)) return;
  Outcome& outcome = *kernel_.outcome;
  Used& used = call.apart ? used_apart_ : used_;
  if (used.calls == kMostCalls || used.bytes >= kMostBytes) {
    outcome.calls_left_out = true;
    return;
  }
  Begun begun = std::move(begun_.extract(&thread).mapped());
  if (used_.calls + used_apart_.calls == kernel_.options.callers_of)
    outcome.callers_of_call = std::move(begun.callers);
  const auto [module, is_new] = modules_.try_emplace(begun.site.module, modules_.size());
  if (is_new) outcome.modules.push_back(module->first);
  std::string& text = outcome.calls;
  const size_t start = text.size();
  text += thread.lineage;
  for (const std::string& field :
       {call.row != nullptr ? call.row->name : call_name(kernel_.machine, call.number),
        to_string(module->second), to_string(begun.site.offset), to_string(call.cut_short_by),
        to_string(position_written(thread, result)), to_string(begun.blocked),
        values_.result(thread, result)}) {
    text.append("\t").append(field);
  }
  for (size_t i = 0; i < begun.arguments.size(); ++i) {
    text.append("\t").append(begun.arguments[i].empty() ? values_.argument(thread, i, result)
                                                        : begun.arguments[i]);
  }
  text += '\n';
  used = {used.calls + 1, used.bytes + text.size() - start};
}

}  // namespace rewritelab::emu
