#ifndef LOCKSTEP_MODELS_TOKENIZER_BPE_H_
#define LOCKSTEP_MODELS_TOKENIZER_BPE_H_

#include <bitset>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/vocabulary.h"

namespace lockstep::tokenization {

// Byte-pair encoding: a "model" of tokenizer.json. A word starts as one token
// a character. The pair of neighbours whose merge is listed first, the leftmost
// of equals, then becomes one token, until no pair is listed.
class Bpe {
 private:
  struct Merge {
    static constexpr uint32_t kNoRank = std::numeric_limits<uint32_t>::max();
    uint32_t rank = kNoRank;
    TokenId result = 0;
  };

  // A token of the word, in a doubly linked list that has -1 at both ends.
  struct Symbol {
    TokenId id;
    int32_t previous;
    int32_t next;
    Merge merge;  // With the next one.
  };

 public:
  // Memory that one caller reuses from word to word.
  class Scratch {
    friend class Bpe;
    std::vector<TokenId> characters_;
    std::vector<Symbol> symbols_;
    std::vector<uint64_t> queue_;  // A heap of (rank, position), least first.
  };

  static absl::StatusOr<Bpe> FromField(const Field& field);

  // Appends the tokens of `word` to `ids`.
  absl::Status Encode(std::string_view word, Scratch& scratch,
                      std::vector<TokenId>& ids) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  absl::Status ReadOptions(const Field& field);
  absl::Status ReadMerges(const Field& field);
  void IndexCharacters();

  absl::Status SplitIntoCharacters(std::string_view word,
                                   std::vector<TokenId>& ids) const;
  void MergeRun(std::span<const TokenId> run, Scratch& scratch,
                std::vector<TokenId>& ids) const;
  void QueueMerge(int32_t position, Scratch& scratch) const;

  Vocabulary vocabulary_;
  absl::flat_hash_map<std::pair<TokenId, TokenId>, Merge> merges_;
  // The pairs of bytes that meet in the middle of some merge. A word can be cut
  // between any others, which keeps the queue short when a whole text is one
  // word, as in the SentencePiece style.
  std::bitset<1 << 16> seams_;
  // By code point, for the characters of one or two bytes.
  std::vector<std::optional<TokenId>> short_characters_;
  std::optional<std::string> unknown_token_;
  bool byte_fallback_ = false;
  bool fuse_unknown_ = false;
  bool ignore_merges_ = false;  // A word that is a token is taken whole.
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_BPE_H_
