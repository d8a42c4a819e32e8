#ifndef LOCKSTEP_CORE_METRICS_H_
#define LOCKSTEP_CORE_METRICS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// Where the time between two tokens went, on average.
struct DecodePhases {
  struct Phase {
    std::string name;  // "schedule", "compute" or "deliver".
    std::chrono::nanoseconds per_token{};
    bool gpu = false;
  };

  int tokens = 0;  // Those after the first.
  std::chrono::nanoseconds total_per_token{};
  std::chrono::nanoseconds gpu_per_token{};
  std::vector<Phase> phases;
};

// The counts and times of one request.
struct GenerateMetrics {
  int prompt_tokens = 0;
  int cached_tokens = 0;     // Those of the prompt that were not recomputed.
  int generated_tokens = 0;  // A stop token counts.
  // From handing the prompt to the engine until the first token.
  std::chrono::nanoseconds prefill_duration{};
  // From the first token until the last.
  std::chrono::nanoseconds decode_duration{};
  // From the call until the last token, tokenizing included.
  std::chrono::nanoseconds total_duration{};
  double prefill_tokens_per_sec = 0;
  // Leaves out the first token, which the prefill produced.
  double decode_tokens_per_sec = 0;

  // The replica's weights, buffers and held KV pages, over all its ranks: the
  // most while the request was open, and at its last step.
  int64_t peak_memory_bytes = 0;
  int64_t active_memory_bytes = 0;
  int reasoning_tokens = 0;  // Those between the thinking markers.
  bool thinking_budget_forced = false;
  std::optional<DecodePhases> decode_phases;  // With `trace_token_phases`.
};

// What a model has done since it was loaded. Each prompt of a batch is a
// request, and each request ends under exactly one of the five counts.
struct ModelMetrics {
  int64_t open_requests = 0;
  int64_t stop_requests = 0;
  int64_t length_requests = 0;
  int64_t tool_call_requests = 0;
  int64_t cancelled_requests = 0;
  int64_t failed_requests = 0;
  // Over the requests that have ended, however they did.
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  // The latest call that finished without an error. A batch counts as one, with
  // its tokens summed.
  std::optional<GenerateMetrics> last;
};

}  // namespace lockstep

#endif  // LOCKSTEP_CORE_METRICS_H_
