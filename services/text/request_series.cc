#include "services/text/request_series.h"

#include <array>

namespace lockstep {
namespace {

constexpr auto kFirstTokenBounds =
    std::to_array<double>({0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1,
                           2.5, 5, 7.5, 10, 20, 40, 80, 160, 640});
constexpr auto kTokenGapBounds = std::to_array<double>(
    {0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.15,
     0.25, 0.5, 1, 2.5, 5, 10, 30, 120});
constexpr auto kDurationBounds =
    std::to_array<double>({0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120,
                           240, 480, 960, 1920});
constexpr auto kLengthBounds =
    std::to_array<double>({1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3,
                           1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6});

constexpr const char* kPromptHelp =
    "Prompt tokens of requests that got a first token.";
constexpr const char* kCachedHelp =
    "Prompt tokens that the prefix cache supplied.";
constexpr const char* kGeneratedHelp =
    "Tokens that were generated for clients.";
constexpr const char* kFirstTokenHelp =
    "From a request's arrival to its first token.";
constexpr const char* kTokenGapHelp =
    "From one token of a request to the next.";
constexpr const char* kDurationHelp =
    "From arrival to the last token, for requests that succeed.";
constexpr const char* kEndsHelp = "Requests that have ended, by the reason.";

struct ReasonNames {
  const char* own;
  const char* vllm;
};

constexpr auto kReasonNames = std::to_array<ReasonNames>({
    {"stop", "stop"},
    {"length", "length"},
    {"tool_calls", "stop"},
    {"cancelled", "abort"},
    {"error", "error"},
});

void AddToAll(const std::vector<telemetry::Counter>& counters, double amount) {
  for (const telemetry::Counter& counter : counters) counter.Add(amount);
}

void ObserveInAll(const std::vector<telemetry::Histogram>& histograms,
                  double value) {
  for (const telemetry::Histogram& histogram : histograms) {
    histogram.Observe(value);
  }
}

}  // namespace

std::string_view EndReason(const Outcome& outcome) {
  if (absl::IsCancelled(outcome.status)) return "cancelled";
  if (!outcome.status.ok()) return "error";
  if (outcome.finish_reason == FinishReason::kLength) return "length";
  return outcome.finish_reason == FinishReason::kToolCalls ? "tool_calls"
                                                           : "stop";
}

RequestSeries::RequestSeries(const std::string& model, SeriesNames names)
    : waiting_(telemetry::Gauge("lockstep_requests_waiting",
                                "Open requests that have no token yet.",
                                {{"model", model}})),
      running_(telemetry::Gauge("lockstep_requests_running",
                                "Open requests that have a token.",
                                {{"model", model}})) {
  AddOwnNames(model);
  if (names == SeriesNames::kOwnAndVllm) AddVllmNames(model);
}

void RequestSeries::AddOwnNames(const std::string& model) {
  const telemetry::Labels labels = {{"model", model}};
  for (const ReasonNames& reason : kReasonNames) {
    ends_[reason.own].emplace_back(
        "lockstep_requests_finished_total", kEndsHelp,
        telemetry::Labels{{"model", model}, {"reason", reason.own}});
  }
  prompt_tokens_.emplace_back("lockstep_prompt_tokens_total", kPromptHelp,
                              labels);
  cached_tokens_.emplace_back("lockstep_cached_prompt_tokens_total",
                              kCachedHelp, labels);
  generated_tokens_.emplace_back("lockstep_generated_tokens_total",
                                 kGeneratedHelp, labels);
  first_token_times_.emplace_back("lockstep_time_to_first_token_seconds",
                                  kFirstTokenHelp, labels, kFirstTokenBounds);
  token_gaps_.emplace_back("lockstep_inter_token_latency_seconds",
                           kTokenGapHelp, labels, kTokenGapBounds);
  durations_.emplace_back("lockstep_request_duration_seconds", kDurationHelp,
                          labels, kDurationBounds);
}

void RequestSeries::AddVllmNames(const std::string& model) {
  const telemetry::Labels labels = {{"model_name", model}};
  for (const ReasonNames& reason : kReasonNames) {
    ends_[reason.own].emplace_back(
        "vllm:request_success_total", kEndsHelp,
        telemetry::Labels{{"model_name", model},
                          {"finished_reason", reason.vllm}});
  }
  prompt_tokens_.emplace_back("vllm:prompt_tokens_total", kPromptHelp, labels);
  prompt_tokens_.emplace_back("vllm:prefix_cache_queries_total", kPromptHelp,
                              labels);
  cached_tokens_.emplace_back("vllm:prefix_cache_hits_total", kCachedHelp,
                              labels);
  generated_tokens_.emplace_back("vllm:generation_tokens_total", kGeneratedHelp,
                                 labels);
  first_token_times_.emplace_back("vllm:time_to_first_token_seconds",
                                  kFirstTokenHelp, labels, kFirstTokenBounds);
  token_gaps_.emplace_back("vllm:inter_token_latency_seconds", kTokenGapHelp,
                           labels, kTokenGapBounds);
  durations_.emplace_back("vllm:e2e_request_latency_seconds", kDurationHelp,
                          labels, kDurationBounds);
  prompt_lengths_.emplace_back(
      "vllm:request_prompt_tokens",
      "The prompt's length, for requests that succeed.", labels, kLengthBounds);
  answer_lengths_.emplace_back(
      "vllm:request_generation_tokens",
      "The answer's length, for requests that succeed.", labels, kLengthBounds);
}

void RequestSeries::SetOpen(int64_t waiting, int64_t running) {
  waiting_.Set(waiting);
  running_.Set(running);
}

void RequestSeries::CountFirstToken(int prompt_tokens, int cached_tokens,
                                    Seconds since_arrival) const {
  AddToAll(prompt_tokens_, prompt_tokens);
  AddToAll(cached_tokens_, cached_tokens);
  AddToAll(generated_tokens_, 1);
  ObserveInAll(first_token_times_, since_arrival.count());
}

void RequestSeries::CountLaterToken(Seconds since_last) const {
  AddToAll(generated_tokens_, 1);
  ObserveInAll(token_gaps_, since_last.count());
}

void RequestSeries::CountEnd(const Outcome& outcome,
                             Seconds since_arrival) const {
  AddToAll(ends_.at(EndReason(outcome)), 1);
  if (!outcome.status.ok()) return;
  ObserveInAll(durations_, since_arrival.count());
  ObserveInAll(prompt_lengths_, outcome.metrics.prompt_tokens);
  ObserveInAll(answer_lengths_, outcome.metrics.generated_tokens);
}

}  // namespace lockstep
