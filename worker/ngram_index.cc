#include "worker/ngram_index.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lockstep {
namespace {

// N-grams of 1, 2, 4 and so on up to this many tokens are indexed.
constexpr unsigned kLongestNgram = 4;

int MatchLength(std::span<const TokenId> text, int next) {
  const int most = std::min(next, NgramIndex::kLongestMatch);
  int length = 0;
  while (length < most &&
         text[next - 1 - length] == text[text.size() - 1 - length]) {
    ++length;
  }
  return length;
}

}  // namespace

void NgramIndex::Advance(std::span<const TokenId> text) {
  text = text.first(++size_);
  // A copy stays with its source, unless a longer match turns up.
  if (match_.length > 0 && text[match_.next] == text.back()) {
    match_ = {match_.next + 1, std::min(match_.length + 1, kLongestMatch)};
  } else {
    match_ = {};
  }
  uint64_t hash = 0;
  for (unsigned n = 1; n <= kLongestNgram && n <= text.size(); ++n) {
    hash = (hash + text[size_ - n] + 1) * 0x9E3779B97F4A7C15;
    if (!std::has_single_bit(n)) continue;
    const int next = std::exchange(latest_[hash >> 32], size_);
    if (next == size_) continue;  // Two of this token's own hashes collide.
    const int length = MatchLength(text, next);
    if (length > match_.length) match_ = {next, length};
  }
}

}  // namespace lockstep
