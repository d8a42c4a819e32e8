#include "models/tokenizer/added_tokens.h"

#include <algorithm>

#include "core/logging.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep::tokenization {
namespace {

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordCharacter(CharBefore(text, begin).code)) ||
         (end < text.size() && IsWordCharacter(CharAt(text, end).code));
}

absl::StatusOr<AddedToken> ParseToken(const Field& field,
                                      const Normalizer& normalizer) {
  AddedToken token;
  ASSIGN_OR_RETURN(token.id, field["id"].Index());
  ASSIGN_OR_RETURN(token.text, field["content"].String());
  ASSIGN_OR_RETURN(token.special, field["special"].Bool(false));
  ASSIGN_OR_RETURN(token.normalized, field["normalized"].Bool(!token.special));
  ASSIGN_OR_RETURN(token.single_word, field["single_word"].Bool(false));
  ASSIGN_OR_RETURN(token.strips_left, field["lstrip"].Bool(false));
  ASSIGN_OR_RETURN(token.strips_right, field["rstrip"].Bool(false));
  if (token.normalized) {
    ASSIGN_OR_RETURN(NormalizedText normal, normalizer.Apply({token.text}));
    token.text = std::move(normal.text);
  }
  RETURN_IF_ERROR(CheckTokenLength(token.text, field["content"]));
  return token;
}

}  // namespace

void TokenMatcher::Add(const AddedToken& token) {
  // Of two that are spelled alike once normalized, the first is matched.
  if (token.text.empty() ||
      tree_.LongestPrefix(token.text).size == token.text.size()) {
    return;
  }
  tree_.Set(token.text, static_cast<int>(tokens_.size()));
  tokens_.push_back(token);
}

absl::Status TokenMatcher::Split(Piece piece, std::vector<TokenId>& ids,
                                 PieceSink on_text) const {
  const std::string_view text = piece.text;
  size_t done = 0;       // What lies before has been passed on.
  size_t space_end = 0;  // Remembered, so that no run of spaces is read twice.
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    const PrefixTree::Match match = tree_.LongestPrefix(text.substr(begin));
    end += std::max<size_t>(match.size, 1);
    if (match.size == 0) continue;
    const AddedToken* token = &tokens_[match.value];
    if (token->single_word && TouchesWord(text, begin, end)) continue;

    Piece before = piece.Slice(std::min(done, begin), begin);
    if (token->strips_left) before.text = WithoutTrailingSpace(before.text);
    if (!before.text.empty()) RETURN_IF_ERROR(on_text(before));
    ids.push_back(token->id);
    if (token->strips_right && end > space_end) {
      space_end = text.size() - WithoutLeadingSpace(text.substr(end)).size();
    }
    done = token->strips_right ? space_end : end;
  }
  if (done == text.size()) return absl::OkStatus();
  return on_text(piece.Slice(done, text.size()));
}

absl::StatusOr<AddedTokens> AddedTokens::FromField(
    const Field& field, const Vocabulary& vocabulary,
    const Normalizer& normalizer) {
  AddedTokens added;
  if (!field.present()) return added;
  ASSIGN_OR_RETURN(const std::vector<Field> entries, field.List());
  TokenId next_id = vocabulary.count();
  for (const Field& entry : entries) {
    ASSIGN_OR_RETURN(AddedToken token, ParseToken(entry, normalizer));
    ASSIGN_OR_RETURN(const std::string_view content, entry["content"].String());
    if (content.empty() || added.Find(content)) continue;

    // `tokenizers` numbers the tokens itself, and models are trained on that.
    const std::optional<TokenId> known = vocabulary.Find(content);
    const TokenId id = known ? *known : next_id++;
    if (id != token.id) {
      LogWarning("tokenizer.json: %s states the id %d, but gets %d",
                 entry.path(), token.id, id);
    }
    token.id = id;
    (token.normalized ? added.normalized_ : added.raw_).Add(token);
    added.ids_.emplace(std::string(content), id);
    added.tokens_.emplace(id, std::move(token));
    added.id_limit_ = std::max(added.id_limit_, id + 1);
  }
  return added;
}

std::optional<TokenId> AddedTokens::Find(std::string_view content) const {
  const auto found = ids_.find(std::string(content));
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

const AddedToken* AddedTokens::Get(TokenId id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second;
}

}  // namespace lockstep::tokenization
