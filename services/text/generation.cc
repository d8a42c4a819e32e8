#include "services/text/generation.h"

#include <optional>
#include <utility>

#include "services/text/token_scores.h"

namespace lockstep {

Generation::Generation(EngineRequest request, OutputOptions options,
                       const EngineInfo& engine,
                       RequestMeter::Clock::time_point arrival)
    : request_(std::move(request)),
      tokenizer_(options.tokenizer),
      pipeline_(request_, std::move(options)),
      meter_(request_, arrival, /*on_gpu=*/engine.device != "cpu"),
      fingerprint_(engine.fingerprint) {}

bool Generation::expects_many_scores() const {
  constexpr size_t kFewCandidates = 4096;
  return request_.prompt_logprobs &&
         request_.prompt.size() * (*request_.prompt_logprobs + 1) >
             kFewCandidates;
}

void Generation::SpellPrompt(EngineOutput& output) {
  prompt_tokens_ = ToPromptTokens(
      request_.prompt, std::exchange(output.prompt_scores, {}), tokenizer_);
}

StreamChunk Generation::Accept(const EngineOutput& output) {
  StreamChunk chunk;
  chunk.prompt_length = static_cast<int>(request_.prompt.size());
  if (!output.status.ok()) {
    pipeline_.Abandon(chunk);
    chunk.outcome = Outcome{.status = output.status};
    return chunk;
  }
  meter_.Add(output);
  if (request_.prompt_logprobs) {
    chunk.prompt_tokens =
        prompt_tokens_.empty()
            ? ToPromptTokens(request_.prompt, output.prompt_scores, tokenizer_)
            : std::exchange(prompt_tokens_, {});
  }
  request_.Advance(output.token);

  Token token = {.id = output.token};
  if (output.scores) {
    token.logprobs = ToLogprobs(output.token, *output.scores, tokenizer_);
  }
  if (const std::optional<FinishReason> reason =
          pipeline_.Push(std::move(token), output.finish_reason, chunk)) {
    chunk.outcome = Outcome{.finish_reason = reason,
                            .seed = request_.sampling.seed,
                            .fingerprint = fingerprint_,
                            .metrics = meter_.Read(),
                            .stop_string = pipeline_.stop_string()};
    chunk.outcome->metrics.reasoning_tokens = pipeline_.reasoning_tokens();
  }
  return chunk;
}

}  // namespace lockstep
