#include "rewriters/syscall_hook/hook.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/admission.h"
#include "rewriters/linked_image.h"
#include "rewriters/runtime_image.h"
#include "rewriters/syscall_hook/sites.h"

namespace rewritelab::rewriters {

// Defined by the source that CMakeLists.txt generates.
ByteView embedded_hook(std::string_view isa);

namespace {

hook_range add_table(uint64_t address, Bytes& tables, ByteView contents) {
  tables.resize(align_up(tables.size(), 8));
  const uint64_t begin = address + tables.size();
  tables.insert(tables.end(), contents.begin(), contents.end());
  return {begin, begin + contents.size()};
}

// Unwinders must get past the runtime's signal handler, and past a function of the plugin's.
Bytes joint_unwind_index(uint64_t address, const isa::Elf& elf, const RuntimeImage& runtime,
                         const isa::Elf& plugin, uint64_t plugin_base) {
  UnwindTables tables = read_unwind_tables(elf);
  for (const auto& added : {runtime.unwind_records(), unwind_records_at(plugin, plugin_base)}) {
    tables.records.insert(tables.records.end(), added.begin(), added.end());
  }
  const uint64_t eh_frame = tables.address != 0 ? tables.address : tables.records[0].address;
  return unwind_index(address, eh_frame, std::move(tables.records));
}

void list_sites(const Sites& sites, isa::ElfWriter& file) {
  file.set_section(".rewritelab.sites", {.sh_type = SITES_SECTION, .sh_addralign = 8},
                   sites.table());
}

// embedding.py reads it.
Bytes describe_runtime(const RuntimeImage& runtime) {
  constexpr uint64_t kFormat = 1;
  Bytes bytes;
  append(bytes, kFormat);
  for (const char* site : {"hook_perform_site", "hook_spawn_site", "hook_leave_site"}) {
    append(bytes, runtime.address_of(site));
  }
  return bytes;
}

}  // namespace

void check_plugin(const isa::Elf& plugin) {
  const LinkedImage image(plugin);
  try {
    read_unwind_tables(plugin);
  } catch (const Refusal&) {
    throw BadInput("its unwind tables are damaged");
  }
}

std::vector<isa::ElfWriter::Piece> add_hook(const isa::Elf& elf, const isa::Elf* moved,
                                            const HookRequest& request) {
  admit_whole(elf);
  const isa::Elf& host = moved != nullptr ? *moved : elf;
  const isa::Architecture& architecture = isa::architecture_of(elf.header().e_machine);
  const uint64_t page_size = architecture.largest_page_size;
  const Sites sites = moved != nullptr ? find_moved_sites(elf, *moved) : find_sites(elf);
  // One more is for aslr's launcher.
  isa::ElfWriter file(host, page_size,
                      moved != nullptr ? isa::ElfWriter::kHeadersHaveRoom : kHookSegments + 1);

  hook_record record{.entry = host.header().e_entry,
                     .interpreter_type = isa::kDeferredInterpreter,
                     .pool = file.free_address(),
                     .unhooked = static_cast<uint64_t>(request.unhooked)};
  // A loader that applies text relocations gives every segment its flags anew.
  file.reserve(record.pool, POOL_SIZE, PF_R | PF_X);
  const RuntimeImage runtime(embedded_hook(architecture.name), file.free_address());
  RuntimeImage::Part data = runtime.data(), code = runtime.code();

  LinkedImage plugin(request.plugin);
  const uint64_t tables_address = align_up(code.address + code.bytes.size(), page_size);
  Bytes tables;
  record.sites = add_table(tables_address, tables, sites.table());
  record.options = add_table(tables_address, tables, request.options).begin;
  record.attachment = add_table(tables_address, tables, request.attachment).begin;
  const uint64_t index_address = add_table(tables_address, tables, {}).begin;
  const size_t index_size = joint_unwind_index(0, host, runtime, request.plugin, 0).size();
  const uint64_t base = record.plugin = align_up(index_address + index_size, page_size);
  add_table(tables_address, tables,
            joint_unwind_index(index_address, host, runtime, request.plugin, base));
  record.plugin_entry = base + request.plugin.header().e_entry;
  record.plugin_code = {base, base + plugin.code.size()};
  record.plugin_relocations = {base + plugin.relocations, base + plugin.relocations_end};
  record.plugin_data = {base + (plugin.data_address != 0 ? plugin.data_address : plugin.end),
                        base + plugin.end};
  record.address = runtime.address_of("hook_record");
  store(&code.bytes[record.address - code.address], record);

  file.add_segment(".rewritelab.data.hook", data.address, PF_R | PF_W, std::move(data.bytes));
  file.add_segment(".rewritelab.text.hook", code.address, PF_R | PF_X, std::move(code.bytes));
  file.add_segment(".rewritelab.tables.hook", tables_address, PF_R, std::move(tables));
  file.describe(PT_GNU_EH_FRAME, index_address, index_size);
  file.describe(HOOK_SEGMENT, tables_address, index_address - tables_address);
  std::move(plugin).add_to(file, base, "plugin");
  file.set_entry(runtime.address_of("hook_entry"));
  file.change_type(PT_INTERP, isa::kDeferredInterpreter);
  file.add_section(".rewritelab.hook", describe_runtime(runtime));
  if (moved != nullptr) {
    list_sites(sites, file);
  } else {
    file.add_section(kManifestSection, encode_manifest(request.spec, sites.manifest));
  }
  return file.finish();
}

std::vector<isa::ElfWriter::Piece> add_site_list(const isa::Elf& elf, const isa::Elf& moved) {
  const isa::Architecture& architecture = isa::architecture_of(elf.header().e_machine);
  isa::ElfWriter file(moved, architecture.largest_page_size, isa::ElfWriter::kHeadersHaveRoom);
  list_sites(find_moved_sites(elf, moved), file);
  return file.finish();
}

}  // namespace rewritelab::rewriters
