#include "models/tokenizer/added_tokens.h"

#include <algorithm>

#include "core/logging.h"
#include "core/status_macros.h"
#include "models/tokenizer/unicode.h"

namespace lockstep::tokenization {
namespace {

// Matching may read this far ahead from every byte of a text.
constexpr size_t kMaxTokenBytes = 1024;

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
  if (token.text.size() > kMaxTokenBytes) {
    return field["content"].Wrong(
        absl::StrFormat("longer than the limit of %d bytes", kMaxTokenBytes));
  }
  return token;
}

}  // namespace

void TokenMatcher::Add(const AddedToken& token) {
  if (token.text.empty()) return;
  first_bytes_.set(static_cast<uint8_t>(token.text[0]));
  Node node = 0;
  for (const char byte : token.text) {
    const auto fresh = static_cast<Node>(children_.size() + 1);
    node = children_.try_emplace({node, byte}, fresh).first->second;
  }
  tokens_.try_emplace(node, token);
}

const AddedToken* TokenMatcher::LongestPrefix(std::string_view text) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  Node node = 0;
  for (const char byte : text) {
    const auto child = children_.find(std::pair(node, byte));
    if (child == children_.end()) break;
    node = child->second;
    const auto token = tokens_.find(node);
    if (token != tokens_.end()) longest = &token->second;
  }
  return longest;
}

absl::Status TokenMatcher::Split(Piece piece, std::vector<TokenId>& ids,
                                 PieceSink on_text) const {
  const std::string_view text = piece.text;
  size_t done = 0;       // What lies before has been passed on.
  size_t space_end = 0;  // Remembered, so that no run of spaces is read twice.
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    const AddedToken* token = LongestPrefix(text.substr(begin));
    end += token == nullptr ? 1 : token->text.size();
    if (token == nullptr) continue;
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
