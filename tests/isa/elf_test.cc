#include "isa/elf.h"

#include <catch2/catch.hpp>
#include <fstream>
#include <iterator>
#include <random>

#include "isa/errors.h"

namespace rewritelab::isa {
namespace {

Bytes own_program() {
  std::ifstream file("/proc/self/exe", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST_CASE("The reader finds the loader and the libraries of a real program") {
  const Bytes bytes = own_program();
  const Elf elf(bytes);
  CHECK(elf.interpreter().find("ld-") != std::string_view::npos);
  CHECK_THAT(elf.dynamic_strings(DT_NEEDED), Catch::VectorContains(std::string_view("libc.so.6")));
  CHECK_FALSE(elf.bytes_at(elf.header().e_entry).empty());
}

TEST_CASE("Every truncation is turned down") {
  const Bytes bytes = own_program();
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  for (size_t trial = 0; trial < 400; ++trial) {
    const size_t size = trial < 200 ? trial : random() % bytes.size();
    CHECK_THROWS_AS(Elf(ByteView(bytes).first(size)).sections(), BadInput);
  }
}

}  // namespace
}  // namespace rewritelab::isa
