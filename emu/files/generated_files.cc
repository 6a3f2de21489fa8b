#include "emu/files/generated_files.h"

#include <algorithm>

namespace rewritelab::emu {
namespace {

// The text is made afresh for each read from its start, and stands still for those that follow.
class OpenText final : public OpenFile {
 public:
  OpenText(const Location& location, int flags, std::function<std::string()> make)
      : OpenFile(location, flags), make_(std::move(make)) {}

  int64_t read_at(uint64_t offset, std::span<uint8_t> bytes) override {
    if (offset == 0 || text_.empty()) text_ = make_();
    if (offset >= text_.size()) return 0;
    return text_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
  }
  int64_t read(std::span<uint8_t> bytes) override {
    const int64_t count = read_at(position_, bytes);
    position_ += count;
    return count;
  }
  int64_t seek(int64_t offset, int whence) override {
    const int64_t target = seek_target(position_, 0, offset, whence);
    if (target >= 0) position_ = target;
    return target;
  }

 private:
  std::function<std::string()> make_;
  std::string text_;
  int64_t position_ = 0;
};

class GeneratedFile final : public Inode {
 public:
  GeneratedFile(const Status& status, std::function<FilePointer(const Location&, int)> open)
      : Inode(status), open_(std::move(open)) {}
  FilePointer open(const Location& location, int flags) override { return open_(location, flags); }

 private:
  std::function<FilePointer(const Location&, int)> open_;
};

}  // namespace

Status GeneratedFolder::status_of(uint32_t mode, const std::string& name) const {
  return volume_.fixed_status(mode, path_of(name));
}

GeneratedFolder::Maker GeneratedFolder::folder(Lister list) {
  return [list = std::move(list)](GeneratedFolder& parent, const std::string& name) {
    const Status status = parent.status_of(S_IFDIR | 0555, name);
    auto child = std::make_shared<GeneratedFolder>(parent.volume_, status, list);
    child->place_under(parent, name);
    child->above_ = parent.self();
    return child;
  };
}

GeneratedFolder::Maker GeneratedFolder::fixed_folder(Entries entries) {
  return folder([entries = std::move(entries)] { return entries; });
}

GeneratedFolder::Maker GeneratedFolder::text(std::function<std::string()> make) {
  return [make = std::move(make)](GeneratedFolder& parent, const std::string& name) {
    return std::make_shared<GeneratedFile>(
        parent.status_of(S_IFREG | 0444, name), [make](const Location& location, int flags) {
          return std::make_shared<OpenText>(location, flags, make);
        });
  };
}

GeneratedFolder::Maker GeneratedFolder::fixed_text(std::string text) {
  return GeneratedFolder::text([text = std::move(text)] { return text; });
}

GeneratedFolder::Maker GeneratedFolder::link(std::string target, Location destination) {
  return [target = std::move(target), destination = std::move(destination)](
             GeneratedFolder& parent, const std::string& name) {
    auto result = std::make_shared<Symlink>(parent.status_of(S_IFLNK | 0777, name), target);
    result->destination = destination;
    return result;
  };
}

GeneratedFolder::Maker GeneratedFolder::special(
    std::function<FilePointer(const Location&, int)> open) {
  return [open = std::move(open)](GeneratedFolder& parent, const std::string& name) {
    Status status = parent.status_of(S_IFREG | 0600, name);
    status.user = parent.volume_.options.user;
    return std::make_shared<GeneratedFile>(status, open);
  };
}

InodePointer GeneratedFolder::find(const std::string& name) {
  const Entries entries = list_();
  const auto found = entries.find(name);
  return found == entries.end() ? nullptr : found->second(*this, name);
}

std::vector<std::string> GeneratedFolder::names() {
  std::vector<std::string> result;
  for (const auto& [name, unused] : list_()) result.push_back(name);
  // Linux lists descriptors and processes by number.
  std::stable_sort(result.begin(), result.end(),
                   [](const auto& one, const auto& other) { return one.size() < other.size(); });
  return result;
}

}  // namespace rewritelab::emu
