#include "services/text/request_ledger.h"

#include <cstdint>

namespace lockstep {
namespace {

int64_t& CountOf(const Outcome& outcome, ModelMetrics& totals) {
  if (absl::IsCancelled(outcome.status)) return totals.cancelled_requests;
  if (!outcome.status.ok()) return totals.failed_requests;
  if (outcome.finish_reason == FinishReason::kLength) {
    return totals.length_requests;
  }
  return outcome.finish_reason == FinishReason::kToolCalls
             ? totals.tool_call_requests
             : totals.stop_requests;
}

}  // namespace

OpenRequest RequestLedger::Open(bool whole_call) {
  const auto tally = std::make_shared<OpenRequest::Tally>();
  const auto channel = std::make_shared<TokenChannel>(
      [self = shared_from_this(), tally, whole_call](const Outcome& outcome) {
        self->Count(outcome, *tally, whole_call);
      });
  const std::lock_guard lock(mutex_);
  ++totals_.open_requests;
  return {channel, tally};
}

void RequestLedger::CountRefused(size_t requests) {
  const std::lock_guard lock(mutex_);
  totals_.failed_requests += static_cast<int64_t>(requests);
}

void RequestLedger::SetLast(const GenerateMetrics& metrics) {
  const std::lock_guard lock(mutex_);
  totals_.last = metrics;
}

ModelMetrics RequestLedger::Read() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void RequestLedger::Count(const Outcome& outcome,
                          const OpenRequest::Tally& tally, bool whole_call) {
  const std::lock_guard lock(mutex_);
  --totals_.open_requests;
  ++CountOf(outcome, totals_);
  totals_.prompt_tokens += tally.prompt;
  totals_.cached_tokens += tally.cached;
  totals_.generated_tokens += tally.generated;
  if (whole_call && outcome.status.ok()) totals_.last = outcome.metrics;
}

}  // namespace lockstep
