#include "worker/valid_request.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "core/status_macros.h"
#include "worker/step_plan.h"

namespace lockstep {
namespace {

constexpr float kBan = -std::numeric_limits<float>::infinity();

absl::Status CheckId(const char* what, TokenId id, int vocab_size) {
  if (id >= 0 && id < vocab_size) return absl::OkStatus();
  return Invalid("%s holds the id %d, but the model's ids are 0 to %d", what,
                 id, vocab_size - 1);
}

absl::Status CheckIds(const char* what, const std::vector<TokenId>& ids,
                      int vocab_size) {
  for (const TokenId id : ids) RETURN_IF_ERROR(CheckId(what, id, vocab_size));
  return absl::OkStatus();
}

absl::Status CheckAmount(const char* name, double value) {
  if (std::isfinite(value) && value >= 0) return absl::OkStatus();
  return Invalid("%s must be a finite number of at least 0, not %g", name,
                 value);
}

absl::Status CheckFinite(const char* name, double value) {
  if (std::isfinite(value)) return absl::OkStatus();
  return Invalid("%s must be a finite number, not %g", name, value);
}

absl::Status CheckSampling(const SamplingParams& sampling) {
  RETURN_IF_ERROR(CheckAmount("temperature", sampling.temperature));
  RETURN_IF_ERROR(CheckAmount("top_k", sampling.top_k));
  RETURN_IF_ERROR(CheckAmount("top_p", sampling.top_p));
  if (std::isnan(sampling.min_p) || sampling.min_p < 0 || sampling.min_p > 1) {
    return Invalid("min_p must be from 0 to 1, not %g", sampling.min_p);
  }
  if (!std::isfinite(sampling.repeat_penalty) || sampling.repeat_penalty <= 0) {
    return Invalid("repeat_penalty must be a finite number above 0, not %g",
                   sampling.repeat_penalty);
  }
  RETURN_IF_ERROR(CheckFinite("presence_penalty", sampling.presence_penalty));
  return CheckFinite("frequency_penalty", sampling.frequency_penalty);
}

absl::Status CheckTopCount(const char* name, std::optional<int> count) {
  if (!count || (*count >= 0 && *count <= kMaxTopLogprobs)) {
    return absl::OkStatus();
  }
  return Invalid("%s must be from 0 to %d, not %d", name, kMaxTopLogprobs,
                 *count);
}

absl::Status CheckReports(const EngineRequest& request) {
  RETURN_IF_ERROR(CheckTopCount("logprobs", request.logprobs));
  RETURN_IF_ERROR(CheckTopCount("prompt_logprobs", request.prompt_logprobs));
  if (!request.generated.empty() &&
      (request.prompt_logprobs || request.attention != AttentionParts::kNone)) {
    return Invalid(
        "prompt_logprobs and attention come with the first token, so a request "
        "that resumes an answer cannot have them");
  }
  return absl::OkStatus();
}

absl::Status CheckThinking(const ThinkingBudget& budget, int vocab_size) {
  RETURN_IF_ERROR(CheckAmount("thinking_budget", budget.tokens));
  if (budget.tokens == 0) return absl::OkStatus();
  return CheckIds("the thinking budget", {budget.open, budget.close},
                  vocab_size);
}

// `what` names the options that made `biases`.
absl::Status CheckBiasCounts(const char* what,
                             const std::vector<TokenBias>& biases,
                             int vocab_size) {
  if (std::ssize(biases) > kMaxBiases) {
    return Invalid("%s name %d tokens, and the limit is %d", what,
                   biases.size(), kMaxBiases);
  }
  if (std::ranges::count(biases, kBan, &TokenBias::bias) == vocab_size) {
    return Invalid("%s ban all %d tokens, which leaves none to draw", what,
                   vocab_size);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TokenBias>> SortedBiases(
    std::vector<TokenBias> biases, int vocab_size) {
  for (const auto& [token, bias] : biases) {
    RETURN_IF_ERROR(CheckId("logit_bias", token, vocab_size));
    if (!std::isfinite(bias) && bias != kBan) {
      return Invalid(
          "logit_bias is %g for the id %d; it must be finite, or -inf to ban",
          bias, token);
    }
  }
  // A router sends them sorted, and a batch may repeat a long list.
  if (!std::ranges::is_sorted(biases, {}, &TokenBias::token)) {
    std::ranges::sort(biases, {}, &TokenBias::token);
  }
  const auto twice = std::ranges::adjacent_find(biases, {}, &TokenBias::token);
  if (twice != biases.end()) {
    return Invalid("logit_bias holds the id %d twice", twice->token);
  }
  RETURN_IF_ERROR(CheckBiasCounts("logit_bias and the suppressed tokens",
                                  biases, vocab_size));
  return biases;
}

absl::StatusOr<std::vector<TokenBias>> EarlyBiases(const ValidRequest& request,
                                                   int vocab_size) {
  std::vector<TokenBias> bans;
  for (const TokenId token : request.stop_tokens) {
    // One outside the vocabulary is never drawn anyway.
    if (token >= 0 && token < vocab_size) bans.push_back({token, kBan});
  }
  std::vector<TokenBias> biases;
  std::ranges::set_union(bans, request.biases, std::back_inserter(biases), {},
                         &TokenBias::token, &TokenBias::token);
  RETURN_IF_ERROR(CheckBiasCounts(
      "logit_bias, the suppressed tokens and the stop tokens under min_tokens",
      biases, vocab_size));
  return biases;
}

// The most tokens that the request may generate.
absl::StatusOr<int> RoomToAnswer(const EngineRequest& request,
                                 int context_length) {
  RETURN_IF_ERROR(CheckAmount("max_tokens", request.max_tokens));
  const int64_t prompt_length = std::ssize(request.prompt);
  if (prompt_length == 0) return Invalid("the prompt has no tokens");
  if (prompt_length >= context_length) {
    return Invalid(
        "the prompt has %d tokens, which leaves no room for an answer in the "
        "context of %d",
        prompt_length, context_length);
  }
  int room = context_length - static_cast<int>(prompt_length);
  if (request.max_tokens > 0) room = std::min(room, request.max_tokens);
  if (std::ssize(request.generated) >= room) {
    return Invalid("%d tokens are generated already, and the limit is %d",
                   request.generated.size(), room);
  }
  return room;
}

}  // namespace

absl::StatusOr<ValidRequest> ValidRequest::From(
    EngineRequest request, int vocab_size, int context_length,
    const std::optional<ImageFormat>& image_format) {
  RETURN_IF_ERROR(CheckSampling(request.sampling));
  RETURN_IF_ERROR(CheckAmount("min_tokens", request.min_tokens));
  RETURN_IF_ERROR(CheckThinking(request.thinking, vocab_size));
  RETURN_IF_ERROR(CheckReports(request));
  ASSIGN_OR_RETURN(const int room, RoomToAnswer(request, context_length));
  RETURN_IF_ERROR(CheckIds("the prompt", request.prompt, vocab_size));
  RETURN_IF_ERROR(CheckIds("the output so far", request.generated, vocab_size));
  ASSIGN_OR_RETURN(std::vector<PlacedImage> images,
                   PlaceImages(request.images, request.prompt, image_format));

  const auto prompt_length = static_cast<int>(request.prompt.size());
  ValidRequest valid = {
      .tokens = std::move(request.prompt),
      .prompt_length = prompt_length,
      .max_length = prompt_length + room,
      .sampling = request.sampling,
      .stop_tokens = std::move(request.stop_tokens),
      .use_prefix_cache = request.use_prefix_cache,
      .want_logits = request.want_logits,
      .want_step_times = request.want_step_times,
      .moved = request.moved,
      .min_length = prompt_length + std::min(request.min_tokens, room),
      .thinking = ThinkingMeter(request.thinking),
      .logprobs = request.logprobs,
      .prompt_logprobs = request.prompt_logprobs,
      .attention = request.attention,
      .images = std::move(images)};
  for (const TokenId token : request.generated) {
    valid.tokens.push_back(token);
    valid.thinking.Take(token);
  }
  std::ranges::sort(valid.stop_tokens);
  const auto repeats = std::ranges::unique(valid.stop_tokens);
  valid.stop_tokens.erase(repeats.begin(), repeats.end());
  ASSIGN_OR_RETURN(valid.biases,
                   SortedBiases(std::move(request.logit_bias), vocab_size));
  if (std::ssize(valid.tokens) < valid.min_length) {
    ASSIGN_OR_RETURN(valid.early_biases, EarlyBiases(valid, vocab_size));
  }
  return valid;
}

}  // namespace lockstep
