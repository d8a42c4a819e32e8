#include "services/text/request_meter.h"

#include <algorithm>

namespace lockstep {
namespace {

double PerSecond(int tokens, std::chrono::duration<double> duration) {
  return duration.count() > 0 ? tokens / duration.count() : 0;
}

// The prefill produced the first token of each of the `requests`.
void SetRates(int requests, GenerateMetrics& metrics) {
  metrics.prefill_tokens_per_sec =
      PerSecond(metrics.prompt_tokens, metrics.prefill_duration);
  metrics.decode_tokens_per_sec =
      PerSecond(metrics.generated_tokens - requests, metrics.decode_duration);
}

template <typename T>
void RaiseTo(T floor, T& value) {
  value = std::max(value, floor);
}

}  // namespace

RequestMeter::RequestMeter(const EngineRequest& request,
                           Clock::time_point arrival, bool on_gpu)
    : traces_phases_(request.want_step_times),
      on_gpu_(on_gpu),
      arrival_(arrival),
      metrics_{.prompt_tokens = static_cast<int>(request.prompt.size())} {}

void RequestMeter::Add(const EngineOutput& output) {
  const Clock::time_point now = Clock::now();
  if (metrics_.generated_tokens++ == 0) {
    metrics_.prefill_duration = now - submitted_;
    metrics_.cached_tokens = output.cached_tokens;
  } else {
    decode_steps_.schedule += output.step_times.schedule;
    decode_steps_.compute += output.step_times.compute;
  }
  metrics_.decode_duration = now - submitted_ - metrics_.prefill_duration;
  metrics_.total_duration = now - arrival_;
  // A replay starts the engine's own peak afresh.
  RaiseTo(output.memory.peak_bytes, metrics_.peak_memory_bytes);
  metrics_.active_memory_bytes = output.memory.active_bytes;
  metrics_.thinking_budget_forced |= output.forced;
}

GenerateMetrics RequestMeter::Read() const {
  GenerateMetrics metrics = metrics_;
  SetRates(1, metrics);
  if (traces_phases_) metrics.decode_phases = Phases();
  return metrics;
}

DecodePhases RequestMeter::Phases() const {
  constexpr std::chrono::nanoseconds kNone{};
  const int tokens = metrics_.generated_tokens - 1;
  const int divisor = std::max(tokens, 1);
  const auto total = metrics_.decode_duration / divisor;
  const auto schedule = decode_steps_.schedule / divisor;
  const auto compute = decode_steps_.compute / divisor;
  // Tokens that arrive in a burst can seem faster than their steps.
  const auto deliver = std::max(total - schedule - compute, kNone);
  return {.tokens = tokens,
          .total_per_token = total,
          .gpu_per_token = on_gpu_ ? compute : kNone,
          .phases = {{"schedule", schedule, false},
                     {"compute", compute, on_gpu_},
                     {"deliver", deliver, false}}};
}

GenerateMetrics CombineMetrics(std::span<const GenerateMetrics> requests) {
  GenerateMetrics all;
  for (const GenerateMetrics& one : requests) {
    all.prompt_tokens += one.prompt_tokens;
    all.cached_tokens += one.cached_tokens;
    all.generated_tokens += one.generated_tokens;
    all.reasoning_tokens += one.reasoning_tokens;
    all.thinking_budget_forced |= one.thinking_budget_forced;
    RaiseTo(one.prefill_duration, all.prefill_duration);
    RaiseTo(one.decode_duration, all.decode_duration);
    RaiseTo(one.peak_memory_bytes, all.peak_memory_bytes);
    if (one.total_duration >= all.total_duration) {
      all.total_duration = one.total_duration;
      all.active_memory_bytes = one.active_memory_bytes;
      all.decode_phases = one.decode_phases;
    }
  }
  SetRates(static_cast<int>(requests.size()), all);
  return all;
}

}  // namespace lockstep
