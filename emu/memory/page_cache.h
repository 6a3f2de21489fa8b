// The frames behind a mapped file or a piece of shared anonymous memory. All mappings of one file
// use the same frames; private ones copy a frame when they write to it.
#pragma once

#include <unordered_map>

#include "emu/files/contents.h"
#include "emu/memory/frames.h"

namespace rewritelab::emu {

class PageCache final : public MappedPages {
 public:
  // The one cache of these contents.
  static std::shared_ptr<PageCache> of(Frames& frames, const std::shared_ptr<Contents>& contents);
  // Null contents make anonymous memory.
  PageCache(Frames& frames, std::shared_ptr<Contents> contents);
  ~PageCache() override;

  // The frame for a page of the file, or 0 past its end.
  Frame frame(uint64_t page);
  void mark_dirty(uint64_t page);
  void write_back();
  // Makes these pages read as zeros.
  void punch(uint64_t first_page, uint64_t count);

  Contents* contents() const { return contents_.get(); }
  const std::string& host_path() const { return host_path_; }
  // Each shared mapping that may write holds a copy.
  const std::shared_ptr<int>& writer_token() const { return writer_token_; }

  void overlay(uint64_t offset, std::span<uint8_t> bytes) override;
  void written(uint64_t offset, ByteView bytes) override;
  void truncated(uint64_t size) override;
  bool has_shared_writers() const override { return writer_token_.use_count() > 1; }

 private:
  struct Page {
    Frame frame;
    bool dirty;
  };

  Frames& frames_;
  std::shared_ptr<Contents> contents_;
  std::string host_path_;
  std::unordered_map<uint64_t, Page> pages_;
  std::shared_ptr<int> writer_token_ = std::make_shared<int>();
};

}  // namespace rewritelab::emu
