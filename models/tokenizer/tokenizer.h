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

struct TextAssets;

namespace tokenization {
class DecoderStream;
}  // namespace tokenization

// Converts between text and token ids as a tokenizer.json or a SentencePiece
// tokenizer.model describes. Immutable and thread-safe.
class Tokenizer {
 public:
  // Decodes ids as they come. The pieces join up to what Decode() gives, and
  // each is valid UTF-8. Thread-compatible; the tokenizer must outlive it.
  class Stream {
   public:
    Stream(const Tokenizer& owner, bool skip_special_tokens);
    Stream(Stream&&) noexcept;
    Stream& operator=(Stream&&) noexcept;
    ~Stream();

    // Appends the text that `id` completes, at a cost that does not grow with
    // the stream.
    void Push(TokenId id, std::string& text);
    // As Push(), but a special token is never skipped.
    void Spell(TokenId id, std::string& text);
    // Ends the stream, and appends what was held back.
    void Finish(std::string& text);

   private:
    const Tokenizer* owner_;
    bool skip_special_tokens_;
    std::unique_ptr<tokenization::DecoderStream> decoder_;
  };

  // InvalidArgument or Unimplemented, naming the field at fault.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> FromJson(
      std::string_view tokenizer_json);
  // From the model's tokenizer.json or, if it has none, its tokenizer.model.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> FromAssets(
      const TextAssets& assets);
  ~Tokenizer();

  // `add_special_tokens` applies the post-processor, which may add a BOS.
  // InvalidArgument if `text` is not UTF-8.
  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                              bool add_special_tokens) const;

  // Always valid UTF-8. Ids outside the vocabulary give no text.
  std::string Decode(std::span<const TokenId> ids,
                     bool skip_special_tokens) const;

  // The bytes that `id` stands for within a text, which need not be whole
  // characters. A special token is spelled out, and an unknown id is empty.
  std::string TokenBytes(TokenId id) const;

  // Whether decoding may skip it.
  bool IsSpecial(TokenId id) const;

  // The id of a token as the vocabulary or the added tokens spell it.
  std::optional<TokenId> FindToken(std::string_view token) const;

  // One more than the largest id.
  int vocab_size() const;

 private:
  struct Stages;

  // Errors blame `file`.
  static absl::StatusOr<std::unique_ptr<Tokenizer>> Load(std::string_view json,
                                                         std::string_view file);

  explicit Tokenizer(std::unique_ptr<const Stages> stages);

  std::unique_ptr<const Stages> stages_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_MODELS_TOKENIZER_TOKENIZER_H_
