#include "emu/calls/manual.h"

#include "emu/calls/table.h"

namespace rewritelab::emu {
namespace {

constexpr const char* kIntroduction = R"(# System calls

The `unicorn` engine serves the calls on this page. Any other call fails with ENOSYS, and `run` names
it afterwards. The columns give each call's number; an empty one means that the ISA has no such call.

This page is made from the emulator's table. To refresh it, run
`.venv/bin/python -m tests.emu.manual`.
)";

std::string number_on(const isa::Machine& machine, std::string_view name) {
  for (const isa::CallNumber& call : machine.calls) {
    if (call.name == name) return std::to_string(call.number) + " ";
  }
  return "";
}

}  // namespace

std::string manual_page() {
  std::string heading = "| call |";
  std::string rule = "| --- |";
  for (const isa::Machine* machine : isa::machines()) {
    heading += std::string(" ") + machine->name + " |";
    rule += " ---: |";
  }
  heading += " support |\n" + rule + " --- |\n";
  std::string page = kIntroduction;
  for (const Subject& subject : subjects()) {
    page += std::string("\n## ") + subject.title + "\n\n" + heading;
    std::map<std::string, const SystemCall*> sorted;
    for (const SystemCall& call : subject.rows) sorted[call.name] = &call;
    for (const auto& [name, call] : sorted) {
      page += "| `" + name + "` |";
      for (const isa::Machine* machine : isa::machines())
        page += " " + number_on(*machine, name) + "|";
      page += call->limitation != nullptr ? std::string(" partial: ") + call->limitation + " |\n"
                                          : " full |\n";
    }
  }
  return page;
}

}  // namespace rewritelab::emu
