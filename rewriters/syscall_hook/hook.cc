#include "rewriters/syscall_hook/hook.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/admission.h"
#include "rewriters/runtime_image.h"
#include "rewriters/syscall_hook/sites.h"

namespace rewritelab::rewriters {

// Defined by the source that CMakeLists.txt generates.
ByteView embedded_hook(std::string_view isa);

namespace {

constexpr uint64_t kLargestPlugin = uint64_t{1} << 29;

// A plugin as two stretches: what is never written, and then what is.
struct PluginImage {
  explicit PluginImage(const isa::Elf& elf) {
    const isa::Architecture& architecture = isa::architecture_of(elf.header().e_machine);
    for (const Elf64_Phdr& segment : elf.segments()) {
      if (segment.p_type == PT_LOAD) add(elf, segment, architecture.largest_page_size);
    }
    if (elf.header().e_entry == 0 || elf.header().e_entry >= code.size()) {
      throw BadInput("it has no entry point");
    }
    relocations.begin = elf.dynamic_value(DT_RELA).value_or(0);
    relocations.end = relocations.begin + elf.dynamic_value(DT_RELASZ).value_or(0);
    const ByteView table = elf.bytes_at(relocations.begin);
    const uint64_t size = relocations.end - relocations.begin;
    if (size > table.size() || size % sizeof(Elf64_Rela) != 0) throw BadInput("it is damaged");
    for (uint64_t at = 0; at < size; at += sizeof(Elf64_Rela)) {
      const auto relocation = load<Elf64_Rela>(&table[at]);
      if (relocation.r_info == 0) continue;
      if (relocation.r_info != architecture.relocations.relative ||
          relocation.r_offset < data_address || relocation.r_offset > end - sizeof(uint64_t)) {
        throw BadInput("it needs a dynamic loader");
      }
    }
  }

  void add(const isa::Elf& elf, const Elf64_Phdr& segment, uint64_t page_size) {
    const bool writable = (segment.p_flags & PF_W) != 0;
    if (segment.p_vaddr > kLargestPlugin || segment.p_memsz > kLargestPlugin - segment.p_vaddr) {
      throw BadInput("it is larger than 512 MiB");
    }
    if (segment.p_vaddr < (writable && data_address == 0 ? align_up(end, page_size) : end) ||
        (data_address != 0 && !writable)) {
      throw BadInput("its segments are out of order");
    }
    if (writable && data_address == 0) data_address = segment.p_vaddr;
    const ByteView contents = elf.slice(segment.p_offset, segment.p_filesz, "a segment");
    Bytes& bytes = writable ? data : code;
    bytes.resize(segment.p_vaddr - data_address);
    bytes.insert(bytes.end(), contents.begin(), contents.end());
    end = segment.p_vaddr + segment.p_memsz;
  }

  Bytes code, data;
  uint64_t data_address = 0, end = 0;
  hook_range relocations{};
};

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
  const PluginImage image(plugin);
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

  PluginImage plugin(request.plugin);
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
  record.plugin_relocations = {base + plugin.relocations.begin, base + plugin.relocations.end};
  record.plugin_data = {base + (plugin.data_address != 0 ? plugin.data_address : plugin.end),
                        base + plugin.end};
  record.address = runtime.address_of("hook_record");
  store(&code.bytes[record.address - code.address], record);

  file.add_segment(".rewritelab.data.hook", data.address, PF_R | PF_W, std::move(data.bytes));
  file.add_segment(".rewritelab.text.hook", code.address, PF_R | PF_X, std::move(code.bytes));
  file.add_segment(".rewritelab.tables.hook", tables_address, PF_R, std::move(tables));
  file.describe(PT_GNU_EH_FRAME, index_address, index_size);
  file.describe(HOOK_SEGMENT, tables_address, index_address - tables_address);
  file.add_segment(".rewritelab.text.plugin", base, PF_R | PF_X, std::move(plugin.code));
  if (plugin.data_address != 0) {
    const uint64_t zeros = plugin.end - plugin.data_address - plugin.data.size();
    file.add_segment(".rewritelab.data.plugin", base + plugin.data_address, PF_R | PF_W,
                     std::move(plugin.data), zeros);
  }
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
