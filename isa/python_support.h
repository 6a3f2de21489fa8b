// What the extension modules share: file text as Python strings, and C++ errors as Python's.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "isa/bytes.h"
#include "isa/errors.h"

namespace rewritelab {

inline ByteView view_of(const nanobind::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

// Names in a file need not be UTF-8, so they are decoded as Python decodes file names.
inline nanobind::object decoded(std::string_view text) {
  return nanobind::steal(
      PyUnicode_DecodeFSDefaultAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
}

inline void translate_errors() {
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    const auto raise = [](const char* type, const std::exception& error) {
      PyErr_SetObject(nanobind::module_::import_("rewritelab.isa.errors").attr(type).ptr(),
                      decoded(error.what()).ptr());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const BadInput& error) {
      raise("BadInput", error);
    } catch (const Refusal& error) {
      raise("Refusal", error);
    }
  });
}

}  // namespace rewritelab
