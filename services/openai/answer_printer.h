#ifndef LOCKSTEP_SERVICES_OPENAI_ANSWER_PRINTER_H_
#define LOCKSTEP_SERVICES_OPENAI_ANSWER_PRINTER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/text_model.h"
#include "services/openai/completion_request.h"
#include "services/openai/json.h"
#include "services/openai/logprobs.h"

namespace lockstep::openai {

// What one choice has produced.
struct ChoiceChunk {
  size_t index = 0;
  StreamChunk chunk;
};

// Roughly the length of `chunk` in JSON.
size_t PrintedBytes(const StreamChunk& chunk);
// Roughly the memory that `chunk` takes as a part of a whole answer. The sum
// does not depend on how the answer is cut into chunks.
size_t GatheredBytes(const StreamChunk& chunk);

// Writes one completion in OpenAI's JSON, whole or as events.
class AnswerPrinter {
 public:
  AnswerPrinter(const CompletionRequest& request, const ModelInfo& model);

  // What printing the first chunk of a choice takes besides PrintedBytes().
  size_t EchoBytes(size_t index) const;

  // Every choice, each with its outcome, in order.
  std::string Whole(std::vector<ChoiceChunk> choices);

  // The events for more of some choices. One that has an error gets no finish
  // reason.
  std::string Events(std::vector<ChoiceChunk> chunks);
  // What follows the events of all choices.
  std::string LastEvents() const;

 private:
  struct Choice {
    bool begun = false;
    bool counted_prompt = false;
    int tool_calls = 0;
    TextLogprobs logprobs;
  };

  struct Usage {
    int64_t prompt_tokens = 0;
    int64_t cached_tokens = 0;
    int64_t completion_tokens = 0;
    int64_t reasoning_tokens = 0;
  };

  bool is_chat() const { return form_.kind == CompletionKind::kChat; }

  void Count(size_t index, StreamChunk& chunk);
  // A choice, or in a stream a piece of one, with no finish reason yet.
  Json PrintChoice(size_t index, const StreamChunk& chunk);
  Json PrintMessage(Choice& choice, const StreamChunk& chunk) const;
  std::string EchoedText(size_t index, const StreamChunk& chunk) const;
  const char* PrintFinishReason(const Outcome& outcome) const;
  std::string PrintUsage() const;
  std::string ChoiceEvent(const Json& choice) const;

  const AnswerForm form_;
  // With `echo`: each prompt that was given as text.
  std::vector<std::optional<std::string>> prompts_;
  // How the answer and each event begin, up to the first choice.
  std::string opening_;
  std::vector<Choice> choices_;
  Usage usage_;
};

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_ANSWER_PRINTER_H_
