#ifndef LOCKSTEP_MODELS_TOKENIZER_UTF8_H_
#define LOCKSTEP_MODELS_TOKENIZER_UTF8_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep::tokenization {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// What bytes that may not be UTF-8 start with.
struct Utf8Prefix {
  enum Kind {
    kCharacter,
    kUnfinished,  // More bytes could complete it.
    kInvalid,     // `size` covers what could have begun a character, or 1 byte.
  };
  Kind kind;
  size_t size;
};
// `bytes` is not empty.
Utf8Prefix ScanUtf8(std::string_view bytes);

// The length of the longest prefix of `bytes` that is UTF-8.
size_t ValidUtf8Length(std::string_view bytes);
inline bool IsUtf8(std::string_view bytes) {
  return ValidUtf8Length(bytes) == bytes.size();
}

// All that follows takes valid UTF-8, and offsets between characters.

struct Char {
  char32_t code;
  size_t size;  // In bytes.
};

inline Char CharAt(std::string_view text, size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0x80) return {lead, 1};
  size_t size = 2;
  if (lead >= 0xE0) size = lead >= 0xF0 ? 4 : 3;
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    code = code << 6 | (text[offset + i] & 0x3F);
  }
  return {code, size};
}

Char CharBefore(std::string_view text, size_t offset);
void AppendChar(char32_t code, std::string& text);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_UTF8_H_
