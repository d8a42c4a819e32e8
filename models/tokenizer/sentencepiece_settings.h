#ifndef LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_SETTINGS_H_
#define LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_SETTINGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"

namespace lockstep::tokenization {

// An added or special token, as transformers saves one.
struct SavedToken {
  std::string content;
  bool special = false;
  std::optional<bool> normalized;  // If unset, true unless it is special.
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
};

// What tokenizer_config.json, special_tokens_map.json and added_tokens.json say
// about a tokenizer.model, merged as transformers merges them.
struct SentencePieceSettings {
  // transformers' LlamaTokenizer and GemmaTokenizer take only the pieces from
  // the file. Its TokenizersBackend takes the file's rules too.
  enum class Style : uint8_t { kAsTrained, kLlama, kGemma };

  // Errors name the file and the key.
  static absl::StatusOr<SentencePieceSettings> Read(const TextAssets& assets);

  Style style = Style::kAsTrained;
  bool add_bos_token = false;
  bool add_eos_token = false;
  bool add_prefix_space = true;
  bool legacy = false;  // The text after an added token gets a prefix too.

  std::map<TokenId, SavedToken> added;
  // By keys such as "bos_token". One that is set to null has no content.
  std::map<std::string, SavedToken> named;
  // More special tokens. If unset, the model's control pieces are.
  std::optional<std::vector<SavedToken>> extra;
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_SENTENCEPIECE_SETTINGS_H_
