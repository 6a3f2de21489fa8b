#include "emu/files/grants.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "emu/files/paths.h"

namespace rewritelab::emu {

std::string Grant::allow(const std::string& path, Permit wanted) {
  struct Step {
    Grant* grant;
    std::string path;
  };
  std::vector<Step> steps = {{this, ""}};
  std::string rest = path;
  for (int links = 0; links <= kMostLinks;) {
    std::string_view view = rest;
    const std::string name(take_name(view));
    rest = std::string(view);
    if (name.empty()) {
      Grant& last = *steps.back().grant;
      last.permit = std::max(last.permit, wanted);
      last.hides_sysroot = true;
      return steps.size() == 1 ? "/" : steps.back().path;
    }
    if (name == ".." && steps.size() > 1) steps.pop_back();
    if (name == "." || name == "..") continue;
    const std::string here = steps.back().path + "/" + name;
    struct stat status{};
    if (::lstat(here.c_str(), &status) != 0) break;
    Grant& child = steps.back().grant->children[name];
    if (!S_ISLNK(status.st_mode)) {
      child.hides_sysroot = true;
      steps.push_back({&child, here});
      continue;
    }
    std::array<char, PATH_MAX + 1> target{};
    if (::readlink(here.c_str(), target.data(), PATH_MAX) <= 0) break;
    if (target[0] == '/') steps.resize(1);
    rest.insert(0, target.data());
    ++links;
  }
  return "";
}

const Grant* Grant::find(const std::string& name) const {
  const auto found = children.find(name);
  return found == children.end() ? nullptr : &found->second;
}

}  // namespace rewritelab::emu
