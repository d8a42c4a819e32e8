#include "services/text/generation.h"

#include <utility>

namespace lockstep {
namespace {

double PerSecond(int tokens, std::chrono::duration<double> duration) {
  return duration.count() > 0 ? tokens / duration.count() : 0;
}

}  // namespace

Generation::Generation(EngineRequest request, const Tokenizer* tokenizer,
                       std::string fingerprint, Clock::time_point arrival)
    : request_(std::move(request)),
      fingerprint_(std::move(fingerprint)),
      arrival_(arrival) {
  if (tokenizer != nullptr) detokenizer_.emplace(*tokenizer, request_.prompt);
}

StreamChunk Generation::Accept(const EngineOutput& output) {
  if (!output.status.ok()) return {.outcome = Outcome{.status = output.status}};

  const Clock::time_point now = Clock::now();
  if (request_.generated.empty()) {
    first_token_ = now;
    cached_tokens_ = output.cached_tokens;
  }
  request_.generated.push_back(output.token);

  StreamChunk chunk;
  const bool is_stop = output.finish_reason == FinishReason::kStop;
  if (detokenizer_) {
    if (!is_stop) chunk.text = detokenizer_->Push(output.token);
    if (output.finish_reason) chunk.text += detokenizer_->Flush();
  }
  chunk.tokens.push_back({output.token, is_stop ? "" : chunk.text});
  if (output.finish_reason) chunk.outcome = Finish(*output.finish_reason, now);
  return chunk;
}

Outcome Generation::Finish(FinishReason reason, Clock::time_point now) const {
  const auto prompt = static_cast<int>(request_.prompt.size());
  const auto generated = static_cast<int>(request_.generated.size());
  const Clock::duration prefill = first_token_ - submitted_;
  const Clock::duration decode = now - first_token_;
  return {
      .finish_reason = reason,
      .seed = request_.sampling.seed,
      .fingerprint = fingerprint_,
      .metrics = {.prompt_tokens = prompt,
                  .cached_tokens = cached_tokens_,
                  .generated_tokens = generated,
                  .prefill_duration = prefill,
                  .decode_duration = decode,
                  .total_duration = now - arrival_,
                  .prefill_tokens_per_sec = PerSecond(prompt, prefill),
                  .decode_tokens_per_sec = PerSecond(generated - 1, decode)}};
}

}  // namespace lockstep
