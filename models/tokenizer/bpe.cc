#include "models/tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "core/status_macros.h"
#include "models/tokenizer/piece.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

size_t Seam(std::string_view left, std::string_view right) {
  return static_cast<uint8_t>(left.back()) << 8 |
         static_cast<uint8_t>(right.front());
}

absl::Status CheckIsPlainBpe(const Field& model) {
  ASSIGN_OR_RETURN(const double dropout, model["dropout"].Number(0));
  if (dropout != 0) {
    return model["dropout"].Unsupported("dropping merges", "null and 0");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    ASSIGN_OR_RETURN(const std::string_view affix, model[key].String(""));
    if (!affix.empty()) {
      return model[key].Unsupported(Quoted(affix), "null and \"\"");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Bpe> Bpe::FromField(const Field& field) {
  RETURN_IF_ERROR(CheckIsPlainBpe(field));
  Bpe bpe;
  RETURN_IF_ERROR(bpe.ReadOptions(field));
  ASSIGN_OR_RETURN(bpe.vocabulary_, Vocabulary::FromField(field["vocab"]));
  RETURN_IF_ERROR(bpe.ReadMerges(field["merges"]));
  bpe.IndexCharacters();
  return bpe;
}

absl::Status Bpe::ReadOptions(const Field& field) {
  ASSIGN_OR_RETURN(byte_fallback_, field["byte_fallback"].Bool(false));
  ASSIGN_OR_RETURN(fuse_unknown_, field["fuse_unk"].Bool(false));
  ASSIGN_OR_RETURN(ignore_merges_, field["ignore_merges"].Bool(false));
  ASSIGN_OR_RETURN(const std::string_view unknown,
                   field["unk_token"].String(""));
  if (!unknown.empty()) unknown_token_ = unknown;
  return absl::OkStatus();
}

absl::Status Bpe::ReadMerges(const Field& field) {
  ASSIGN_OR_RETURN(const std::vector<Field::StringPair> pairs, field.Merges());
  merges_.reserve(pairs.size());
  std::string joined;
  uint32_t rank = 0;
  for (const auto& [left, right] : pairs) {
    joined.assign(left).append(right);
    const std::optional<TokenId> left_id = vocabulary_.Find(left);
    const std::optional<TokenId> right_id = vocabulary_.Find(right);
    const std::optional<TokenId> result = vocabulary_.Find(joined);
    if (!left_id || !right_id || !result || left.empty() || right.empty()) {
      return field.Wrong(absl::StrFormat(
          "the merge of %s and %s needs a token that model.vocab lacks",
          Quoted(left), Quoted(right)));
    }
    merges_[{*left_id, *right_id}] = {rank++, *result};
    seams_.set(Seam(left, right));
  }
  return absl::OkStatus();
}

void Bpe::IndexCharacters() {
  short_characters_.resize(0x800);
  for (char32_t code = 0; code < short_characters_.size(); ++code) {
    std::string character;
    AppendChar(code, character);
    short_characters_[code] = vocabulary_.Find(character);
  }
}

absl::Status Bpe::Encode(std::string_view word, Scratch& scratch,
                         std::vector<TokenId>& ids) const {
  RETURN_IF_ERROR(CheckGrowth(word));
  if (const auto whole =
          ignore_merges_ ? vocabulary_.Find(word) : std::nullopt) {
    ids.push_back(*whole);
    return absl::OkStatus();
  }
  scratch.characters_.clear();
  RETURN_IF_ERROR(SplitIntoCharacters(word, scratch.characters_));

  const std::span<const TokenId> characters = scratch.characters_;
  size_t begin = 0;
  for (size_t end = 1; end <= characters.size(); ++end) {
    if (end == characters.size() ||
        !seams_[Seam(vocabulary_.Spelling(characters[end - 1]),
                     vocabulary_.Spelling(characters[end]))]) {
      MergeRun(characters.subspan(begin, end - begin), scratch, ids);
      begin = end;
    }
  }
  return absl::OkStatus();
}

// As in `tokenizers`, an unknown token waits for the next known character, and
// with no unknown token the character is dropped.
absl::Status Bpe::SplitIntoCharacters(std::string_view word,
                                      std::vector<TokenId>& ids) const {
  constexpr TokenId kNone = -1;
  TokenId unknown = kNone;
  const auto flush_unknown = [&] {
    if (unknown != kNone) ids.push_back(std::exchange(unknown, kNone));
  };
  for (size_t offset = 0; offset < word.size();) {
    const Char c = CharAt(word, offset);
    const std::string_view character = word.substr(offset, c.size);
    offset += c.size;
    const std::optional<TokenId> id = c.code < short_characters_.size()
                                          ? short_characters_[c.code]
                                          : vocabulary_.Find(character);
    if (id) {
      flush_unknown();
      ids.push_back(*id);
    } else if (!(byte_fallback_ &&
                 vocabulary_.AppendByteTokens(character, ids)) &&
               unknown_token_) {
      if (!fuse_unknown_) flush_unknown();
      unknown = vocabulary_.Find(*unknown_token_).value_or(kNone);
      if (unknown == kNone) {
        return Invalid("the tokenizer has neither %s nor its unk_token %s",
                       Quoted(character), Quoted(*unknown_token_));
      }
    }
  }
  flush_unknown();
  return absl::OkStatus();
}

void Bpe::MergeRun(std::span<const TokenId> run, Scratch& scratch,
                   std::vector<TokenId>& ids) const {
  std::vector<Symbol>& symbols = scratch.symbols_;
  std::vector<uint64_t>& queue = scratch.queue_;
  const auto count = static_cast<int32_t>(run.size());
  symbols.resize(count);
  for (int32_t i = 0; i < count; ++i) {
    symbols[i] = {run[i], i - 1, i + 1 < count ? i + 1 : -1};
  }
  for (int32_t i = 0; i < count; ++i) QueueMerge(i, scratch);

  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const auto rank = static_cast<uint32_t>(queue.back() >> 32);
    const auto position = static_cast<int32_t>(queue.back());
    queue.pop_back();
    Symbol& left = symbols[position];
    if (left.merge.rank != rank) continue;  // The pair has changed since.

    Symbol& right = symbols[left.next];
    right.merge = {};
    left.id = left.merge.result;
    left.next = right.next;
    if (left.next >= 0) symbols[left.next].previous = position;
    if (left.previous >= 0) QueueMerge(left.previous, scratch);
    QueueMerge(position, scratch);
  }
  for (int32_t i = 0; i >= 0; i = symbols[i].next) ids.push_back(symbols[i].id);
}

void Bpe::QueueMerge(int32_t position, Scratch& scratch) const {
  Symbol& symbol = scratch.symbols_[position];
  symbol.merge = {};
  if (symbol.next < 0) return;
  const auto found =
      merges_.find(std::pair(symbol.id, scratch.symbols_[symbol.next].id));
  if (found == merges_.end()) return;
  symbol.merge = found->second;
  scratch.queue_.push_back(uint64_t{symbol.merge.rank} << 32 | position);
  std::ranges::push_heap(scratch.queue_, std::greater());
}

}  // namespace lockstep::tokenization
