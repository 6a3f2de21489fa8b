#include "rewriters/manifest.h"

#include <algorithm>

namespace rewritelab::rewriters {

Bytes encode_manifest(std::string_view defense, const std::vector<ManifestEntry>& entries) {
  constexpr uint32_t kFormat = 1;
  Bytes bytes;
  append(bytes, kFormat);
  append<uint32_t>(bytes, entries.size());
  std::vector<std::string_view> texts{defense};
  for (const auto& [original, moved, reason] : entries) {
    size_t number = 0;
    if (!reason.empty()) {
      number = std::find(texts.begin() + 1, texts.end(), reason) - texts.begin();
      if (number == texts.size()) texts.push_back(reason);
    }
    append(bytes, original.begin);
    append(bytes, moved.begin);
    append<uint32_t>(bytes, original.end - original.begin);
    append<uint32_t>(bytes, moved.end - moved.begin);
    append<uint32_t>(bytes, number);
  }
  for (const std::string_view text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return bytes;
}

}  // namespace rewritelab::rewriters
