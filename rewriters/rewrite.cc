#include "rewriters/rewrite.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/admission.h"
#include "rewriters/canary/pass.h"
#include "rewriters/debugging.h"
#include "rewriters/linkage.h"
#include "rewriters/manifest.h"
#include "rewriters/mardu/entry_check.h"
#include "rewriters/randomization/pages.h"
#include "rewriters/randomization/pass.h"
#include "rewriters/randomization/tables.h"
#include "rewriters/relocation/trampolines.h"
#include "rewriters/shadow_stack/pass.h"
#include "rewriters/shadow_stack/traditional.h"
#include "rewriters/signals/pass.h"

namespace rewritelab::rewriters {
namespace {

// Data, code, tables, the unwind index among those, the region, and room for aslr's launcher.
constexpr size_t kNewSegments = 6;

// As a control it must do all that moving code does.
class Relocate final : public Pass {
  bool lets_code_stay() const override { return false; }
};

// Their order is that of their code at a start or a system call.
Passes make_passes(const PassContext& context) {
  const Policy& policy = context.policy;
  Passes passes;
  if (policy.relocates) passes.push_back(std::make_unique<Relocate>());
  if (policy.checks_returns && !policy.shadow.is_traditional) {
    passes.push_back(make_shadow_stack(context));
  }
  if (policy.checks_entries) passes.push_back(make_entry_check(context));
  passes.push_back(make_signal_pass(context));
  if (policy.flags != 0) passes.push_back(make_layout_pass(context));
  if (policy.shadow.is_traditional) passes.push_back(make_traditional_stack(context));
  if (policy.has_canaries) add_canary(context, passes);
  return passes;
}

class Engine {
 public:
  Engine(const isa::Elf& elf, const Request& request)
      : request_(request),
        policy_(request.layers),
        module_(elf),
        free_(module_),
        runtime_(module_.listing.architecture, new_file().free_address()) {
    passes_ = make_passes({policy_, request.is_dynamic(), module_, runtime_, free_, frames_});
    for (const Function& function : module_.functions) {
      concessions_.stay_reasons.push_back(function.obstacle);
    }
  }

  // Leaving a function in place pins more of its neighbors, so this repeats until nothing changes.
  std::vector<isa::ElfWriter::Piece> run() {
    for (std::vector<bool> analyzed;;) {
      const std::vector<bool> moves = concessions_.moves();
      if (std::ranges::count(moves, true) == 0) {
        throw Refusal(module_.listing.elf.header().e_entry, "no function can be moved soundly");
      }
      if (moves != analyzed) analyze(analyzed = moves);
      Plan plan(module_, passes_, placement_, concessions_);
      check_room(plan);
      if (!plan.is_settled()) continue;

      RuntimeImage::Part code = runtime_.code();
      code.bytes.resize(align_up(code.bytes.size(), 16));
      Mover mover(plan, passes_, frames_);
      if (request_.explanations != nullptr) mover.keep_explanations();
      const isa::Elf& elf = module_.listing.elf;
      const uint64_t next =
          request_.is_dynamic() ? runtime_.address_of("finish_starting") : elf.header().e_entry;
      append_bytes(code.bytes, mover.assemble(code.address + code.bytes.size(), next));
      isa::ElfWriter file = new_file();
      write_trampolines(plan, mover, file);
      if (!plan.is_settled()) continue;

      if (request_.explanations != nullptr) *request_.explanations = mover.explanations();
      add_segments(file, plan, mover, std::move(code));
      if (request_.is_dynamic()) {
        add_linkage(elf, module_.listing.architecture,
                    {request_.search_path, runtime_.address_of("this_module"), mover.starter(),
                     std::ranges::any_of(passes_, &Pass::protects_pages)},
                    file);
      } else {
        file.set_entry(mover.starter());
      }
      file.add_section(kManifestSection, encode_manifest(request_.spec, manifest(mover)));
      return file.finish();
    }
  }

 private:
  void analyze(const std::vector<bool>& moves) {
    frames_ = analyze_frames(module_, moves);
    for (const auto& pass : passes_) {
      pass->prepare();
      for (const Function& function : module_.functions) {
        if (!moves[module_.number_of(function)]) pass->check_left(function);
      }
    }
    placement_ = {policy_.has(LAYOUT_SCATTERS), policy_.flags != 0, {}};
    if (!policy_.has(LAYOUT_EXECUTE_ONLY)) return;
    pages_ = find_code_pages(module_, moves, request_.is_dynamic());
    if (placement_.scatters) placement_.readable = pages_.readable;
  }

  static void append_bytes(Bytes& bytes, const Bytes& more) {
    bytes.reserve(bytes.size() + more.size());
    bytes.insert(bytes.end(), more.begin(), more.end());
  }

  isa::ElfWriter new_file() const {
    const Listing& listing = module_.listing;
    return {
        listing.elf, listing.architecture.largest_page_size,
        kNewSegments + request_.spare_segments + (request_.is_dynamic() ? kLinkageSegments : 0)};
  }

  void add_segments(isa::ElfWriter& file, const Plan& plan, Mover& mover,
                    RuntimeImage::Part code) const {
    const uint64_t tables_address =
        align_up(code.address + code.bytes.size(), module_.listing.architecture.largest_page_size);
    Bytes tables = mover.finish_address_map();
    const size_t map_size = tables.size();
    RuntimeImage::Part data = runtime_.data();
    const uint64_t record = runtime_.address_of("this_module");
    store(&data.bytes[record - data.address],
          module_record{.image = static_cast<int64_t>(module_.listing.image_base() - record),
                        .map = static_cast<int64_t>(tables_address - record),
                        .map_size = tables.size() / sizeof(map_entry)});

    NewUnwindRecords own{module_.unwind.records, tables_address + tables.size(), {}};
    for (const auto& pass : passes_) pass->replace_unwind_records(own, file);
    append_bytes(tables, own.bytes);

    // Unwinders must get past the runtime's signal handler.
    const uint64_t index_address = tables_address + tables.size();
    std::vector<UnwindRecord> records = runtime_.unwind_records();
    const uint64_t eh_frame = module_.unwind.address ? module_.unwind.address : records[0].address;
    records.insert(records.end(), own.records.begin(), own.records.end());
    const Bytes index = unwind_index(index_address, eh_frame, std::move(records));
    append_bytes(tables, index);

    std::optional<LayoutTables> layout;
    if (policy_.flags != 0) {
      layout.emplace(policy_, module_, runtime_, tables_address, tables);
      layout->add_pages(pages_);
      if (policy_.checks_entries) add_entry_tables(plan, frames_, *layout);
      layout->finish(mover, code);
    }

    // The file takes the bytes over without moving them.
    const ByteView address_map = ByteView(tables).first(map_size);
    file.add_segment(".rewritelab.data", data.address, PF_R | PF_W, std::move(data.bytes));
    file.add_segment(".rewritelab.text", code.address, PF_R | PF_X, std::move(code.bytes));
    file.add_segment(".rewritelab.tables", tables_address, PF_R, std::move(tables));
    file.describe(PT_GNU_EH_FRAME, index_address, index.size());
    if (layout) layout->describe(file);
    describe_moved_code(module_, manifest(mover), address_map, own, file);
  }

  std::vector<ManifestEntry> manifest(const Mover& mover) const {
    std::vector<ManifestEntry> entries;
    for (const Function& function : module_.functions) {
      std::string_view reason = concessions_.stay_reasons[module_.number_of(function)];
      for (const auto& pass : passes_) {
        if (reason.empty()) reason = pass->gap(function);
      }
      const Listing& listing = module_.listing;
      entries.push_back({{listing.address(function.begin), listing.end(function.end - 1)},
                         mover.moved_range(function),
                         reason});
    }
    return entries;
  }

  const Request& request_;
  Policy policy_;
  Module module_;
  FreeTemporaries free_;
  RuntimeImage runtime_;
  Frames frames_;
  Passes passes_;
  CodePages pages_;
  Placement placement_;
  Concessions concessions_;
};

}  // namespace

std::vector<isa::ElfWriter::Piece> rewrite(const isa::Elf& elf, const Request& request) {
  admit(elf);
  return Engine(elf, request).run();
}

}  // namespace rewritelab::rewriters
