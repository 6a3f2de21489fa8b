// Decides which functions get a canary, from their surveys and from how others enter them.
#pragma once

#include "rewriters/analysis/frames.h"
#include "rewriters/canary/survey.h"

namespace rewritelab::rewriters::canary {

class Coverage {
 public:
  enum Role : uint8_t { kNone, kExit, kCrossing, kRestart };

  explicit Coverage(const Module& module);

  // Starts over, for frames that were analyzed anew.
  void reconsider(const Frames& frames);
  void stays_in_place(const Function& function);

  bool has_block(const Function& function) const;
  // Whether this is where a function gets its block.
  bool is_entry(Index index) const;
  bool signs(Index index) const { return surveys_[owner_at(index)].signs; }
  Role role(Index index) const;
  std::string_view gap(const Function& function) const;
  const std::vector<const UnwindRecord*>& records(const Function& function) const {
    return around_.records[module_.number_of(function)];
  }

 private:
  static constexpr size_t kNobody = SIZE_MAX;

  size_t owner_at(Index index) const;
  void object(size_t owner, std::string_view reason);
  void check_edge(Index from, Index to, bool enters);
  void check_edges(const Frames& frames);
  void check_callees(size_t owner);

  const Module& module_;
  const Listing& listing_;
  Surroundings around_;
  std::vector<Role> roles_;  // by slot

  // By function.
  std::vector<Survey> surveys_;
  std::vector<size_t> owners_;  // of which it is a part
  std::vector<bool> needs_;     // it has a frame, and a way out
  std::vector<std::string_view> obstacles_;
};

}  // namespace rewritelab::rewriters::canary
