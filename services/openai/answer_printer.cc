#include "services/openai/answer_printer.h"

#include <ctime>
#include <random>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "services/openai/http/exchange.h"

namespace lockstep::openai {
namespace {

std::string NewCompletionId(const char* prefix) {
  thread_local std::mt19937_64 generator = [] {
    std::random_device entropy;
    std::seed_seq seed = {entropy(), entropy(), entropy(), entropy()};
    return std::mt19937_64(seed);
  }();
  return absl::StrFormat("%s-%016x%016x", prefix, generator(), generator());
}

const char* ObjectName(const AnswerForm& form) {
  if (form.kind == CompletionKind::kText) return "text_completion";
  return form.stream ? "chat.completion.chunk" : "chat.completion";
}

size_t TokenBytes(const std::vector<Token>& tokens) {
  constexpr size_t kCandidateBytes = 64;
  size_t bytes = 0;
  for (const Token& token : tokens) {
    bytes += token.text.size();
    if (token.logprobs) {
      bytes += kCandidateBytes * (1 + token.logprobs->top.size());
    }
  }
  return bytes;
}

size_t ContentBytes(const StreamChunk& chunk) {
  size_t bytes = chunk.reasoning.size() + TokenBytes(chunk.tokens) +
                 TokenBytes(chunk.prompt_tokens);
  for (const ToolCall& call : chunk.tool_calls) {
    bytes += call.arguments_json.size();
  }
  return bytes;
}

size_t StoredBytes(const std::vector<Token>& tokens) {
  size_t bytes = tokens.size() * sizeof(Token);
  for (const Token& token : tokens) {
    if (token.logprobs) bytes += token.logprobs->top.size() * sizeof(Candidate);
  }
  return bytes;
}

}  // namespace

size_t PrintedBytes(const StreamChunk& chunk) {
  constexpr size_t kEnvelopeBytes = 256;
  return kEnvelopeBytes + ContentBytes(chunk);
}

// The text counts twice, since it is copied as it grows.
size_t GatheredBytes(const StreamChunk& chunk) {
  return StoredBytes(chunk.tokens) + StoredBytes(chunk.prompt_tokens) +
         (2 * ContentBytes(chunk));
}

AnswerPrinter::AnswerPrinter(const CompletionRequest& request,
                             const ModelInfo& model)
    : form_(request.form), choices_(request.num_choices()) {
  opening_ = absl::StrFormat(
      R"({"id":"%s","object":"%s","created":%d,"model":%s,)"
      R"("system_fingerprint":%s,"choices":[)",
      NewCompletionId(is_chat() ? "chatcmpl" : "cmpl"), ObjectName(form_),
      std::time(nullptr), Dump(model.name), Dump(model.fingerprint));
  if (!form_.echo) return;
  for (const Prompt& prompt : request.prompts) {
    const auto* text = std::get_if<std::string>(&prompt);
    prompts_.push_back(text == nullptr ? std::nullopt : std::optional(*text));
  }
}

size_t AnswerPrinter::EchoBytes(size_t index) const {
  if (!form_.echo || choices_[index].begun) return 0;
  const auto& prompt = prompts_[index / form_.choices_per_prompt];
  return prompt ? prompt->size() : 0;
}

// A choice at a time, since a tree of JSON is many times the size of its text.
std::string AnswerPrinter::Whole(std::vector<ChoiceChunk> choices) {
  std::string answer = opening_;
  for (ChoiceChunk& next : choices) {
    StreamChunk chunk = std::move(next.chunk);
    Count(next.index, chunk);
    Json choice = PrintChoice(next.index, chunk);
    choice["finish_reason"] = PrintFinishReason(*chunk.outcome);
    absl::StrAppend(&answer, next.index == 0 ? "" : ",", Dump(choice));
  }
  absl::StrAppend(&answer, R"(],"usage":)", PrintUsage(), "}");
  return answer;
}

std::string AnswerPrinter::Events(std::vector<ChoiceChunk> chunks) {
  std::string events;
  for (auto& [index, chunk] : chunks) {
    Count(index, chunk);
    const bool shows = !chunk.text.empty() || !chunk.reasoning.empty() ||
                       !chunk.tool_calls.empty() ||
                       (form_.logprobs && !chunk.tokens.empty());
    if (shows || !choices_[index].begun) {
      events += ChoiceEvent(PrintChoice(index, chunk));
    }
    if (chunk.outcome && chunk.outcome->status.ok()) {
      Json finish = PrintChoice(index, {});
      finish["finish_reason"] = PrintFinishReason(*chunk.outcome);
      events += ChoiceEvent(finish);
    }
  }
  return events;
}

std::string AnswerPrinter::LastEvents() const {
  const std::string usage =
      form_.usage_at_end ? http::Event(absl::StrCat(opening_, R"(],"usage":)",
                                                    PrintUsage(), "}"))
                         : "";
  return usage + http::Event("[DONE]");
}

// Also drops the token that `prompt_only` does not want.
void AnswerPrinter::Count(size_t index, StreamChunk& chunk) {
  if (form_.prompt_only) {
    chunk.tokens.clear();
    chunk.text.clear();
  }
  usage_.completion_tokens += std::ssize(chunk.tokens);
  // A prompt counts once, however many choices it has.
  const bool counts_prompt = index % form_.choices_per_prompt == 0;
  const int length = chunk.outcome ? chunk.outcome->metrics.prompt_tokens
                                   : chunk.prompt_length;
  if (counts_prompt && length > 0 &&
      !std::exchange(choices_[index].counted_prompt, true)) {
    usage_.prompt_tokens += length;
  }
  if (!chunk.outcome) return;
  const GenerateMetrics& metrics = chunk.outcome->metrics;
  if (counts_prompt) usage_.cached_tokens += metrics.cached_tokens;
  if (!form_.prompt_only) usage_.reasoning_tokens += metrics.reasoning_tokens;
}

Json AnswerPrinter::PrintChoice(size_t index, const StreamChunk& chunk) {
  Choice& choice = choices_[index];
  const bool echoes = form_.echo && !choice.begun;
  const bool has_logprobs =
      form_.logprobs && (echoes || !form_.stream || !chunk.tokens.empty());
  Json printed = ObjectFor(4);
  printed["index"] = index;
  if (is_chat()) {
    printed[form_.stream ? "delta" : "message"] = PrintMessage(choice, chunk);
    printed["logprobs"] = has_logprobs ? ChatLogprobs(chunk.tokens) : Json();
  } else {
    const std::string echoed = echoes ? EchoedText(index, chunk) : "";
    printed["text"] = echoed + chunk.text;
    if (has_logprobs) {
      if (echoes) choice.logprobs.AddPrompt(chunk.prompt_tokens, echoed);
      choice.logprobs.AddAnswer(chunk.tokens);
    }
    printed["logprobs"] = has_logprobs ? choice.logprobs.Take() : Json();
  }
  printed["finish_reason"] = nullptr;
  choice.begun = true;
  return printed;
}

Json AnswerPrinter::PrintMessage(Choice& choice,
                                 const StreamChunk& chunk) const {
  Json message = ObjectFor(4);
  if (!choice.begun) {
    message["role"] = "assistant";
    message["content"] = chunk.tool_calls.empty() ? Json("") : Json();
  }
  if (!chunk.text.empty()) message["content"] = chunk.text;
  if (!chunk.reasoning.empty()) message["reasoning_content"] = chunk.reasoning;
  for (const ToolCall& call : chunk.tool_calls) {
    Json printed;
    if (form_.stream) printed["index"] = choice.tool_calls++;
    printed["id"] = call.id;
    printed["type"] = "function";
    printed["function"]["name"] = call.name;
    printed["function"]["arguments"] = call.arguments_json;
    message["tool_calls"].push_back(std::move(printed));
  }
  return message;
}

std::string AnswerPrinter::EchoedText(size_t index,
                                      const StreamChunk& chunk) const {
  const auto& prompt = prompts_[index / form_.choices_per_prompt];
  return prompt ? *prompt : JoinText(chunk.prompt_tokens);
}

const char* AnswerPrinter::PrintFinishReason(const Outcome& outcome) const {
  if (form_.prompt_only || outcome.finish_reason == FinishReason::kLength) {
    return "length";
  }
  return outcome.finish_reason == FinishReason::kToolCalls ? "tool_calls"
                                                           : "stop";
}

std::string AnswerPrinter::PrintUsage() const {
  return absl::StrFormat(
      R"({"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,)"
      R"("prompt_tokens_details":{"cached_tokens":%d},)"
      R"("completion_tokens_details":{"reasoning_tokens":%d}})",
      usage_.prompt_tokens, usage_.completion_tokens,
      usage_.prompt_tokens + usage_.completion_tokens, usage_.cached_tokens,
      usage_.reasoning_tokens);
}

std::string AnswerPrinter::ChoiceEvent(const Json& choice) const {
  std::string event = absl::StrCat(opening_, Dump(choice), "]");
  if (form_.usage_at_end) {
    absl::StrAppend(&event, R"(,"usage":)",
                    form_.usage_in_every_event ? PrintUsage() : "null");
  }
  return http::Event(event + "}");
}

}  // namespace lockstep::openai
