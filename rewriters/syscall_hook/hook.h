// The defense syscall-hook: a step on a program's file, whether or not its code was moved.
//
// It changes none of the program's code. It adds the runtime as the entry point, and the plugin.
// The kernel would start a dynamic loader ahead of them, so PT_INTERP is deferred as under aslr.
#pragma once

#include "isa/elf_writer.h"

namespace rewritelab::rewriters {

// The program headers that it adds.
constexpr size_t kHookSegments = 8;

struct HookRequest {
  const isa::Elf& plugin;
  std::string_view spec;
  ByteView options;  // as the plugin gets them
  int unhooked;      // UNHOOKED_*
  ByteView attachment;
};

// `moved` is null, or what the relocation engine has made of `elf`. Throws BadInput or Refusal.
std::vector<isa::ElfWriter::Piece> add_hook(const isa::Elf& elf, const isa::Elf* moved,
                                            const HookRequest& request);
// Tells the runtime where the sites of a moved library are.
std::vector<isa::ElfWriter::Piece> add_site_list(const isa::Elf& elf, const isa::Elf& moved);
// Throws BadInput unless the runtime can load it.
void check_plugin(const isa::Elf& plugin);

}  // namespace rewritelab::rewriters
