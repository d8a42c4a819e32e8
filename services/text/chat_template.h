#ifndef LOCKSTEP_SERVICES_TEXT_CHAT_TEMPLATE_H_
#define LOCKSTEP_SERVICES_TEXT_CHAT_TEMPLATE_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "nlohmann/json_fwd.hpp"

namespace lockstep {

// The special tokens that tokenizer_config.json and special_tokens_map.json
// name, such as {"eos_token", "<|im_end|>"}.
absl::StatusOr<std::map<std::string, std::string>> ReadSpecialTokens(
    const TextAssets& assets);

// A model's chat template, rendered as transformers renders it. Immutable and
// thread-safe.
class ChatTemplate {
 public:
  // Takes chat_template.jinja, or else the `chat_template` key of
  // tokenizer_config.json. NotFound if the model has neither. Where the key
  // lists templates by name, "tool_use" serves requests that have `tools`, and
  // "default" the rest.
  static absl::StatusOr<std::unique_ptr<ChatTemplate>> Load(
      const TextAssets& assets);
  ~ChatTemplate();

  // `variables` is an object with `messages`, `add_generation_prompt`, and
  // perhaps `tools` or others. The special tokens are added to them.
  // InvalidArgument if the template rejects them or passes a bound.
  absl::StatusOr<std::string> Render(
      const nlohmann::ordered_json& variables) const;

 private:
  struct Parsed;

  explicit ChatTemplate(std::unique_ptr<const Parsed> parsed);

  std::unique_ptr<const Parsed> parsed_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_CHAT_TEMPLATE_H_
