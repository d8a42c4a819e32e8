#include "worker/valid_request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/status_macros.h"

namespace lockstep {
namespace {

absl::Status CheckIds(const char* what, const std::vector<TokenId>& ids,
                      int vocab_size) {
  for (const TokenId id : ids) {
    if (id < 0 || id >= vocab_size) {
      return Invalid("%s holds the id %d, but the model's ids are 0 to %d",
                     what, id, vocab_size - 1);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAmount(const char* name, double value) {
  if (std::isfinite(value) && value >= 0) return absl::OkStatus();
  return Invalid("%s must be a finite number of at least 0, not %g", name,
                 value);
}

}  // namespace

absl::StatusOr<ValidRequest> ValidRequest::From(EngineRequest request,
                                                int vocab_size,
                                                int context_length) {
  RETURN_IF_ERROR(CheckAmount("temperature", request.sampling.temperature));
  RETURN_IF_ERROR(CheckAmount("top_k", request.sampling.top_k));
  RETURN_IF_ERROR(CheckAmount("top_p", request.sampling.top_p));
  RETURN_IF_ERROR(CheckAmount("max_tokens", request.max_tokens));
  const int64_t prompt_length = std::ssize(request.prompt);
  if (prompt_length == 0) return Invalid("the prompt has no tokens");
  if (prompt_length >= context_length) {
    return Invalid(
        "the prompt has %d tokens, which leaves no room for an answer in the "
        "context of %d",
        prompt_length, context_length);
  }
  int64_t room = context_length - prompt_length;
  if (request.max_tokens > 0)
    room = std::min<int64_t>(room, request.max_tokens);
  if (std::ssize(request.generated) >= room) {
    return Invalid("%d tokens are generated already, and the limit is %d",
                   request.generated.size(), room);
  }
  RETURN_IF_ERROR(CheckIds("the prompt", request.prompt, vocab_size));
  RETURN_IF_ERROR(CheckIds("the output so far", request.generated, vocab_size));

  ValidRequest valid = {.tokens = std::move(request.prompt),
                        .prompt_length = static_cast<int>(prompt_length),
                        .max_length = static_cast<int>(prompt_length + room),
                        .sampling = request.sampling,
                        .stop_tokens = std::move(request.stop_tokens),
                        .use_prefix_cache = request.use_prefix_cache,
                        .want_logits = request.want_logits,
                        .want_step_times = request.want_step_times};
  valid.tokens.insert(valid.tokens.end(), request.generated.begin(),
                      request.generated.end());
  std::ranges::sort(valid.stop_tokens);
  return valid;
}

}  // namespace lockstep
