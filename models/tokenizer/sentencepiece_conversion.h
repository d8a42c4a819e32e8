#ifndef LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_CONVERSION_H_
#define LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_CONVERSION_H_

#include <string>

#include "absl/status/statusor.h"
#include "models/tokenizer/sentencepiece_model.h"
#include "models/tokenizer/sentencepiece_settings.h"

namespace lockstep::tokenization {

// The tokenizer.json that encodes and decodes as transformers' AutoTokenizer
// does with a tokenizer.model and these settings.
absl::StatusOr<std::string> ToTokenizerJson(SentencePieceModel model,
                                            SentencePieceSettings settings);

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_CONVERSION_H_
