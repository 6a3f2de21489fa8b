#include "rewriters/call_policy/moved_sites.h"

#include <algorithm>
#include <optional>

#include "rewriters/runtime/module.h"
#include "rewriters/runtime_image.h"

namespace rewritelab::rewriters {

namespace {

std::optional<RuntimeImage> runtime_in(const isa::Elf& moved) {
  const std::vector<isa::Section> sections = moved.sections();
  const auto data = std::ranges::find(sections, ".rewritelab.data", &isa::Section::name);
  if (data == sections.end()) return std::nullopt;
  return RuntimeImage(isa::architecture_of(moved.header().e_machine), data->header.sh_addr);
}

}  // namespace

std::vector<uint64_t> returns_into_runtime(const isa::Elf& moved) {
  const isa::Architecture& architecture = isa::architecture_of(moved.header().e_machine);
  const auto runtime = runtime_in(moved);
  if (!runtime) return {};
  const RuntimeImage::Part code = runtime->code();
  std::vector<uint64_t> sites;
  for (uint64_t at = runtime->address_of("runtime_text"); at < code.address + code.bytes.size();) {
    const isa::Instruction instruction = architecture.decode(moved.bytes_at(at), at);
    at = instruction.end();
    if (instruction.flow == isa::Flow::kIndirectCall) sites.push_back(at);
  }
  return sites;
}

std::vector<std::pair<uint64_t, uint64_t>> moved_sites(const isa::Elf& moved) {
  const isa::Architecture& architecture = isa::architecture_of(moved.header().e_machine);
  const auto runtime = runtime_in(moved);
  if (!runtime) return {};
  const uint64_t place = runtime->address_of("this_module");
  const auto record = load<module_record>(moved.bytes_at(place).data());
  const uint64_t image = place + record.image;
  const uint8_t* map = moved.bytes_at(place + record.map).data();

  std::vector<std::pair<uint64_t, uint64_t>> sites;
  for (size_t i = 0; i + 1 < record.map_size; ++i) {
    const auto entry = load<map_entry>(map + (i * sizeof(map_entry)));
    const auto next = load<map_entry>(map + ((i + 1) * sizeof(map_entry)));
    if (entry.kind != MAP_COPY && entry.kind != MAP_INSERTED) continue;
    for (uint64_t at = image + entry.address; at < image + next.address;) {
      const isa::Instruction instruction = architecture.decode(moved.bytes_at(at), at);
      at = instruction.end();
      if (instruction.flow != isa::Flow::kSyscall) continue;
      const uint64_t into = entry.kind == MAP_COPY ? at - image - entry.address : instruction.size;
      sites.emplace_back(at, image + entry.original + into);
    }
  }
  return sites;
}

}  // namespace rewritelab::rewriters
