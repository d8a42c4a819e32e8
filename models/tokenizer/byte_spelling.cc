#include "models/tokenizer/byte_spelling.h"

#include <array>
#include <charconv>

#include "absl/strings/str_format.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

// Visible Latin-1 stands for itself. Other bytes take U+0100 on, in order.
constexpr std::array<char32_t, 256> kCharOfByte = [] {
  std::array<char32_t, 256> chars{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < chars.size(); ++byte) {
    const bool visible =
        (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    chars[byte] = visible ? byte : spare++;
  }
  return chars;
}();

constexpr auto kByteOfChar = [] {
  std::array<std::optional<char>, 0x200> bytes{};
  for (size_t byte = 0; byte < kCharOfByte.size(); ++byte) {
    bytes[kCharOfByte[byte]] = std::optional(static_cast<char>(byte));
  }
  return bytes;
}();

}  // namespace

std::string ToByteLevel(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    AppendChar(kCharOfByte[static_cast<uint8_t>(byte)], token);
  }
  return token;
}

std::optional<std::string> FromByteLevel(std::string_view token) {
  std::string bytes;
  for (size_t offset = 0; offset < token.size();) {
    const Char c = CharAt(token, offset);
    offset += c.size;
    if (c.code >= kByteOfChar.size()) return std::nullopt;
    const std::optional<char> byte = kByteOfChar[c.code];
    if (!byte) return std::nullopt;
    bytes += *byte;
  }
  return bytes;
}

std::string ToByteToken(uint8_t byte) {
  return absl::StrFormat("<0x%02X>", byte);
}

std::optional<char> FromByteToken(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) {
    return std::nullopt;
  }
  uint8_t byte = 0;
  const char* end = &token[5];
  if (std::from_chars(&token[3], end, byte, 16).ptr != end) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace lockstep::tokenization
