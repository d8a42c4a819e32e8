#include "services/cli/bench/report.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

namespace lockstep::bench {
namespace {

struct Latency {
  const char* key;
  const char* title;
  std::vector<double> Measurements::* samples;
};

constexpr auto kLatencies = std::to_array<Latency>({
    {"time_to_first_token_seconds", "first token", &Measurements::first_token},
    {"inter_token_seconds", "between tokens", &Measurements::inter_token},
    {"time_per_output_token_seconds", "per output token",
     &Measurements::per_output_token},
    {"end_to_end_seconds", "end to end", &Measurements::end_to_end},
});
constexpr std::array kStatisticNames = {"mean", "p50", "p90", "p99", "max"};

// Percentiles are by nearest rank, so each is a time that was measured.
std::array<double, kStatisticNames.size()> Statistics(
    std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto percentile = [&samples](size_t percent) {
    return samples[(samples.size() * percent + 99) / 100 - 1];
  };
  return {std::reduce(samples.begin(), samples.end()) /
              static_cast<double>(samples.size()),
          percentile(50), percentile(90), percentile(99), samples.back()};
}

double PerSecond(int64_t count, const Totals& totals) {
  return static_cast<double>(count) / totals.seconds;
}

}  // namespace

std::string TextReport(const Measurements& measured) {
  const Totals& totals = measured.totals;
  std::string text = absl::StrFormat(
      "requests  %d succeeded and %d failed in %.2f s, %.2f a second\n"
      "prompts   %d tokens, %.1f a second\n"
      "output    %d tokens, %.1f a second%s\n",
      totals.succeeded, totals.failed, totals.seconds,
      PerSecond(totals.succeeded, totals), totals.prompt_tokens,
      PerSecond(totals.prompt_tokens, totals), totals.output_tokens,
      PerSecond(totals.output_tokens, totals),
      totals.counts_are_exact ? "" : " (estimated: the server gave no usage)");
  if (totals.succeeded == 0) return text;

  absl::StrAppendFormat(&text, "\n%-16s", "milliseconds");
  for (const char* name : kStatisticNames) {
    absl::StrAppendFormat(&text, " %10s", name);
  }
  for (const Latency& latency : kLatencies) {
    const std::vector<double>& samples = measured.*latency.samples;
    if (samples.empty()) continue;
    absl::StrAppendFormat(&text, "\n%-16s", latency.title);
    for (const double seconds : Statistics(samples)) {
      absl::StrAppendFormat(&text, " %10.2f", seconds * 1000);
    }
  }
  return text + "\n";
}

std::string JsonReport(const std::string& model, const Workload& workload,
                       const Asking& asking, const Measurements& measured) {
  const Totals& totals = measured.totals;
  nlohmann::json report = {
      {"model", model},
      {"settings",
       {{"requests", workload.requests},
        {"concurrency", workload.concurrency},
        {"rate", workload.rate},
        {"prompt_tokens", workload.prompt_tokens},
        {"shared_prefix_tokens", workload.shared_prefix_tokens},
        {"prompt_ids", workload.prompt_ids},
        {"seed", workload.seed},
        {"chat", asking.chat},
        {"output_tokens", asking.max_tokens},
        {"allow_eos", !asking.ignore_eos},
        {"temperature", asking.temperature}}},
      {"succeeded", totals.succeeded},
      {"failed", totals.failed},
      {"errors", measured.errors},
      {"duration_seconds", totals.seconds},
      {"prompt_tokens", totals.prompt_tokens},
      {"output_tokens", totals.output_tokens},
      {"counts_are_exact", totals.counts_are_exact},
      {"requests_per_second", PerSecond(totals.succeeded, totals)},
      {"prompt_tokens_per_second", PerSecond(totals.prompt_tokens, totals)},
      {"output_tokens_per_second", PerSecond(totals.output_tokens, totals)}};
  for (const Latency& latency : kLatencies) {
    nlohmann::json& entry = report[latency.key];
    const std::vector<double>& samples = measured.*latency.samples;
    if (samples.empty()) continue;
    const auto statistics = Statistics(samples);
    for (size_t i = 0; i < statistics.size(); ++i) {
      entry[kStatisticNames[i]] = statistics[i];
    }
  }
  return report.dump(2, ' ', true, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace lockstep::bench
