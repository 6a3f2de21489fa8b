// Numbers and strings.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/format/format.h"

static const char digits[] = "0123456789abcdef";

void put(struct line* line, const char* text) {
  size_t length = line->length;
  const size_t limit = line->limit;
  while (*text != 0 && length < limit) line->text[length++] = *text++;
  line->length = length;
  if (*text != 0) line->cut = true;
}

static inline void put_digits(struct line* line, uint64_t value, unsigned base) {
  char text[24];
  char* first = &text[sizeof text - 1];
  *first = 0;
  do *--first = digits[value % base];
  while ((value /= base) != 0);
  put(line, first);
}

__attribute__((noinline)) void put_unsigned(struct line* line, uint64_t value) {
  put_digits(line, value, 10);
}

void put_signed(struct line* line, int64_t value) {
  if (value < 0) put_character(line, '-');
  put_unsigned(line, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

__attribute__((noinline)) void put_hex(struct line* line, uint64_t value) {
  if (value != 0) put(line, "0x");
  put_digits(line, value, 16);
}

void put_address(struct line* line, uintptr_t address) {
  if (address == 0) return put(line, "NULL");
  put_hex(line, address);
}

void print_values(struct line* line, const char* format, const long* values) {
  for (; *format != 0; ++format) {
    if (*format != '%') {
      put_character(line, *format);
      continue;
    }
    const long value = *values++;
    switch (*++format) {
      case 'd': put_signed(line, value); break;
      case 'u': put_unsigned(line, value); break;
      case 'x': put_hex(line, value); break;
      case 'p': put_address(line, value); break;
      case 's': put(line, (const char*)value); break;
      case 'v': put_value(line, (int)value, *values++); break;
      case 'o':
        put(line, value < 010 ? "00" : "0");
        put_digits(line, value, 8);
        break;
    }
  }
}

// Most of a trace is made here. Stores of characters could alias `line`, hence the local pointer.
void put_quoted(struct line* line, const void* bytes, size_t size) {
  enum { LONGEST_ESCAPE = 4 };
  const unsigned char* text = bytes;
  put_character(line, '"');
  char* next = line->text + line->length;
  const char* end = line->text + line->limit - LONGEST_ESCAPE;
  size_t i = 0;
  for (; i < size && next < end; ++i) {
    const unsigned char byte = text[i];
    if (byte >= ' ' && byte <= '~') {
      if (byte == '"' || byte == '\\') *next++ = '\\';
      *next++ = (char)byte;
      continue;
    }
    *next++ = '\\';
    if (byte >= '\t' && byte <= '\r') {
      *next++ = "tnvfr"[byte - '\t'];
      continue;
    }
    const bool digit_follows = i + 1 < size && (text[i + 1] & ~7) == '0';
    if (digit_follows || byte >= 010) {
      if (digit_follows || byte >= 0100) *next++ = (char)('0' + (byte >> 6));
      *next++ = (char)('0' + (byte >> 3 & 7));
    }
    *next++ = (char)('0' + (byte & 7));
  }
  line->length = next - line->text;
  if (i < size) line->cut = true;
  put_character(line, '"');
}

void put_padded_string(struct line* line, const char* text, size_t most) {
  size_t length = 0;
  while (length < most && text[length] != 0) ++length;
  put_quoted(line, text, length);
}

void put_string(struct line* line, uintptr_t address, size_t most) {
  enum { PIECE = 128, LONGEST_PATH = 4095 };
  char text[LONGEST_PATH + PIECE];
  if (most > LONGEST_PATH) most = LONGEST_PATH;
  size_t length = 0;
  for (size_t copied = 0; length <= most; ++length) {
    if (length == copied) {
      // Pieces end where pages may, so that no page is touched that the string does not reach.
      const size_t piece = PIECE - ((address + copied) % PIECE);
      if (address == 0 || read_memory(text + copied, address + copied, piece) != piece) {
        return put_address(line, address);
      }
      copied += piece;
    }
    if (text[length] == 0) return put_quoted(line, text, length);
  }
  put_quoted(line, text, most);
  put(line, "...");
}

void put_bytes(struct line* line, uintptr_t address, size_t size, bool in_hex) {
  unsigned char bytes[MOST_SHOWN];
  const size_t shown = size < MOST_SHOWN ? size : MOST_SHOWN;
  if (!fetch(line, bytes, address, shown)) return;
  if (in_hex) {
    put_character(line, '"');
    for (size_t i = 0; i < shown; ++i) {
      put(line, (const char[]){'\\', 'x', digits[bytes[i] >> 4], digits[bytes[i] & 15], 0});
    }
    put_character(line, '"');
  } else {
    put_quoted(line, bytes, shown);
  }
  if (shown < size) put(line, "...");
}

bool fetch(struct line* line, void* to, uintptr_t address, size_t size) {
  if (address != 0 && read_memory(to, address, size) == size) return true;
  put_address(line, address);
  return false;
}
