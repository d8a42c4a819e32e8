#ifndef LOCKSTEP_MODELS_TOKENIZER_PRE_TOKENIZER_H_
#define LOCKSTEP_MODELS_TOKENIZER_PRE_TOKENIZER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/piece.h"

namespace lockstep::tokenization {

// Cuts text into the words that the model encodes one by one: the
// "pre_tokenizer" of tokenizer.json.
class PreTokenizer {
 public:
  using Step = std::function<absl::Status(Piece, PieceSink)>;

  static absl::StatusOr<PreTokenizer> FromField(const Field& field);

  absl::Status Split(Piece piece, PieceSink on_word) const {
    return SplitFrom(0, piece, on_word);
  }

 private:
  absl::Status SplitFrom(size_t step, Piece piece, PieceSink on_word) const;

  std::vector<Step> steps_;
};

// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend { kAlways, kFirst, kNever };

  static absl::StatusOr<Metaspace> FromField(const Field& field);

  std::string marker;  // Stands for a space.
  Prepend prepend = Prepend::kAlways;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_PRE_TOKENIZER_H_
