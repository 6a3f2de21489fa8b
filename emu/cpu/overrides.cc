// Some of Unicorn's internal functions, replaced by ours. The library exports them and calls them
// through its symbol table, so a definition in the executable wins. This ties us to one version of
// Unicorn, which pyproject.toml pins and Internals checks.
//
// Its public hooks cannot do these things:
//   - It calls a helper after every load and store, to see whether a memory hook asked to stop. We
//     have no such hooks, and the calls halve the speed.
//   - It calls the same helper at the start of each block. Counting there makes preemption free.
//   - Its TLB hook sees neither the exact address nor whether a fault will follow, and rewinds the
//     CPU's state on every miss.
//   - Nothing tells us what is being translated when the translator faults or aborts.
//   - Its look-up for indirect jumps is slow; see jump_cache.h.
//   - For each block that it translates, it searches the TLB for a way to write to the code. Frames
//     has taken those away already.
#include "emu/cpu/overrides.h"

#include "emu/cpu/cpu.h"

namespace rewritelab::emu {
namespace {

template <typename Function>
void find(Function*& function, const std::string& name, const isa::Machine& machine) {
  function = isa::unicorn_function<Function>(name + "_" + machine.name);
}

}  // namespace

Internals::Internals(const isa::Machine& machine) {
  constexpr unsigned kVersion = UC_API_MAJOR << 16 | UC_API_MINOR << 8 | UC_API_PATCH;
  if (uc_version(nullptr, nullptr) >> 8 != kVersion) {
    throw std::runtime_error("Unicorn is not the version that the emulator was built for");
  }
  find(fill_tlb, "unicorn_fill_tlb", machine);
  find(set_page, "tlb_set_page", machine);
  find(flush_page, "tlb_flush_page", machine);
  find(flush_tlb, "tlb_flush", machine);
  find(invalidate_code, "tb_invalidate_phys_range", machine);
  find(translate, "tb_gen_code", machine);
  find(find_code, "helper_lookup_tb_ptr", machine);
  find(check_store, "tb_invalidate_phys_page_fast", machine);
  find(leave_block, "cpu_loop_exit_restore", machine);
}

#define ISA(name)                                                                                  \
  extern "C" void check_exit_request_##name(void* /*context*/) {}                                  \
  extern "C" void tlb_reset_dirty_by_vaddr_##name(void* /*core*/, uint64_t /*start*/,              \
                                                  uint64_t /*size*/) {}                            \
  extern "C" void helper_check_exit_request_##name(void* /*engine*/, uint32_t /*delayed*/) {       \
    if (--Overrides::blocks_left < 0) [[unlikely]] {                                               \
      Overrides::cpu->end_slice(reinterpret_cast<uintptr_t>(__builtin_return_address(0)));         \
    }                                                                                              \
  }                                                                                                \
  extern "C" bool unicorn_fill_tlb_##name(void* core, uint64_t address, int size, int access,      \
                                          int mode, bool probe, uintptr_t caller) {                \
    return Overrides::cpu->fill_tlb(core, address, size, access, mode, probe, caller);             \
  }                                                                                                \
  extern "C" void* helper_lookup_tb_ptr_##name(uint8_t* state) {                                   \
    const auto address = load<uint64_t>(state + Overrides::program_counter_offset);                \
    void* code = Overrides::jumps.find(address);                                                   \
    return code != nullptr ? code : Overrides::cpu->find_code(state, address);                     \
  }                                                                                                \
  extern "C" void tb_invalidate_phys_page_fast_##name(void* engine, void* pages, uint64_t start,   \
                                                      int size, uintptr_t caller) {                \
    Overrides::jumps.clear();                                                                      \
    Overrides::cpu->internals().check_store(engine, pages, start, size, caller);                   \
  }                                                                                                \
  extern "C" void* tb_gen_code_##name(void* core, uint64_t address, uint64_t base, uint32_t flags, \
                                      int options) {                                               \
    return Overrides::cpu->translate(core, address, base, flags, options);                         \
  }
#include "isas.inc"
#undef ISA

}  // namespace rewritelab::emu
