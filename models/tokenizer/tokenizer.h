#ifndef LOCKSTEP_MODELS_TOKENIZER_TOKENIZER_H_
#define LOCKSTEP_MODELS_TOKENIZER_TOKENIZER_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/token.h"

namespace lockstep {

// Converts between text and token ids as a tokenizer.json describes. Immutable
// and thread-safe.
class Tokenizer {
 public:
  // InvalidArgument or Unimplemented, naming the field at fault.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> FromJson(
      std::string_view tokenizer_json);
  ~Tokenizer();

  // `add_special_tokens` applies the post-processor, which may add a BOS.
  // InvalidArgument if `text` is not UTF-8.
  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                              bool add_special_tokens) const;

  // Always valid UTF-8. Ids outside the vocabulary give no text.
  std::string Decode(std::span<const TokenId> ids,
                     bool skip_special_tokens) const;

  // The id of a token as the vocabulary or the added tokens spell it.
  std::optional<TokenId> FindToken(std::string_view token) const;

  // One more than the largest id.
  int vocab_size() const;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_TOKENIZER_TOKENIZER_H_
