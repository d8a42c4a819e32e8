#include "models/tokenizer/unigram.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/status_macros.h"
#include "models/tokenizer/piece.h"
#include "models/tokenizer/utf8.h"

namespace lockstep::tokenization {
namespace {

// `tokenizers` reads a number by rounding its digits to a double and dividing
// by a power of ten. That can change the last bit, which settles ties.
double AsTokenizersReads(double score) {
  std::array<char, 32> buffer{};
  const auto [end, error] =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), score,
                    std::chars_format::fixed);
  if (error != std::errc()) return score;
  std::string digits(buffer.data(), end);
  const size_t point = digits.find('.');
  if (point == std::string::npos) return score;
  digits.erase(point, 1);
  int64_t significand = 0;
  if (!absl::SimpleAtoi(digits, &significand)) return score;
  double divisor = 1;
  for (size_t i = point; i < digits.size(); ++i) divisor *= 10;
  return static_cast<double>(significand) / divisor;
}

}  // namespace

absl::StatusOr<Unigram> Unigram::FromField(const Field& field) {
  Unigram model;
  RETURN_IF_ERROR(model.ReadTokens(field["vocab"]));
  ASSIGN_OR_RETURN(model.byte_fallback_, field["byte_fallback"].Bool(false));
  if (const Field unknown = field["unk_id"]; unknown.present()) {
    ASSIGN_OR_RETURN(model.unknown_, unknown.Index());
    if (model.unknown_ >= model.vocabulary_.id_limit()) {
      return unknown.Wrong("no token has this id");
    }
  }
  return model;
}

absl::Status Unigram::ReadTokens(const Field& field) {
  ASSIGN_OR_RETURN(const auto scored, field.ScoredTokens());
  std::vector<std::pair<std::string_view, TokenId>> entries;
  for (const auto& [token, score] : scored) {
    RETURN_IF_ERROR(CheckTokenLength(token, field));
    const auto id = static_cast<TokenId>(entries.size());
    entries.emplace_back(token, id);
    tree_.Set(token, id);
    scores_.push_back(AsTokenizersReads(score));
  }
  ASSIGN_OR_RETURN(vocabulary_, Vocabulary::FromEntries(entries, field));
  constexpr double kUnknownPenalty = 10;
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  return absl::OkStatus();
}

void Unigram::FindPaths(std::string_view word, std::vector<Path>& paths) const {
  paths.assign(word.size() + 1, {});
  for (size_t begin = 0; begin < word.size();) {
    // Of equal paths the first stays, whose last token is the longest.
    const auto extend = [&](TokenId id, size_t size, double score) {
      Path& path = paths[begin + size];
      score += paths[begin].score;
      if (path.last_size == 0 || score > path.score) {
        path = {score, id, static_cast<uint32_t>(size)};
      }
    };
    const size_t character = CharAt(word, begin).size;
    bool known = false;
    tree_.ForEachPrefix(word.substr(begin), [&](PrefixTree::Match token) {
      known = known || token.size == character;
      extend(token.value, token.size, scores_[token.value]);
    });
    if (!known) extend(unknown_, character, unknown_score_);
    begin += character;
  }
}

absl::Status Unigram::Encode(std::string_view word, Scratch& scratch,
                             std::vector<TokenId>& ids) const {
  RETURN_IF_ERROR(CheckGrowth(word));
  const std::vector<Path>& paths = scratch.paths_;
  FindPaths(word, scratch.paths_);
  std::vector<uint32_t>& ends = scratch.ends_;
  ends.clear();
  for (size_t end = word.size(); end > 0; end -= paths[end].last_size) {
    ends.push_back(static_cast<uint32_t>(end));
  }

  for (size_t begin = 0; !ends.empty();) {
    const size_t end = ends.back();
    ends.pop_back();
    if (paths[end].last_id != unknown_) {
      ids.push_back(paths[end].last_id);
    } else if (!ends.empty() && paths[ends.back()].last_id == unknown_) {
      continue;  // Unknown neighbours count as one.
    } else {
      RETURN_IF_ERROR(AppendUnknown(word.substr(begin, end - begin), ids));
    }
    begin = end;
  }
  return absl::OkStatus();
}

absl::Status Unigram::AppendUnknown(std::string_view text,
                                    std::vector<TokenId>& ids) const {
  if (unknown_ == PrefixTree::kNone) {
    return Invalid("the tokenizer has neither %s nor an unk_id", Quoted(text));
  }
  if (const std::optional<TokenId> id = vocabulary_.Find(text)) {
    ids.push_back(*id);
  } else if (!byte_fallback_ || !vocabulary_.AppendByteTokens(text, ids)) {
    ids.push_back(unknown_);
  }
  return absl::OkStatus();
}

}  // namespace lockstep::tokenization
