#ifndef LOCKSTEP_MODELS_TOKENIZER_CHARACTER_MAP_H_
#define LOCKSTEP_MODELS_TOKENIZER_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lockstep::tokenization {

// The table of replacements that SentencePiece compiles a model's normalization
// rule into: the "Precompiled" normalizer of tokenizer.json.
class CharacterMap {
 public:
  static absl::StatusOr<CharacterMap> Parse(std::string_view bytes);

  absl::StatusOr<std::string> Apply(std::string_view text) const;

 private:
  // The replacement of the shortest key that `text` starts with.
  std::optional<std::string_view> Find(std::string_view text) const;
  void AppendCluster(std::string_view cluster, std::string& text) const;

  std::vector<uint32_t> units_;  // A trie, as a Darts double array.
  std::string replacements_;     // Each ends with a zero byte.
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_CHARACTER_MAP_H_
