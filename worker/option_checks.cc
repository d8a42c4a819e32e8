#include "worker/option_checks.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_join.h"
#include "core/status_macros.h"

namespace lockstep {

absl::StatusOr<int> Choose(std::string_view flag, const std::string& value,
                           std::initializer_list<std::string> choices) {
  const auto* const found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    return Invalid("--%s is \"%s\"; it must be one of %s", flag, value,
                   absl::StrJoin(choices, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

absl::Status CheckRange(std::string_view flag, int value, int least, int most) {
  if (value < least) {
    return Invalid("--%s is %d; it must be at least %d", flag, value, least);
  }
  if (value > most) {
    return Invalid("--%s is %d; it must be at most %d", flag, value, most);
  }
  return absl::OkStatus();
}

absl::Status CheckEngineOptions(const EngineOptions& options) {
  constexpr int kMaxThreads = 1024;
  constexpr int kMaxBatch = 1 << 16;
  constexpr int kNoLimit = std::numeric_limits<int>::max();
  for (const absl::Status& check : {
           Choose("device", options.device, {"auto", "cpu", "cuda"}).status(),
           Choose("kv-cache-dtype", options.kv_cache_dtype,
                  {"auto", "f16", "f32", "int8"})
               .status(),
           Choose("numerics", options.numerics, {"exact", "fast"}).status(),
           Choose("quantize", options.quantize, {"none", "int8", "int4"})
               .status(),
           Choose("speculate", options.speculate, {"ngram", "off"}).status(),
           CheckRange("gpus", options.gpu, 0, kNoLimit),
           CheckRange("threads", options.threads, 0, kMaxThreads),
           CheckRange("started-together", options.started_together, 0,
                      kMaxThreads),
           CheckRange("context", options.context, 0, kNoLimit),
           CheckRange("kv-cache-tokens", options.kv_cache_tokens, 0, kNoLimit),
           CheckRange("max-prefill-tokens", options.max_prefill_tokens, 0,
                      kMaxBatch),
           CheckRange("max-interleaved-tokens", options.max_interleaved_tokens,
                      0, kMaxBatch),
           CheckRange("max-running", options.max_running, 0, kMaxBatch),
           CheckRange("max-waiting", options.max_waiting, 1, kNoLimit),
       }) {
    RETURN_IF_ERROR(check);
  }
  const double share = options.gpu_memory_utilization;
  const bool is_share = share > 0 && share <= 1;  // NaN is not.
  if (!is_share) {
    return Invalid(
        "--gpu-memory-utilization is %g; it must be above 0 and at most 1",
        share);
  }
  return absl::OkStatus();
}

}  // namespace lockstep
