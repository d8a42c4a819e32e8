#ifndef LOCKSTEP_MODELS_TOKENIZER_DECODER_H_
#define LOCKSTEP_MODELS_TOKENIZER_DECODER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "models/tokenizer/field.h"

namespace lockstep::tokenization {

// What ends with a fragment of text.
enum class Ends { kNothing, kToken, kStream };

struct Fragment {
  std::string text;  // Valid UTF-8.
  Ends ends;
};

// One step of the decoder, at work on one stream. `tokenizers` maps a list of
// tokens to another. Here a token may come and go in fragments, so that a step
// which joins tokens need not wait for the last of them.
class DecoderStep {
 public:
  virtual ~DecoderStep() = default;

  // Appends to `out` what `in` settles, and holds back the rest. The stream
  // ends with an empty fragment that is no token.
  virtual void Write(Fragment in, std::vector<Fragment>& out) = 0;

  // Turns one token into its bytes, leaving out what depends on its neighbours
  // or on the ends of the text.
  virtual void ToBytes(std::string& /*token*/) const {}
};

// Turns the spellings of one stream's tokens into text. Thread-compatible.
class DecoderStream {
 public:
  explicit DecoderStream(std::vector<std::unique_ptr<DecoderStep>> steps)
      : steps_(std::move(steps)) {}

  // Each appends valid UTF-8 to `text`.
  void Push(std::string_view token, std::string& text) {
    Run({std::string(token), Ends::kToken}, text);
  }
  void Finish(std::string& text) { Run({"", Ends::kStream}, text); }

 private:
  void Run(Fragment fragment, std::string& text);

  std::vector<std::unique_ptr<DecoderStep>> steps_;
  std::vector<Fragment> inputs_;  // Members only to keep their memory.
  std::vector<Fragment> outputs_;
};

// The "decoder" of tokenizer.json.
class Decoder {
 public:
  using StepFactory = std::function<std::unique_ptr<DecoderStep>()>;

  static absl::StatusOr<Decoder> FromField(const Field& field);

  DecoderStream NewStream() const;

  // The bytes that a token spells, which need not be UTF-8.
  std::string TokenBytes(std::string token) const;

 private:
  std::vector<StepFactory> factories_;
  std::vector<std::unique_ptr<const DecoderStep>> steps_;  // For TokenBytes().
};

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_DECODER_H_
