#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/engine.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/text/bulk_budget.h"
#include "services/text/model_text.h"
#include "services/text/output_pipeline.h"
#include "services/text/request_checker.h"

namespace lockstep {

// What an engine is to run, and what is to become of its tokens.
struct PreparedRequest {
  EngineRequest engine;
  OutputOptions output;
};

// Turns what has passed the RequestChecker into token ids, in time linear in
// the input. Errors blame their field. Immutable and thread-safe.
class RequestBuilder {
 public:
  RequestBuilder(const EngineInfo& info, ModelText text, RequestChecker checker)
      : vocab_size_(info.vocab_size),
        context_length_(info.context_length),
        image_format_(info.image_format),
        text_(std::move(text)),
        checker_(checker) {}

  // All that the prompts of a call share.
  absl::StatusOr<PreparedRequest> ApplyOptions(
      const GenerateOptions& options) const;

  // Each completes a `request` that ApplyOptions() made of the same `options`.
  absl::StatusOr<PreparedRequest> Complete(
      PreparedRequest request, const Prompt& prompt,
      const GenerateOptions& options) const;
  absl::StatusOr<PreparedRequest> Complete(
      PreparedRequest request, const std::vector<Message>& messages,
      const GenerateOptions& options) const;

  // The slow last stage of a `request` that Complete() made of `messages`.
  absl::Status AttachImages(const std::vector<Message>& messages,
                            const BulkBudget::Account& account,
                            absl::FunctionRef<bool()> cancelled,
                            EngineRequest& request) const;

  absl::StatusOr<Tokenization> Tokenize(
      const TokenizeInput& input, const TokenizeOptions& options,
      const BulkBudget::Account& account) const;
  absl::StatusOr<std::string> Detokenize(std::span<const TokenId> ids,
                                         bool skip_special_tokens) const;

 private:
  absl::StatusOr<std::vector<TokenBias>> MergeBiases(
      const GenerateOptions& options) const;
  // The prompt's text, with the tokens of any images spelled out.
  absl::StatusOr<std::string> SpellImages(
      std::string rendered, std::span<const Message> messages) const;
  absl::StatusOr<std::vector<TokenId>> Encode(const char* field,
                                              const std::string& text,
                                              bool add_special_tokens) const;
  // Settles all that depends on `request.engine.prompt`, which is `field`'s.
  absl::StatusOr<PreparedRequest> FitToPrompt(
      PreparedRequest request, const char* field,
      const GenerateOptions& options) const;
  ThinkingSplitter::Place PlaceAfter(std::span<const TokenId> prompt,
                                     bool is_chat) const;

  int vocab_size_;
  int context_length_;
  std::optional<ImageFormat> image_format_;
  ModelText text_;
  RequestChecker checker_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_
