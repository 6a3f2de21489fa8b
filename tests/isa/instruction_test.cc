#include <catch2/catch.hpp>
#include <fstream>
#include <iterator>
#include <random>

#include "isa/bits.h"
#include "isa/elf.h"
#include "isa/errors.h"
#include "isa/x86_64/architecture.h"
#include "tests/isa/capstone_judge.h"

namespace rewritelab::isa {
namespace {

constexpr uint64_t kAddress = 0x40000000;

std::mt19937_64 seeded() { return std::mt19937_64(1); }  // NOLINT(bugprone-random-generator-seed)

bool among(const std::string& name, const std::string& names) {
  return (" " + names + " ").find(" " + name + " ") != std::string::npos;
}

// Whether Capstone's text is that of a transfer to a fixed address.
bool is_direct(const Judge& judge, const Judge::Reading& reading) {
  const std::string name = reading.mnemonic.substr(reading.mnemonic.rfind(' ') + 1);
  switch (judge.architecture.elf_machine) {
    case EM_X86_64:
      return (name[0] == 'j' || among(name, "call loop loope loopne xbegin")) &&
             std::isdigit(reading.operands[0]) != 0;
    case EM_AARCH64:
      return among(name, "b bl cbz cbnz tbz tbnz") || name.starts_with("b.") ||
             name.starts_with("bc.");
    default: return name[0] == 'b' || among(name, "j jal c.j c.beqz c.bnez");
  }
}

// Empty if we agree with Capstone.
std::string disagreement(const Judge& judge, ByteView bytes, bool must_be_valid) {
  const Instruction ours = judge.architecture.decode(bytes, kAddress);
  const auto theirs = judge.read(bytes, kAddress);
  const bool fused = judge.architecture.elf_machine == EM_RISCV && ours.size == 8;
  if (!theirs || ours.prefix || fused) return {};
  const std::string text = theirs->mnemonic + " " + theirs->operands + ", first bytes " +
                           hex(load<uint32_t>(bytes.data()));
  if (ours.flow == Flow::kInvalid) return must_be_valid ? "invalid: " + text : "";
  if (ours.size != theirs->size) return "size: " + text;
  if (has_target(ours.flow) != is_direct(judge, *theirs)) return "flow: " + text;
  if (has_target(ours.flow))
    return ours.target == judge.target(*theirs, kAddress) ? "" : "target: " + text;
  // SVE has an `adr` of its own, on vector registers.
  const bool relative =
      theirs->operands.find("rip") != std::string::npos ||
      (among(theirs->mnemonic, "adr adrp auipc") && !theirs->operands.starts_with('z'));
  if (relative && !ours.pc_relative && !ours.padding && !ours.marker) return "relative: " + text;
  return {};
}

TEST_CASE("the quick way through x86_64 agrees with the decoder") {
  auto random = seeded();
  size_t taken = 0, disagreements = 0;
  for (int i = 0; i < 200000; ++i) {
    const std::array<uint64_t, 6> starts{0, 0x0f, 0x48, 0x64, 0x0f48, 0x4864};
    const uint64_t start = starts.at(i % starts.size());
    const std::array<uint64_t, 2> words{start | random() << (start == 0    ? 0
                                                             : start < 256 ? 8
                                                                           : 16),
                                        random()};
    const ByteView bytes(reinterpret_cast<const uint8_t*>(words.data()), sizeof words);
    const x86_64::Skimmed quick = x86_64::skim(bytes.data());
    if (quick.size == 0) continue;
    const Instruction full = x86_64::decode(bytes, kAddress);
    const uint64_t named = has_target(full.flow) ? full.target
                           : full.access != 0    ? full.access
                                                 : full.immediate;
    ++taken;
    disagreements += quick.size != full.size || quick.flow != full.flow ||
                     quick.pc_relative != full.pc_relative ||
                     (quick.pc_relative && named != full.end() + quick.distance);
  }
  CHECK(taken > 50000);
  CHECK(disagreements == 0);
}

TEST_CASE("The decoders agree with Capstone on all of the C library") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  const std::string triple = std::string(judge.architecture.name) + "-linux-gnu";
  std::ifstream file("/usr/" + triple + "/lib/libc.so.6", std::ios::binary);
  if (!file) file.open("/usr/lib/" + triple + "/libc.so.6", std::ios::binary);
  const Bytes bytes{std::istreambuf_iterator<char>(file), {}};
  const Elf elf(bytes);
  size_t count = 0;
  for (const Section& section : elf.sections()) {
    if (section.name != ".text") continue;
    for (ByteView rest = elf.contents(section); rest.size() >= 16; ++count) {
      if (const std::string why = disagreement(judge, rest, true); !why.empty()) FAIL(why);
      rest = rest.subspan(judge.architecture.decode(rest, kAddress).size);
    }
  }
  CHECK(count > 200000);
}

TEST_CASE("The decoders agree with Capstone on random bytes") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  auto random = seeded();
  Bytes bytes(16);
  for (int trial = 0; trial < 100000; ++trial) {
    store(&bytes[0], random());
    store(&bytes[8], random());
    // Capstone takes ud0 and ud1 to have no operands; both end the flow either way.
    if (judge.architecture.decode(bytes, kAddress).flow == Flow::kTrap) continue;
    if (const std::string why = disagreement(judge, bytes, false); !why.empty()) FAIL_CHECK(why);
    const size_t limit = random() % 8;
    if (limit >= judge.architecture.alignment &&
        judge.architecture.decode(ByteView(bytes).first(limit), kAddress).size > limit) {
      FAIL("an instruction reaches past its bytes");
    }
  }
  SUCCEED();
}

TEST_CASE("No use of a temporary register goes unseen") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64));
  const bool on_x86 = judge.architecture.elf_machine == EM_X86_64;
  auto random = seeded();
  Bytes bytes(16);
  int seen = 0;
  for (int trial = 0; trial < 200000; ++trial) {
    store(&bytes[0], random());
    if (on_x86 && trial % 4 != 0) bytes[0] = trial % 4 == 1 ? 0xc4 : 0x40 | (bytes[0] & 15);
    if (on_x86 && trial % 4 == 3) bytes[1] = 0x0f;
    const Instruction ours = judge.architecture.decode(bytes, kAddress);
    const auto theirs = judge.read(bytes, kAddress);
    if (!theirs || ours.flow == Flow::kInvalid || ours.flow == Flow::kTrap) continue;
    // Only an operand that comes first, or second in a pair, can be a mere result.
    const std::string text = " " + theirs->operands;
    const size_t sources = text.find_first_of(theirs->mnemonic.starts_with("ld") ? "[" : ",[");
    for (const char* name : on_x86 ? std::vector{"r11"} : std::vector{"x16", "w16"}) {
      for (const std::string word : {" ", "["}) {
        const size_t place = text.rfind(word + name);
        if (place == std::string::npos) continue;
        ++seen;
        const bool is_source = sources != std::string::npos && place >= sources;
        const bool cleared = ours.operation == Operation::kConstant;
        if ((ours.needs & 1) == 0 && is_source && !cleared) {
          FAIL_CHECK(theirs->mnemonic << text);
        }
        if ((ours.needs & 1) == 0 && theirs->mnemonic.starts_with("st") &&
            (ours.replaces & 1) == 0) {
          FAIL_CHECK(theirs->mnemonic << text);
        }
      }
    }
  }
  CHECK(seen > 2000);
}

TEST_CASE("A jump of any length leads where it should") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  const Architecture& architecture = judge.architecture;
  auto random = seeded();
  for (int trial = 0; trial < 2000; ++trial) {
    const uint64_t to =
        align_down(kAddress + sign_extend(random(), 3 + trial % 25), architecture.alignment);
    Encoder::Buffer code{};
    const size_t size =
        architecture.encoder.encode({.scratch = architecture.call_scratch}, kAddress, to, 0, code);
    const Instruction jump = architecture.decode(code, kAddress);
    REQUIRE((jump.flow == Flow::kJump && jump.size == size && jump.target == to));
    REQUIRE(disagreement(judge, code, true).empty());
  }
}

TEST_CASE("A moved branch keeps its condition and its target") {
  const Judge judge(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  const Architecture& architecture = judge.architecture;
  auto random = seeded();
  Bytes bytes(16);
  for (int trial = 0; trial < 1000;) {
    store(&bytes[0], random());
    const Instruction branch = architecture.decode(bytes, kAddress);
    const auto before = judge.read(bytes, kAddress);
    if (branch.flow != Flow::kBranch || !before || before->size != branch.size) continue;
    if (branch.target - kAddress + 0x200000 > 0x400000) continue;
    const uint64_t base = align_down(branch.target + sign_extend(random(), 4 + trial++ % 22), 4);
    Assembler out(architecture.encoder);
    architecture.encoder.relocate(branch, {branch.target, architecture.call_scratch}, out);
    const Bytes code = out.finish(base);

    std::vector<Instruction> moved;
    for (size_t at = 0; at < code.size(); at += moved.back().size) {
      moved.push_back(architecture.decode(ByteView(code).subspan(at), base + at));
    }
    INFO(before->mnemonic << " " << before->operands);
    REQUIRE(moved.back().target == branch.target);
    const auto name = [](const std::string& text) {
      const std::string word = text.substr(text.rfind(' ') + 1);
      return word.starts_with("c.") ? word.substr(2) : word;
    };
    const bool same =
        name(judge.read(code, base).value_or(*before).mnemonic) == name(before->mnemonic);
    // One instruction is the branch itself; two are its opposite, which skips a jump.
    REQUIRE(same == (moved.size() != 2));
    if (moved.size() == 2) REQUIRE(moved[0].target == base + code.size());
  }
}

TEST_CASE("A target out of reach is refused") {
  const Architecture& architecture = architecture_of(GENERATE(EM_X86_64, EM_AARCH64, EM_RISCV));
  Assembler out(architecture.encoder);
  out.jump({kAddress + (uint64_t{1} << 32), architecture.call_scratch});
  CHECK_THROWS_AS(out.finish(kAddress), Refusal);
}

}  // namespace
}  // namespace rewritelab::isa
