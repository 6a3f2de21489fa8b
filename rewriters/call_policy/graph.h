// One file's part of the call graph. modules.py reads it, and names the fields.
#pragma once

#include "rewriters/call_policy/frame_rules.h"
#include "rewriters/call_policy/values.h"

namespace rewritelab::rewriters {

struct Graph {
  enum Flag : uint32_t {
    kEntry = 1,            // the kernel or the loader starts it
    kInData = 2,           // the file's data points to it
    kJumpsIndirectly = 4,  // it may end by jumping through a pointer
    kHasHiddenCases = 8,   // its rows tell which calls it makes, but are no ground for a stop
    kIsStub = 16,
  };
  struct Node {
    uint64_t address;
    uint32_t size, flags;
  };

  enum Kind : uint32_t {
    kCalls,
    kJumps,     // to the other's start
    kBranches,  // into its middle
    kTakes,     // its address
    kMentions,  // an address in its middle
    kCallsIndirectly,
    kCallsKernel,
  };
  struct Edge {
    uint64_t after;  // a call's return address
    uint32_t from;
    int32_t to;  // a node, or the complement of a place in `names`
    uint32_t kind, row;
    FrameRule rule;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<std::array<uint32_t, 8>> rows;  // the first knows nothing
  std::vector<std::vector<Value>> values;     // each is one of those; the first is empty
  std::vector<std::string_view> names;
  std::vector<std::string_view> names_in_data;
  struct Export {
    std::string_view name;
    uint32_t node;
    bool is_resolver;
  };
  std::vector<Export> exports;
  std::vector<uint64_t> taken;  // every address of code that the file forms
};

// Throws Refusal for a file that cannot be analyzed.
Graph build_graph(const isa::Elf& elf);

}  // namespace rewritelab::rewriters
