#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "core/options.h"
#include "core/text_model.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/chat_template.h"
#include "services/text/generation_config.h"
#include "services/text/text_support.h"

namespace lockstep {

// The memory that a prompt or a conversation holds.
size_t ByteSize(const Prompt& prompt);
size_t ByteSize(const std::vector<Message>& messages);

// Checks what a client asks for and turns it into what an engine runs.
// Immutable and thread-safe.
class RequestBuilder {
 public:
  static constexpr size_t kMaxStopTokens = 1024;

  // A malformed tokenizer or generation config is an error. A model with no
  // tokenizer or no usable chat template loads, and fails the requests that
  // need one.
  static absl::StatusOr<RequestBuilder> Load(const EngineInfo& info,
                                             const TextAssets& assets);

  // These take time linear in the input, and refuse text far too long for the
  // context without tokenizing it.
  absl::StatusOr<EngineRequest> Build(const Prompt& prompt,
                                      const GenerateOptions& options) const;
  absl::StatusOr<EngineRequest> Build(const std::vector<Message>& messages,
                                      const GenerateOptions& options) const;

  TextSupport Support() const;

  // Null if the model has none.
  const Tokenizer* tokenizer() const { return tokenizer_.get(); }

 private:
  explicit RequestBuilder(EngineInfo info) : info_(std::move(info)) {}

  absl::Status LoadTokenizer(const TextAssets& assets);
  void LoadChatTemplate(const TextAssets& assets);
  std::optional<TokenId> FindEndOfTurn() const;

  // All of a request but its prompt.
  absl::StatusOr<EngineRequest> ApplyOptions(
      const GenerateOptions& options) const;
  absl::StatusOr<std::string> Render(const std::vector<Message>& messages,
                                     bool add_generation_prompt) const;
  absl::StatusOr<std::vector<TokenId>> Encode(const std::string& text,
                                              bool add_special_tokens) const;

  absl::Status CheckMessages(const std::vector<Message>& messages) const;
  absl::Status CheckTextSize(size_t bytes) const;
  absl::Status CheckPrompt(const std::vector<TokenId>& prompt) const;
  absl::Status CheckInVocabulary(const char* field,
                                 const std::vector<TokenId>& tokens) const;
  bool InVocabulary(TokenId token) const;

  EngineInfo info_;
  GenerationConfig defaults_;  // With the EOS ids of every source.
  std::unique_ptr<Tokenizer> tokenizer_;
  absl::StatusOr<std::unique_ptr<ChatTemplate>> chat_template_;
  std::optional<TokenId> end_of_turn_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_BUILDER_H_
