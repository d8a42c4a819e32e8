#ifndef LOCKSTEP_MODELS_TOKENIZER_POST_PROCESSOR_H_
#define LOCKSTEP_MODELS_TOKENIZER_POST_PROCESSOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/token.h"
#include "models/tokenizer/field.h"

namespace lockstep::tokenization {

// The special tokens that go round one text: all that the "post_processor" of
// tokenizer.json does to ids.
struct PostProcessor {
  // Every id in `field` must be below `id_limit`.
  static absl::StatusOr<PostProcessor> FromField(const Field& field,
                                                 int id_limit);

  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_POST_PROCESSOR_H_
