#include "emu/calls/recorder.h"

#include <algorithm>

#include "emu/cpu/cpu.h"
#include "emu/kernel/kernel.h"
#include "emu/kernel/outcome.h"

namespace rewritelab::emu {
namespace {

using std::to_string;

constexpr uint64_t kMostCalls = 250'000;
constexpr uint64_t kMostBytes = 48 << 20;
constexpr size_t kMostTallied = 100'000;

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

Recorder::Recorder(Kernel& kernel, const std::vector<const SystemCall*>& calls)
    : kernel_(kernel), apart_(kernel.options.apart) {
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

void Recorder::tally(const Thread& thread, const Origin& site,
                     const std::optional<Origin>& sender) {
  auto& tally = kernel_.outcome->tally;
  OpenFile& program = *thread.process.program;
  Tallied key{.site = site,
              .sender = sender.value_or(Origin{}),
              .name = call_name(kernel_.machine, thread.call.number),
              .program = program.contents_to_map(false)->host_path(),
              .program_name = program.path()};
  if (site.module.empty()) {
    const Region* region = thread.memory().region_at(site.offset);
    if (region != nullptr && region->name) key.memory = region->name->path;
    key.sender = thread.trail.latest();
  }
  // Code that is made again and again would have no end of sites, and a fuzzer none of numbers.
  if (tally.size() >= kMostTallied && !tally.contains(key)) {
    if (site.module.empty()) key.site.offset = 0;
    if (thread.call.row == nullptr) key.name = "unknown";
  }
  ++tally.try_emplace(std::move(key), Outcome::Count{tally.size()}).first->second.calls;
}

std::string Recorder::index_of(const std::string& module) {
  const auto [known, is_new] = modules_.try_emplace(module, modules_.size());
  if (is_new) kernel_.outcome->modules.push_back(module);
  return to_string(known->second);
}

void Recorder::enter(Thread& thread) {
  Origin site = origin_of(thread.memory(), instruction_address(kernel_.cpu->processor()));
  std::optional<Origin> sender;
  if (Relays* relays = kernel_.cpu->relays.get()) {
    if (relays->holds(site)) sender = relays->replaced_call(thread.trail, thread.memory());
    tally(thread, site, sender);
  }
  thread.call.apart = apart_.holds(site) || (sender && apart_.holds(*sender));
  if (!wanted(thread.call)) return;
  values_.meet(thread);
  Begun& begun = begun_[&thread] = {std::move(site), std::move(sender), thread.blocked,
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
  std::string& text = outcome.calls;
  const size_t start = text.size();
  text += thread.lineage;
  for (const std::string& field :
       {call.row != nullptr ? call.row->name : call_name(kernel_.machine, call.number),
        index_of(begun.site.module), to_string(begun.site.offset),
        begun.sender ? index_of(begun.sender->module) : "",
        begun.sender ? to_string(begun.sender->offset) : "", to_string(call.cut_short_by),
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
