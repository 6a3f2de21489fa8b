// The relocation engine for Python.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "isa/python_support.h"
#include "rewriters/aslr/aslr.h"
#include "rewriters/rewrite.h"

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

nb::object relocate(const nb::bytes& data,
                    const std::vector<std::pair<std::string, Options>>& named,
                    const std::string& spec, const nb::bytes& search_path) {
  Request request{.spec = spec, .search_path = {search_path.c_str(), search_path.size()}};
  for (const auto& [defense, options] : named) request.layers.push_back({defense, options});
  return rewritten(data, [&](const isa::Elf& elf) { return rewrite(elf, request); });
}

nb::object with_aslr(const nb::bytes& data, const std::string& spec, bool stacked) {
  return rewritten(data, [&](const isa::Elf& elf) { return add_aslr(elf, spec, stacked); });
}

}  // namespace

NB_MODULE(_engine, module) {
  translate_errors();
  module.def("relocate", relocate);
  module.def("with_aslr", with_aslr);
}

}  // namespace rewritelab::rewriters
