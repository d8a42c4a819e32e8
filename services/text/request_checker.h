#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_CHECKER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_CHECKER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/engine.h"
#include "core/options.h"
#include "core/text_model.h"
#include "services/text/request_limits.h"

namespace lockstep {

enum class Method : uint8_t { kGenerate, kChat, kClassify };

// Refuses, by name, an option that is set and that `method` has no use for.
absl::Status CheckOptionsApply(const GenerateOptions& options, Method method);

// The error names the message, the tool or the variables at fault.
absl::Status CheckConversationIsUtf8(const std::vector<Message>& messages,
                                     const std::vector<Tool>& tools,
                                     const std::string& kwargs_json);

// All that can be said against a request without tokenizing, rendering or
// parsing it, and so at once, on its caller's thread. Errors blame their field.
// Immutable and thread-safe.
class RequestChecker {
 public:
  static constexpr size_t kMaxStopTokens = 1024;

  RequestChecker(const EngineInfo& info, const RequestLimits& limits)
      : vocab_size_(info.vocab_size),
        context_length_(info.context_length),
        accepts_images_(info.image_format.has_value()),
        limits_(limits) {}

  absl::Status CheckOptions(const GenerateOptions& options,
                            Method method) const;
  absl::Status CheckPromptCount(size_t prompts) const;
  absl::Status CheckPrompt(const Prompt& prompt) const;
  absl::Status CheckChat(const std::vector<Message>& messages,
                         const GenerateOptions& options) const;
  absl::Status CheckTokenize(const TokenizeInput& input,
                             const TokenizeOptions& options) const;
  absl::Status CheckDetokenize(std::span<const TokenId> ids) const;

  // The parts of those that apply again to what a template or a tokenizer
  // gives. `field` is blamed.

  // Refuses text that is far too long for the context.
  absl::Status CheckPromptBytes(const char* field, size_t bytes) const;
  absl::Status CheckPromptTokens(const char* field, size_t tokens) const;
  // For the text of Tokenize and Detokenize, which need not fit in the context.
  absl::Status CheckTextBytes(const char* field, size_t bytes) const;
  absl::Status CheckInVocabulary(const char* field,
                                 std::span<const TokenId> tokens) const;
  static absl::Status CheckBiasedTokens(size_t tokens);

  const RequestLimits& limits() const { return limits_; }

 private:
  absl::Status CheckTokenLists(const GenerateOptions& options) const;
  absl::Status CheckStopStrings(const std::vector<std::string>& strings) const;
  absl::Status CheckMessage(const Message& message, size_t index) const;
  absl::Status CheckConversation(const std::vector<Message>& messages,
                                 const std::vector<Tool>& tools,
                                 const std::string& kwargs_json) const;
  absl::Status CheckDepth(const std::string& json,
                          const std::string& path) const;
  size_t MaxPromptBytes() const;
  size_t MaxTextBytes() const;

  int vocab_size_;
  int context_length_;
  bool accepts_images_;
  RequestLimits limits_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_CHECKER_H_
