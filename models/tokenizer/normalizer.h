#ifndef LOCKSTEP_MODELS_TOKENIZER_NORMALIZER_H_
#define LOCKSTEP_MODELS_TOKENIZER_NORMALIZER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/tokenizer/field.h"
#include "models/tokenizer/piece.h"

namespace lockstep::tokenization {

// A Piece that owns its text.
struct NormalizedText {
  std::string text;
  bool starts_input = false;

  Piece piece() const { return {text, starts_input}; }
};

// Rewrites text before it is split: the "normalizer" of tokenizer.json.
class Normalizer {
 public:
  using Step = std::function<absl::Status(NormalizedText&)>;

  static absl::StatusOr<Normalizer> FromField(const Field& field);

  absl::StatusOr<NormalizedText> Apply(Piece piece) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_NORMALIZER_H_
