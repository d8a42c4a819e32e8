#ifndef LOCKSTEP_MODELS_TOKENIZER_ADDED_TOKENS_H_
#define LOCKSTEP_MODELS_TOKENIZER_ADDED_TOKENS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/normalizer.h"
#include "models/tokenizer/piece.h"
#include "models/tokenizer/prefix_tree.h"
#include "models/tokenizer/vocabulary.h"

namespace lockstep::tokenization {

struct AddedToken {
  TokenId id = 0;
  std::string text;          // As it is matched: normalized, if `normalized`.
  bool special = false;      // Decoding may skip it.
  bool normalized = false;   // It is looked for after normalization.
  bool single_word = false;  // It does not match inside a word.
  bool strips_left = false;  // It takes the white space on that side with it.
  bool strips_right = false;
};

// Finds tokens in text: the leftmost first, and there the longest.
class TokenMatcher {
 public:
  void Add(const AddedToken& token);

  // Appends the tokens in `piece` to `ids`, and between them calls `on_text`.
  absl::Status Split(Piece piece, std::vector<TokenId>& ids,
                     PieceSink on_text) const;

 private:
  PrefixTree tree_;  // Its values index tokens_.
  std::vector<AddedToken> tokens_;
};

// The tokens that bypass the model: "added_tokens" in tokenizer.json.
class AddedTokens {
 public:
  static absl::StatusOr<AddedTokens> FromField(const Field& field,
                                               const Vocabulary& vocabulary,
                                               const Normalizer& normalizer);

  const TokenMatcher& before_normalization() const { return raw_; }
  const TokenMatcher& after_normalization() const { return normalized_; }

  std::optional<TokenId> Find(std::string_view content) const;
  // Null if `id` is not an added token.
  const AddedToken* Get(TokenId id) const;
  // One more than the largest id.
  int id_limit() const { return id_limit_; }

 private:
  absl::flat_hash_map<std::string, TokenId> ids_;
  absl::flat_hash_map<TokenId, AddedToken> tokens_;
  TokenMatcher raw_;
  TokenMatcher normalized_;
  int id_limit_ = 0;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_ADDED_TOKENS_H_
