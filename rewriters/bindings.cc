// The relocation engine for Python.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "isa/python_support.h"
#include "rewriters/admission.h"
#include "rewriters/aslr/aslr.h"
#include "rewriters/bastion/monitor/embedding.h"
#include "rewriters/call_policy/frame_comparison.h"
#include "rewriters/call_policy/graph.h"
#include "rewriters/call_policy/moved_sites.h"
#include "rewriters/rewrite.h"
#include "rewriters/syscall_hook/hook.h"

namespace nb = nanobind;

namespace rewritelab::rewriters {
namespace {

template <typename Rewriter>
nb::object rewritten(const nb::bytes& data, const Rewriter& rewriter) {
  std::vector<isa::ElfWriter::Piece> pieces;
  {
    const ByteView bytes = view_of(data);
    const nb::gil_scoped_release unlocked;
    pieces = rewriter(isa::Elf(bytes));
  }
  size_t size = 0;
  for (const auto& piece : pieces) size = std::max(size, piece.offset + piece.bytes.size());
  nb::object file = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!file.is_valid()) nb::raise_python_error();
  char* out = PyBytes_AsString(file.ptr());
  std::fill_n(out, size, 0);
  for (const auto& piece : pieces) std::ranges::copy(piece.bytes, out + piece.offset);
  return file;
}

using Layers = std::vector<std::pair<std::string, Options>>;

Request request_for(const Layers& named, const std::string& spec, const nb::bytes& search_path,
                    bool room_for_hook) {
  Request request{.spec = spec,
                  .search_path = {search_path.c_str(), search_path.size()},
                  .spare_segments = room_for_hook ? kHookSegments : 0};
  for (const auto& [defense, options] : named) request.layers.push_back({defense, options});
  return request;
}

nb::object relocate(const nb::bytes& data, const Layers& named, const std::string& spec,
                    const nb::bytes& search_path, bool room_for_hook) {
  const Request request = request_for(named, spec, search_path, room_for_hook);
  return rewritten(data, [&](const isa::Elf& elf) { return rewrite(elf, request); });
}

// The same file, and the explanations of what stands at the original addresses `begin` to `end`.
// Each has the bounds of its code, and then the other fields of an Explanation.
nb::tuple explain(const nb::bytes& data, const Layers& named, const std::string& spec,
                  const nb::bytes& search_path, bool room_for_hook, uint64_t begin, uint64_t end) {
  std::vector<Explanation> all;
  Request request = request_for(named, spec, search_path, room_for_hook);
  request.explanations = &all;
  const nb::object file =
      rewritten(data, [&](const isa::Elf& elf) { return rewrite(elf, request); });
  nb::list wanted;
  for (size_t n = 0; n + 1 < all.size(); ++n) {
    const auto& [address, role, original, text] = all[n];
    if (role == isa::Assembler::Role::kOutside || original < begin || original > end) continue;
    wanted.append(
        nb::make_tuple(address, all[n + 1].address, static_cast<int>(role), original, text));
  }
  return nb::make_tuple(file, wanted);
}

nb::object with_aslr(const nb::bytes& data, const std::string& spec, bool stacked) {
  return rewritten(data, [&](const isa::Elf& elf) { return add_aslr(elf, spec, stacked); });
}

// `moved` is empty for a program whose code stays.
nb::object with_hook(const nb::bytes& data, const nb::bytes& moved, const nb::bytes& plugin,
                     const std::string& spec, const nb::bytes& options, int unhooked,
                     const nb::bytes& attachment) {
  const isa::Elf plugin_file(view_of(plugin));
  const HookRequest request{plugin_file, spec, view_of(options), unhooked, view_of(attachment)};
  std::optional<isa::Elf> moved_file;
  if (moved.size() != 0) moved_file.emplace(view_of(moved));
  return rewritten(data, [&](const isa::Elf& elf) {
    return add_hook(elf, moved_file ? &*moved_file : nullptr, request);
  });
}

nb::object with_monitor(const nb::bytes& data, const nb::bytes& moved, const nb::bytes& monitor,
                        const nb::bytes& policy, const std::string& spec) {
  const isa::Elf image(view_of(monitor));
  const ByteView tables = view_of(policy);
  std::optional<isa::Elf> host;
  if (moved.size() != 0) host.emplace(view_of(moved));
  return rewritten(data, [&](const isa::Elf& elf) {
    return add_monitor(elf, host ? &*host : nullptr, image, tables, spec);
  });
}

nb::object with_site_list(const nb::bytes& data, const nb::bytes& moved) {
  const isa::Elf moved_file(view_of(moved));
  return rewritten(data, [&](const isa::Elf& elf) { return add_site_list(elf, moved_file); });
}

// For each call and system call: its address, whether it is a system call, and three rules.
nb::list frame_opinions(const nb::bytes& data) {
  const isa::Elf elf(view_of(data));
  const Module module(elf);
  const Listing& listing = module.listing;
  std::vector<Index> places;
  for (Index index = 0; index < listing.size(); ++index) {
    const Slot& slot = listing[index];
    if (slot.has(kReached) && (isa::is_call(slot.flow) || slot.flow == Flow::kSyscall)) {
      places.push_back(index);
    }
  }
  const auto fields = [](const FrameRule& rule) {
    return nb::make_tuple(int{rule.kind}, rule.distance, rule.return_address, rule.frame_pointer);
  };
  nb::list rows;
  for (size_t i = 0; const FrameOpinions& rules : compare_frame_rules(module, places)) {
    const Index place = places[i++];
    rows.append(nb::make_tuple(listing.address(place), listing[place].flow == Flow::kSyscall,
                               fields(rules.stated), fields(rules.followed), fields(rules.chosen)));
  }
  return rows;
}

template <typename T>
nb::bytes packed(const std::vector<T>& records) {
  return nb::bytes(static_cast<const void*>(records.data()), records.size() * sizeof(T));
}

nb::list as_list(const std::vector<std::string_view>& names) {
  nb::list list;
  for (const std::string_view name : names) list.append(decoded(name));
  return list;
}

nb::tuple call_graph(const nb::bytes& data) {
  Graph graph;
  {
    const ByteView bytes = view_of(data);
    const nb::gil_scoped_release unlocked;
    graph = build_graph(isa::Elf(bytes));
  }
  nb::list values, exports;
  for (const std::vector<Value>& choices : graph.values) {
    nb::list members;
    for (const Value& value : choices) {
      members.append(nb::make_tuple(value.number, int{value.kind}, value.narrow));
    }
    values.append(members);
  }
  for (const auto& [name, node, is_resolver] : graph.exports) {
    exports.append(nb::make_tuple(decoded(name), node, is_resolver));
  }
  return nb::make_tuple(packed(graph.nodes), packed(graph.edges), packed(graph.rows),
                        packed(graph.taken), values, as_list(graph.names),
                        as_list(graph.names_in_data), exports);
}

}  // namespace

NB_MODULE(_engine, module) {
  translate_errors();
  module.def("relocate", relocate, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg() = false);
  module.def("explain", explain);
  module.def("frame_opinions", frame_opinions);
  module.def("with_aslr", with_aslr);
  module.def("with_hook", with_hook);
  module.def("with_monitor", with_monitor);
  module.def("with_site_list", with_site_list);
  module.def("call_graph", call_graph);
  module.def("moved_sites",
             [](const nb::bytes& data) { return moved_sites(isa::Elf(view_of(data))); });
  module.def("returns_into_runtime",
             [](const nb::bytes& data) { return returns_into_runtime(isa::Elf(view_of(data))); });
  module.def("is_go", [](const nb::bytes& data) { return is_go(isa::Elf(view_of(data))); });
  module.def("admit_whole", [](const nb::bytes& data) { admit_whole(isa::Elf(view_of(data))); });
  module.def("check_plugin", [](const nb::bytes& data) { check_plugin(isa::Elf(view_of(data))); });
}

}  // namespace rewritelab::rewriters
