#include "services/text/request_ledger.h"

#include <utility>

#include "core/logging.h"
#include "services/text/refusal_series.h"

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

// Whether `error` says that the request was wrong or had no room, and not that
// something broke.
bool IsRefusal(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsFailedPrecondition(error) ||
         absl::IsOutOfRange(error) || absl::IsUnimplemented(error) ||
         absl::IsResourceExhausted(error);
}

void LogFailure(const absl::Status& error, int tokens,
                const std::string& request_id) {
  if (request_id.empty()) return;
  if (tokens == 0 && IsRefusal(error)) {
    // The message may quote what the client sent.
    LogLine(LogLevel::kInfo,
            "refused: " + absl::StatusCodeToString(error.code()), request_id);
    return;
  }
  LogLine(
      LogLevel::kWarning,
      absl::StrFormat("failed after %d tokens: %s: %.500s", tokens,
                      absl::StatusCodeToString(error.code()), error.message()),
      request_id);
}

}  // namespace

RequestLedger::RequestLedger(const std::string& model, SeriesNames names)
    : series_(std::in_place, model, names) {}

OpenRequest RequestLedger::Open(bool whole_call,
                                const std::string& request_id) {
  if (!request_id.empty()) LogLine(LogLevel::kDebug, "received", request_id);
  const auto tally = std::make_shared<Tally>(shared_from_this(), request_id);
  const auto channel = std::make_shared<TokenChannel>(
      [tally, whole_call](const Outcome& outcome) {
        tally->End(outcome, whole_call);
      });
  const std::lock_guard lock(mutex_);
  ++totals_.open_requests;
  UpdateOpenSeries();
  return {channel, tally};
}

void RequestLedger::CountRefused(size_t requests, const absl::Status& error,
                                 const std::string& request_id) {
  CountRefusal(error, requests);
  LogFailure(error, 0, request_id);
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

void RequestLedger::DropSeries() {
  const std::lock_guard lock(mutex_);
  series_.reset();
}

void RequestLedger::UpdateOpenSeries() {
  if (series_) series_->SetOpen(totals_.open_requests - running_, running_);
}

RequestLedger::Tally::Tally(std::shared_ptr<RequestLedger> ledger,
                            std::string request_id)
    : ledger_(std::move(ledger)), request_id_(std::move(request_id)) {}

void RequestLedger::Tally::SetPrompt(int tokens) {
  const std::lock_guard lock(ledger_->mutex_);
  if (!ended_) prompt_ = tokens;
}

void RequestLedger::Tally::CountToken(int cached_tokens, int more) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(ledger_->mutex_);
  if (ended_) return;
  const std::optional<RequestSeries>& series = ledger_->series_;
  const Clock::time_point last = std::exchange(last_token_, now);
  if (generated_++ > 0) {
    if (std::exchange(sharing_gap_, more) != more + 1) {
      token_gap_ = (now - last) / (more + 1);
    }
    if (series) series->CountLaterToken(token_gap_);
    return;
  }
  cached_ = cached_tokens;
  ++ledger_->running_;
  ledger_->UpdateOpenSeries();
  if (series) series->CountFirstToken(prompt_, cached_, now - arrival_);
}

void RequestLedger::Tally::DropRestOfMessage() {
  const std::lock_guard lock(ledger_->mutex_);
  sharing_gap_ = 0;
}

void RequestLedger::Tally::End(const Outcome& outcome, bool whole_call) {
  const RequestSeries::Seconds took = Clock::now() - arrival_;
  std::unique_lock lock(ledger_->mutex_);
  ended_ = true;
  ModelMetrics& totals = ledger_->totals_;
  --totals.open_requests;
  ++CountOf(outcome, totals);
  totals.prompt_tokens += prompt_;
  totals.cached_tokens += cached_;
  totals.generated_tokens += generated_;
  if (whole_call && outcome.status.ok()) totals.last = outcome.metrics;
  if (generated_ > 0) --ledger_->running_;
  ledger_->UpdateOpenSeries();
  const std::optional<RequestSeries>& series = ledger_->series_;
  if (generated_ == 0 && IsRefusal(outcome.status)) {
    CountRefusal(outcome.status);
  } else if (series) {
    series->CountEnd(outcome, took);
  }
  lock.unlock();

  if (!outcome.status.ok() && !absl::IsCancelled(outcome.status)) {
    LogFailure(outcome.status, generated_, request_id_);
  } else if (!request_id_.empty()) {
    LogLine(LogLevel::kDebug,
            absl::StrFormat("finished (%s) in %.3f s: %d prompt tokens, %d "
                            "cached, %d generated",
                            EndReason(outcome), took.count(), prompt_, cached_,
                            generated_),
            request_id_);
  }
}

}  // namespace lockstep
