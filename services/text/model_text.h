#ifndef LOCKSTEP_SERVICES_TEXT_MODEL_TEXT_H_
#define LOCKSTEP_SERVICES_TEXT_MODEL_TEXT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/chat_template.h"
#include "services/text/conversation.h"
#include "services/text/generation_config.h"
#include "services/text/text_support.h"
#include "services/text/thinking_splitter.h"

namespace lockstep {

// What a model's files say about its text. Immutable and thread-safe.
class ModelText {
 public:
  // A malformed tokenizer or generation config is an error. A model with no
  // tokenizer or no usable chat template loads, and fails the requests that
  // need one.
  static absl::StatusOr<ModelText> Load(const EngineInfo& info,
                                        const TextAssets& assets);

  TextSupport Support() const;

  // FailedPrecondition if there is no tokenizer, and it is then null.
  absl::Status RequireTokenizer() const;
  const Tokenizer* tokenizer() const { return tokenizer_.get(); }

  absl::StatusOr<std::string> Render(const Conversation& conversation) const;

  // With the EOS ids of every source. All the ids here are the model's own.
  const GenerationConfig& defaults() const { return defaults_; }
  // What else ends an answer in a conversation.
  const std::vector<TokenId>& turn_ends() const { return turn_ends_; }
  const ThinkingMarkers& markers() const { return markers_; }
  // The opening tag of a call, then the closing one, if they are tokens.
  const std::vector<TokenId>& tool_tags() const { return tool_tags_; }

 private:
  explicit ModelText(int vocab_size) : vocab_size_(vocab_size) {}

  absl::Status LoadTokenizer(const TextAssets& assets);
  void LoadChatTemplate(const TextAssets& assets);
  std::optional<TokenId> FindEndOfTurn() const;
  bool ShowsTools() const;
  // Nothing unless both the tokenizer and the model have it.
  std::optional<TokenId> Find(std::string_view spelling) const;

  int vocab_size_;
  GenerationConfig defaults_;
  std::unique_ptr<Tokenizer> tokenizer_;
  absl::StatusOr<std::unique_ptr<ChatTemplate>> chat_template_;
  bool shows_tools_ = true;
  std::vector<TokenId> turn_ends_;
  ThinkingMarkers markers_;
  std::vector<TokenId> tool_tags_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_MODEL_TEXT_H_
