#include "emu/debug/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "emu/kernel/host_signals.h"

namespace rewritelab::emu {
namespace {

constexpr char kInterrupt = 3;
constexpr char kEscape = '}';

bool await(int descriptor) {
  constexpr int kNapMilliseconds = 100;
  pollfd wanted{descriptor, POLLIN, 0};
  while (!host_asks_to_end()) {
    if (poll(&wanted, 1, kNapMilliseconds) > 0) return true;
  }
  return false;
}

std::string checksum(std::string_view body) {
  const auto sum = static_cast<uint8_t>(std::accumulate(body.begin(), body.end(), 0U));
  return to_hex({&sum, 1});
}

}  // namespace

std::optional<char> Connection::next_byte() {
  if (listener_ >= 0) {
    if (await(listener_)) socket_ = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    const int yes = 1;
    setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    shutdown(std::exchange(listener_, -1), SHUT_RDWR);  // our parent has it open too
  }
  if (taken_ == unread_.size()) {
    unread_.resize(kLargestPacket);
    const bool ready = socket_ >= 0 && await(socket_);
    unread_.resize(ready ? std::max<ssize_t>(read(socket_, unread_.data(), unread_.size()), 0) : 0);
    taken_ = 0;
    if (unread_.empty()) return std::nullopt;
  }
  return unread_[taken_++];
}

std::optional<std::string> Connection::receive() {
  std::string frame;  // from the $ on
  while (const std::optional<char> byte = next_byte()) {
    if (frame.empty() && *byte == '-') write(last_sent_);
    if (frame.empty() && *byte != '$') continue;
    frame += *byte;
    if (frame.size() > 2 * kLargestPacket) break;
    if (frame.size() < 4 || frame[frame.size() - 3] != '#') continue;
    std::string body = frame.substr(1, frame.size() - 4);
    const bool whole = !acknowledges || frame.ends_with(checksum(body));
    if (acknowledges) write(whole ? "+" : "-");
    if (whole) return body;
    frame.clear();
  }
  return std::nullopt;
}

void Connection::send(std::string_view packet) {
  std::string body;
  for (const char byte : packet) {
    const bool special = byte == '$' || byte == '#' || byte == '*' || byte == kEscape;
    if (special) body += kEscape;
    body += special ? static_cast<char>(byte ^ 0x20) : byte;
  }
  last_sent_ = "$" + body + "#" + checksum(body);
  write(last_sent_);
}

void Connection::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (done <= 0) return;
    bytes.remove_prefix(done);
  }
}

bool Connection::was_interrupted() {
  pollfd wanted{socket_, POLLIN, 0};
  while (taken_ < unread_.size() || poll(&wanted, 1, 0) > 0) {
    if (host_asks_to_end()) return false;  // the guest gets that signal first
    if (next_byte().value_or(kInterrupt) == kInterrupt) return true;
  }
  return false;
}

void Connection::close() {
  if (socket_ >= 0) ::close(std::exchange(socket_, -1));
}

std::string to_hex(ByteView bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes) text.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return text;
}

std::string to_hex(uint64_t number) {
  char text[16];
  return {text, std::to_chars(text, text + sizeof text, number, 16).ptr};
}

uint64_t take_number(std::string_view& text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc()) throw std::invalid_argument("not a number");
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return number;
}

Bytes take_bytes(std::string_view& text, size_t count) {
  if (count > text.size() / 2) throw std::invalid_argument("too few bytes");
  Bytes bytes(count);
  for (uint8_t& byte : bytes) {
    std::string_view pair = text.substr(0, 2);
    byte = take_number(pair);
    text.remove_prefix(2);
  }
  return bytes;
}

}  // namespace rewritelab::emu
