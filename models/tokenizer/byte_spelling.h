#ifndef LOCKSTEP_MODELS_TOKENIZER_BYTE_SPELLING_H_
#define LOCKSTEP_MODELS_TOKENIZER_BYTE_SPELLING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::tokenization {

// A vocabulary is text, so it spells raw bytes in one of two ways.

// Byte-level: every byte is one visible character, such as "Ġ" for a space.
std::string ToByteLevel(std::string_view bytes);
// Nothing if `token` holds a character that stands for no byte.
std::optional<std::string> FromByteLevel(std::string_view token);

// Byte fallback: a byte is a whole token, such as "<0x0A>".
std::string ToByteToken(uint8_t byte);
std::optional<char> FromByteToken(std::string_view token);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_BYTE_SPELLING_H_
