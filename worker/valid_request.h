#ifndef LOCKSTEP_WORKER_VALID_REQUEST_H_
#define LOCKSTEP_WORKER_VALID_REQUEST_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/engine.h"

namespace lockstep {

// An EngineRequest that the model can run.
struct ValidRequest {
  // InvalidArgument, naming the field and the limit.
  static absl::StatusOr<ValidRequest> From(EngineRequest request,
                                           int vocab_size, int context_length);

  std::vector<TokenId> tokens;  // The prompt, then what was generated.
  int prompt_length = 0;
  int max_length = 0;  // Above tokens.size(), and within the context.
  SamplingParams sampling;
  std::vector<TokenId> stop_tokens;  // Sorted.
  bool use_prefix_cache = true;
  bool want_logits = false;
  bool want_step_times = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_VALID_REQUEST_H_
