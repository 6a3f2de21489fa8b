// Capstone as the independent judge of our decoders and encoders.
#pragma once

#include <capstone/capstone.h>
#include <elf.h>

#include <optional>
#include <string>

#include "isa/architecture.h"

namespace rewritelab::isa {

class Judge {
 public:
  struct Reading {
    size_t size;
    std::string mnemonic, operands;

    // The last number among the operands, which for a branch is its target or distance.
    uint64_t last_number() const {
      const std::string last = operands.substr(operands.find_last_of(" #") + 1);
      return last.starts_with('-') ? -std::stoull(last.substr(1), nullptr, 0)
                                   : std::stoull(last, nullptr, 0);
    }
  };

  explicit Judge(uint16_t machine) : architecture(architecture_of(machine)) {
    if (machine == EM_X86_64) cs_open(CS_ARCH_X86, CS_MODE_64, &handle_);
    if (machine == EM_AARCH64) cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle_);
    if (machine == EM_RISCV) {
      cs_open(CS_ARCH_RISCV, static_cast<cs_mode>(CS_MODE_RISCV64 | CS_MODE_RISCVC), &handle_);
    }
  }
  Judge(const Judge&) = delete;
  ~Judge() { cs_close(&handle_); }

  std::optional<Reading> read(ByteView bytes, uint64_t address) const {
    cs_insn* found = nullptr;
    if (cs_disasm(handle_, bytes.data(), bytes.size(), address, 1, &found) == 0)
      return std::nullopt;
    Reading reading{found->size, found->mnemonic, found->op_str};
    cs_free(found, 1);
    return reading;
  }

  // The names of the registers that an instruction writes, its implicit results among them.
  std::vector<std::string> written(ByteView bytes) const {
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn* found = nullptr;
    std::vector<std::string> names;
    if (cs_disasm(handle_, bytes.data(), bytes.size(), 0, 1, &found) == 0) return names;
    cs_regs reads, writes;
    uint8_t read_count = 0, write_count = 0;
    cs_regs_access(handle_, found, reads, &read_count, writes, &write_count);
    for (const uint16_t id : std::span(writes, write_count))
      names.emplace_back(cs_reg_name(handle_, id));
    cs_free(found, 1);
    return names;
  }

  uint64_t target(const Reading& reading, uint64_t address) const {
    return reading.last_number() + (architecture.elf_machine == EM_RISCV ? address : 0);
  }

  const Architecture& architecture;

 private:
  csh handle_ = 0;
};

}  // namespace rewritelab::isa
