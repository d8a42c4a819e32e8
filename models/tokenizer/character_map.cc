#include "models/tokenizer/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "core/status_macros.h"
#include "models/tokenizer/piece.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

// A node of the double array. Its child for a byte lies at its own position
// XOR Offset() XOR the byte, and its value where the child for 0 would.
struct DartsUnit {
  static constexpr uint32_t kIsValue = 1U << 31;

  uint32_t Label() const { return bits & (kIsValue | 0xFF); }
  bool HasValue() const { return (bits & 0x100) != 0; }
  uint32_t Offset() const {
    return bits >> 10 << ((bits & 0x200) != 0 ? 8 : 0);
  }
  uint32_t Value() const { return bits & ~kIsValue; }

  uint32_t bits;
};

}  // namespace

// The trie's length in bytes, the trie, then the replacements.
absl::StatusOr<CharacterMap> CharacterMap::Parse(std::string_view bytes) {
  uint32_t length = 0;
  if (bytes.size() >= sizeof(length)) {
    std::memcpy(&length, bytes.data(), sizeof(length));
    bytes.remove_prefix(sizeof(length));
  }
  if (length == 0 || length % sizeof(uint32_t) != 0 || length > bytes.size() ||
      !IsUtf8(bytes.substr(length))) {
    return Invalid("not a character map of SentencePiece");
  }
  CharacterMap map;
  map.units_.resize(length / sizeof(uint32_t));
  std::memcpy(map.units_.data(), bytes.data(), length);
  map.replacements_ = bytes.substr(length);
  return map;
}

// A position that a damaged table puts out of range counts as no match.
std::optional<std::string_view> CharacterMap::Find(
    std::string_view text) const {
  uint32_t position = DartsUnit{units_[0]}.Offset();
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    position ^= byte;
    if (byte == 0 || position >= units_.size()) break;
    const DartsUnit unit{units_[position]};
    position ^= unit.Offset();
    if (unit.Label() != byte || position >= units_.size()) break;
    if (!unit.HasValue()) continue;
    const uint32_t begin = DartsUnit{units_[position]}.Value();
    if (begin >= replacements_.size() ||
        (replacements_[begin] & 0xC0) == 0x80) {
      break;
    }
    return replacements_.c_str() + begin;
  }
  return std::nullopt;
}

// SentencePiece takes the longest key at each place. `tokenizers`, whose ids
// count, replaces a short cluster whole and any other character by character.
void CharacterMap::AppendCluster(std::string_view cluster,
                                 std::string& text) const {
  constexpr size_t kMaxWholeBytes = 5;
  if (const auto whole =
          cluster.size() <= kMaxWholeBytes ? Find(cluster) : std::nullopt) {
    text += *whole;
    return;
  }
  while (!cluster.empty() && text.size() <= kMaxTextBytes) {
    const std::string_view character =
        cluster.substr(0, CharAt(cluster, 0).size);
    text += Find(character).value_or(character);
    cluster.remove_prefix(character.size());
  }
}

absl::StatusOr<std::string> CharacterMap::Apply(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  utf8proc_int32_t state = 0;
  for (size_t begin = 0, end = 0; end < text.size();) {
    const Char last = CharAt(text, end);
    end += last.size;
    if (end == text.size() ||
        utf8proc_grapheme_break_stateful(
            static_cast<utf8proc_int32_t>(last.code),
            static_cast<utf8proc_int32_t>(CharAt(text, end).code), &state)) {
      AppendCluster(text.substr(begin, end - begin), result);
      RETURN_IF_ERROR(CheckGrowth(result));
      begin = end;
    }
  }
  return result;
}

}  // namespace lockstep::tokenization
