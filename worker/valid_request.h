#ifndef LOCKSTEP_WORKER_VALID_REQUEST_H_
#define LOCKSTEP_WORKER_VALID_REQUEST_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"
#include "worker/placed_image.h"
#include "worker/thinking_meter.h"

namespace lockstep {

// An EngineRequest that the model can run.
struct ValidRequest {
  // InvalidArgument, naming the field and the limit.
  static absl::StatusOr<ValidRequest> From(
      EngineRequest request, int vocab_size, int context_length,
      const std::optional<ImageFormat>& image_format = std::nullopt);

  std::vector<TokenId> tokens;  // The prompt, then what was generated.
  int prompt_length = 0;
  int max_length = 0;  // Above tokens.size(), and within the context.
  SamplingParams sampling;
  std::vector<TokenId> stop_tokens;  // Sorted.
  bool use_prefix_cache = true;
  bool want_logits = false;
  bool want_step_times = false;
  bool moved = false;

  int min_length = 0;  // No stop token is drawn at a position below this.
  // For the draws before `min_length`, and for the rest. No token twice.
  std::vector<TokenBias> early_biases;
  std::vector<TokenBias> biases;
  ThinkingMeter thinking;  // It has taken what was generated.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  AttentionParts attention = AttentionParts::kNone;
  std::vector<PlacedImage> images;  // In order.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_VALID_REQUEST_H_
