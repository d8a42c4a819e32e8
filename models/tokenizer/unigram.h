#ifndef LOCKSTEP_MODELS_TOKENIZER_UNIGRAM_H_
#define LOCKSTEP_MODELS_TOKENIZER_UNIGRAM_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/prefix_tree.h"
#include "models/tokenizer/vocabulary.h"

namespace lockstep::tokenization {

// The other "model" of tokenizer.json. Each token has a score, and a word is
// cut into the tokens whose scores have the largest sum.
class Unigram {
 private:
  // The best way to cut the word up to some byte.
  struct Path {
    double score = 0;
    TokenId last_id = 0;
    uint32_t last_size = 0;  // 0 until a way is found.
  };

 public:
  // Memory that one caller reuses from word to word.
  class Scratch {
    friend class Unigram;
    std::vector<Path> paths_;
    std::vector<uint32_t> ends_;
  };

  static absl::StatusOr<Unigram> FromField(const Field& field);

  // Appends the tokens of `word` to `ids`.
  absl::Status Encode(std::string_view word, Scratch& scratch,
                      std::vector<TokenId>& ids) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  absl::Status ReadTokens(const Field& field);
  void FindPaths(std::string_view word, std::vector<Path>& paths) const;
  absl::Status AppendUnknown(std::string_view text,
                             std::vector<TokenId>& ids) const;

  Vocabulary vocabulary_;
  PrefixTree tree_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  TokenId unknown_ = PrefixTree::kNone;
  bool byte_fallback_ = false;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_UNIGRAM_H_
