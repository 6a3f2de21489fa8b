#include "isa/data_flow.h"

#include <catch2/catch.hpp>
#include <map>
#include <random>

#include "tests/isa/capstone_judge.h"

namespace rewritelab::isa {
namespace {

constexpr uint64_t kAddress = 0x40000000;

// By Capstone's names for them, of every width.
std::map<std::string, Register> general_registers(uint16_t machine) {
  std::map<std::string, Register> numbers;
  const auto add = [&](Register number, std::initializer_list<std::string> names) {
    for (const std::string& name : names) numbers[name] = number;
  };
  if (machine == EM_X86_64) {
    Register number = 0;
    for (const std::string name : {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"}) {
      const std::string letter = name.substr(0, number < 4 ? 1 : 2);
      add(number++, {name, "e" + name, "r" + name, letter + "l", letter + "h"});
    }
    for (; number < 16; ++number) {
      const std::string name = "r" + std::to_string(number);
      add(number, {name, name + "d", name + "w", name + "b"});
    }
  } else if (machine == EM_AARCH64) {
    for (Register number = 0; number < 31; ++number) {
      add(number, {"x" + std::to_string(number), "w" + std::to_string(number)});
    }
    numbers.insert({{"fp", 29}, {"lr", 30}, {"sp", 31}, {"wsp", 31}});
  } else {
    Register number = 1;
    for (const char* name : {"ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0", "a1",
                             "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5", "s6",
                             "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"}) {
      numbers[name] = number++;
    }
  }
  return numbers;
}

bool starts_with_any(const std::string& text, std::initializer_list<const char*> starts) {
  return std::ranges::any_of(starts, [&](const char* start) { return text.starts_with(start); });
}

// Capstone has no list of results for RISC-V, and on aarch64 its list holds some mere operands.
std::vector<std::string> results_of(const Judge& judge, ByteView bytes) {
  const Judge::Reading reading = judge.read(bytes, kAddress).value_or(Judge::Reading{});
  const std::string& name = reading.mnemonic;
  // Capstone is wrong about the first four, and the rest are not for programs or not in use.
  if (starts_with_any(name, {"cdq", "cqo", "cwd", "test", "getsec", "rdmsr", "xcrypt"}) ||
      (name == "c.lui" && reading.operands.ends_with(" 0"))) {
    return {};
  }
  if (judge.architecture.elf_machine == EM_X86_64) return judge.written(bytes);
  const bool is_aarch64 = judge.architecture.elf_machine == EM_AARCH64;
  const bool has_status = starts_with_any(name, {"stx", "stlx"});
  const bool only_reads =
      is_aarch64
          ? starts_with_any(name, {"st", "cmp", "cmn", "ccm", "tst", "rmif", "setf", "cterm", "wf",
                                   "ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum", "swp"})
          : name == "sb" || name == "sh" ||
                starts_with_any(name, {"sw", "sd", "c.sw", "c.sd", "sfence"});
  if (only_reads && !has_status) return {};
  return {reading.operands.substr(0, reading.operands.find(','))};
}

TEST_CASE("No write to a general register goes unseen") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  const Architecture& architecture = judge.architecture;
  const DataFlow& flow = data_flow_of(architecture.elf_machine);
  const auto numbers = general_registers(architecture.elf_machine);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  Bytes bytes(16);
  std::map<std::string, std::string> missed;
  int seen = 0;
  for (int trial = 0; trial < 200000; ++trial) {
    store(&bytes[0], random());
    if (architecture.elf_machine == EM_X86_64 && trial % 4 != 0) {
      bytes[0] = trial % 4 == 1 ? 0xc4 : 0x40 | (bytes[0] & 15);
      if (trial % 4 == 3) bytes[1] = 0x0f;
    }
    const Instruction ours = architecture.decode(bytes, kAddress);
    const auto theirs = judge.read(bytes, kAddress);
    if (!theirs || ours.flow != Flow::kNext || ours.prefix || ours.padding) continue;
    RegisterSet changed = flow.movement(ours).clobbers;
    if (ours.stack_change != 0) changed |= set_of(architecture.stack_pointer);
    for (const std::string& name : results_of(judge, bytes)) {
      const auto found = numbers.find(name);
      if (found == numbers.end()) continue;
      ++seen;
      if ((changed & set_of(found->second)) == 0)
        missed[theirs->mnemonic] = name + " in " + theirs->operands;
    }
  }
  for (const auto& [name, example] : missed) FAIL_CHECK(name << ": " << example);
  CHECK(seen > 20000);
}

TEST_CASE("Constants, and the places of loads and stores, are Capstone's") {
  const Judge judge(GENERATE(EM_AARCH64, EM_RISCV));
  const DataFlow& flow = data_flow_of(judge.architecture.elf_machine);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  Bytes bytes(8);
  int constants = 0, accesses = 0;
  for (int trial = 0; trial < 200000; ++trial) {
    store(&bytes[0], random() | (trial % 2 == 0 ? 0 : 31 << 5));
    const Movement ours = flow.movement(judge.architecture.decode(bytes, kAddress));
    const auto theirs = judge.read(bytes, kAddress);
    if (!theirs) continue;
    const std::string& text = theirs->operands;
    INFO(theirs->mnemonic << " " << text);
    if (ours.kind == Movement::Kind::kLoad || ours.kind == Movement::Kind::kStore) {
      const size_t mark = text.find('(') != std::string::npos ? text.find(' ') : text.find('#');
      const int64_t offset =
          mark == std::string::npos ? 0 : std::stoll(text.substr(mark + 1), nullptr, 0);
      REQUIRE(ours.offset == offset);
      ++accesses;
    } else if (ours.kind == Movement::Kind::kConstant && text.find('#') != std::string::npos &&
               text.find("lsl") == std::string::npos && theirs->mnemonic != "movn") {
      const uint64_t mask = ours.width == Movement::Width::kFull ? UINT64_MAX : UINT32_MAX;
      REQUIRE((ours.immediate & mask) == (theirs->last_number() & mask));
      ++constants;
    }
  }
  CHECK(accesses > 500);
  CHECK((constants > 500 || judge.architecture.elf_machine == EM_RISCV));
}

}  // namespace
}  // namespace rewritelab::isa
