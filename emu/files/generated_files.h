// Folders and files that are made up whenever they are looked at, as those of /proc are.
#pragma once

#include "emu/files/directory.h"

namespace rewritelab::emu {

class GeneratedFolder final : public Directory {
 public:
  // Makes one entry. It is given the folder and the entry's name, and may return null.
  using Maker = std::function<InodePointer(GeneratedFolder&, const std::string&)>;
  using Entries = std::map<std::string, Maker>;
  using Lister = std::function<Entries()>;

  GeneratedFolder(Volume& volume, const Status& status, Lister list)
      : Directory(volume, status), list_(std::move(list)) {}

  static Maker folder(Lister list);
  static Maker fixed_folder(Entries entries);
  static Maker text(std::function<std::string()> make);
  static Maker fixed_text(std::string text);
  static Maker link(std::string target, Location destination = {});
  // A file whose opening is the caller's business.
  static Maker special(std::function<FilePointer(const Location&, int flags)> open);

  InodePointer find(const std::string& name) override;
  std::vector<std::string> names() override;

 private:
  Status status_of(uint32_t mode, const std::string& name) const;

  Lister list_;
  std::shared_ptr<Directory> above_;  // nothing else keeps a generated parent alive
};

}  // namespace rewritelab::emu
