#ifndef LOCKSTEP_MODELS_TOKENIZER_VOCABULARY_H_
#define LOCKSTEP_MODELS_TOKENIZER_VOCABULARY_H_

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/field.h"

namespace lockstep::tokenization {

// The model's tokens, by spelling and by id: "model.vocab" in tokenizer.json.
class Vocabulary {
 public:
  static absl::StatusOr<Vocabulary> FromField(const Field& field);
  // `field` is where the entries come from, for errors.
  static absl::StatusOr<Vocabulary> FromEntries(
      std::span<const std::pair<std::string_view, TokenId>> entries,
      const Field& field);

  Vocabulary() = default;
  Vocabulary(Vocabulary&&) = default;
  Vocabulary& operator=(Vocabulary&&) = default;

  std::optional<TokenId> Find(std::string_view token) const {
    const auto found = ids_.find(token);
    if (found == ids_.end()) return std::nullopt;
    return found->second;
  }

  // Empty if no token has the id.
  std::string_view Spelling(TokenId id) const {
    return id >= 0 && id < id_limit() ? spellings_[id] : std::string_view();
  }

  // Appends a token such as <0x0A> for each byte, or nothing if one is lacking.
  bool AppendByteTokens(std::string_view bytes,
                        std::vector<TokenId>& ids) const;

  int count() const { return static_cast<int>(ids_.size()); }
  // One more than the largest id. It exceeds count() if ids are left out.
  int id_limit() const { return static_cast<int>(spellings_.size()); }

 private:
  std::vector<char> storage_;  // What the views below point into.
  std::vector<std::string_view> spellings_;
  absl::flat_hash_map<std::string_view, TokenId> ids_;
  std::array<std::optional<TokenId>, 256> byte_tokens_;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_VOCABULARY_H_
