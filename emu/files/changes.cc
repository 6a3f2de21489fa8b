#include "emu/files/changes.h"

#include <algorithm>
#include <climits>

#include "emu/files/directory.h"
#include "emu/files/regular_file.h"

namespace rewritelab::emu {
namespace {

constexpr uint64_t kPiece = 4096;

Bytes piece_of(Contents& contents, uint64_t offset) {
  Bytes piece(kPiece);
  piece.resize(contents.read(offset, piece));
  return piece;
}

// Stands for a file that is too large to report: a sparse one can be terabytes long.
Bytes summary_of(RegularFile& file) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto mix = [&](uint64_t value) { hash = (hash ^ value) * 0x100000001b3; };
  const uint64_t size = file.size();
  for (uint64_t at = file.next_data(0); at < size; at = file.next_data(at + kPiece)) {
    const Bytes piece = piece_of(file, at);
    if (std::all_of(piece.begin(), piece.end(), [](uint8_t byte) { return byte == 0; })) continue;
    mix(at);
    std::for_each(piece.begin(), piece.end(), mix);
  }
  const std::string text =
      "(" + std::to_string(size) + " bytes, hash " + std::to_string(hash) + ")";
  return {text.begin(), text.end()};
}

class Comparison {
 public:
  explicit Comparison(Volume& volume) : volume_(volume), budget_(volume.options.overlay_limit) {}

  std::vector<FileChange> run() {
    // A list of work, not recursion: a guest can nest folders deeper than our stack.
    pending_.push_back({"", volume_.root, volume_.root});
    while (!pending_.empty()) {
      const Pair pair = std::move(pending_.back());
      pending_.pop_back();
      try {
        if (differs(pair)) record(pair);
        // The paths of endlessly nested folders would grow with the square of their number.
        if (pair.path.size() < PATH_MAX) descend(pair);
      } catch (const Errno&) {
        // The host does not let us read what lies there; that it changed is all that we know.
        changes_.push_back({pair.path, "other", 0, {}});
      }
    }
    std::sort(changes_.begin(), changes_.end(),
              [](const FileChange& one, const FileChange& other) { return one.path < other.path; });
    return std::move(changes_);
  }

 private:
  struct Pair {
    std::string path;
    InodePointer before;
    InodePointer after;
  };

  bool differs(const Pair& pair) {
    if (!pair.before || !pair.after) return pair.before != pair.after;
    if (pair.after->writes_through()) return false;
    if (pair.before->first_mode != pair.after->attributes.mode) return true;
    if (const auto* link = dynamic_cast<Symlink*>(pair.after.get())) {
      return link->target != static_cast<Symlink&>(*pair.before).target;
    }
    auto* file = dynamic_cast<RegularFile*>(pair.after.get());
    if (!file || (pair.before == pair.after && !file->edited())) return false;
    const auto& before = static_cast<RegularFile&>(*pair.before);
    RegularFile original(volume_, before.attributes, before.origin, false);
    original.adopt(before.origin.open(O_RDONLY), false);
    const auto held = file->hold(false);
    const uint64_t size = original.size();
    if (size != file->size()) return true;
    for (uint64_t at = 0; at < size; at += kPiece) {
      if (piece_of(original, at) != piece_of(*file, at)) return true;
    }
    return false;
  }

  void record(const Pair& pair) {
    if (!pair.after) return changes_.push_back({pair.path, "removed", 0, {}});
    FileChange change{pair.path, "other", pair.after->attributes.mode & 07777, {}};
    if (pair.after->type() == S_IFDIR) change.kind = "directory";
    if (const auto* link = dynamic_cast<Symlink*>(pair.after.get())) {
      change.kind = "symlink";
      change.content.assign(link->target.begin(), link->target.end());
    } else if (auto* file = dynamic_cast<RegularFile*>(pair.after.get())) {
      change.kind = "file";
      change.content = contents_of(*file);
    }
    changes_.push_back(std::move(change));
  }

  Bytes contents_of(RegularFile& file) {
    const auto held = file.hold(false);
    if (file.size() > budget_) return summary_of(file);
    Bytes bytes(file.size());
    budget_ -= bytes.size();
    bytes.resize(file.read(0, bytes));
    return bytes;
  }

  void descend(const Pair& pair) {
    auto* before = dynamic_cast<Directory*>(pair.before.get());
    auto* after = dynamic_cast<Directory*>(pair.after.get());
    std::set<std::string> names;
    const auto add = [&](const std::vector<std::string>& more) {
      names.insert(more.begin(), more.end());
    };
    if (before) add(before == after ? before->used_names() : before->original_names());
    if (after && after != before) add(after->names());
    for (const std::string& name : names) {
      InodePointer old = before ? before->find_original(name) : nullptr;
      InodePointer now = after ? after->find(name) : nullptr;
      if (now && now->writes_through()) {
        // The host has it, but it may hold what was made in memory, such as a FIFO.
        if (now->type() != S_IFDIR) continue;
        old = now;
      }
      if (old || now) pending_.push_back({pair.path + "/" + name, std::move(old), std::move(now)});
    }
  }

  Volume& volume_;
  uint64_t budget_;
  std::vector<Pair> pending_;
  std::vector<FileChange> changes_;
};

}  // namespace

std::vector<FileChange> find_changes(Volume& volume) { return Comparison(volume).run(); }

}  // namespace rewritelab::emu
