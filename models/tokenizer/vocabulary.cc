#include "models/tokenizer/vocabulary.h"

#include <algorithm>

#include "core/status_macros.h"
#include "models/tokenizer/byte_spelling.h"

namespace lockstep::tokenization {

absl::StatusOr<Vocabulary> Vocabulary::FromField(const Field& field) {
  ASSIGN_OR_RETURN(const auto entries, field.IdMap());
  return FromEntries(entries, field);
}

absl::StatusOr<Vocabulary> Vocabulary::FromEntries(
    std::span<const std::pair<std::string_view, TokenId>> entries,
    const Field& field) {
  if (entries.empty()) return field.Wrong("it has no tokens");
  size_t bytes = 0;
  TokenId largest = 0;
  for (const auto& [token, id] : entries) {
    bytes += token.size();
    largest = std::max(largest, id);
  }

  Vocabulary vocabulary;
  vocabulary.storage_.resize(bytes);
  vocabulary.spellings_.resize(largest + 1);
  vocabulary.ids_.reserve(entries.size());
  char* next = vocabulary.storage_.data();
  for (const auto& [token, id] : entries) {
    std::string_view& spelling = vocabulary.spellings_[id];
    if (!spelling.empty()) {
      return field.Wrong(absl::StrFormat("%s and %s both have the id %d",
                                         Quoted(spelling), Quoted(token), id));
    }
    spelling = {next, token.size()};
    next = std::ranges::copy(token, next).out;
    vocabulary.ids_.insert_or_assign(spelling, id);
  }
  for (size_t byte = 0; byte < vocabulary.byte_tokens_.size(); ++byte) {
    vocabulary.byte_tokens_[byte] = vocabulary.Find(ToByteToken(byte));
  }
  return vocabulary;
}

bool Vocabulary::AppendByteTokens(std::string_view bytes,
                                  std::vector<TokenId>& ids) const {
  const size_t size_before = ids.size();
  for (const char byte : bytes) {
    const std::optional<TokenId> id = byte_tokens_[static_cast<uint8_t>(byte)];
    if (!id) {
      ids.resize(size_before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

}  // namespace lockstep::tokenization
