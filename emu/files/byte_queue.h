// The bytes that wait in a pipe or a stream socket.
#pragma once

#include <algorithm>

#include "isa/bytes.h"

namespace rewritelab::emu {

class ByteQueue {
 public:
  size_t size() const { return bytes_.size() - start_; }
  bool empty() const { return size() == 0; }

  void push(ByteView more) {
    // Moving what is left only once it is the smaller part keeps the cost per byte constant.
    if (start_ >= size()) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + start_);
      start_ = 0;
    }
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }
  size_t peek(std::span<uint8_t> into) const {
    const size_t count = std::min(size(), into.size());
    std::copy_n(bytes_.begin() + start_, count, into.begin());
    return count;
  }
  void drop(size_t count) { start_ += count; }

 private:
  Bytes bytes_;
  size_t start_ = 0;
};

}  // namespace rewritelab::emu
