#include "models/tokenizer/utf8.h"

#include <utf8proc.h>

#include <array>
#include <cstdint>

namespace lockstep::tokenization {

// Follows table 3-7 of the Unicode Standard, "Well-Formed UTF-8 Byte
// Sequences".
Utf8Prefix ScanUtf8(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Utf8Prefix::kCharacter, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Prefix::kInvalid, 1};
  size_t size = 2;
  if (lead >= 0xE0) size = lead >= 0xF0 ? 4 : 3;
  uint8_t low = 0x80;
  uint8_t high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xF4) high = 0x8F;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Utf8Prefix::kUnfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {Utf8Prefix::kInvalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Utf8Prefix::kCharacter, size};
}

size_t ValidUtf8Length(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    const Utf8Prefix prefix = ScanUtf8(bytes.substr(length));
    if (prefix.kind != Utf8Prefix::kCharacter) break;
    length += prefix.size;
  }
  return length;
}

Char CharBefore(std::string_view text, size_t offset) {
  --offset;
  while ((text[offset] & 0xC0) == 0x80) --offset;
  return CharAt(text, offset);
}

void AppendChar(char32_t code, std::string& text) {
  if (code < 0x80) {
    text.push_back(static_cast<char>(code));
    return;
  }
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size =
      utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

}  // namespace lockstep::tokenization
