#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/metrics.h"
#include "core/token_channel.h"
#include "services/text/request_series.h"

namespace lockstep {

struct OpenRequest;

// Keeps a model's totals and series, and logs the start and the end of each
// request that has an id. A request is counted by its channel, which alone
// knows whether the answer or a cancellation came first. Thread-safe. Readers
// may outlive their model, so it must be owned by a std::shared_ptr.
class RequestLedger : public std::enable_shared_from_this<RequestLedger> {
 public:
  // One request's progress. Its tokens count even if it fails.
  class Tally;

  RequestLedger(const std::string& model, SeriesNames names);

  // If the request is a `whole_call`, and succeeds, it becomes the last.
  OpenRequest Open(bool whole_call, const std::string& request_id);

  // For the prompts of a call that fails before they are opened.
  void CountRefused(size_t requests, const absl::Status& error,
                    const std::string& request_id);
  void SetLast(const GenerateMetrics& metrics);

  ModelMetrics Read() const;

  // Stops exporting the series, once the model is closed.
  void DropSeries();

 private:
  void UpdateOpenSeries();  // It needs the lock.

  mutable std::mutex mutex_;
  ModelMetrics totals_;
  int64_t running_ = 0;  // The open requests that have a token.
  std::optional<RequestSeries> series_;
};

class RequestLedger::Tally {
 public:
  Tally(std::shared_ptr<RequestLedger> ledger, std::string request_id);

  void SetPrompt(int tokens);
  // `cached_tokens` is read with the first token. `more` tokens came with this
  // one, and they share the time since those before them.
  void CountToken(int cached_tokens, int more);
  // The `more` of the last token were dropped, and will come again.
  void DropRestOfMessage();

 private:
  friend class RequestLedger;
  using Clock = std::chrono::steady_clock;

  void End(const Outcome& outcome, bool whole_call);

  const std::shared_ptr<RequestLedger> ledger_;
  const std::string request_id_;
  const Clock::time_point arrival_ = Clock::now();
  // The ledger's mutex guards the rest, which stays as it is once `ended_`.
  Clock::time_point last_token_;
  Clock::duration token_gap_{};
  int sharing_gap_ = 0;  // Tokens that are still to be counted with it.
  int prompt_ = 0;
  int cached_ = 0;
  int generated_ = 0;
  bool ended_ = false;
};

// A request that has arrived. It is counted as open until its channel ends.
struct OpenRequest {
  std::shared_ptr<TokenChannel> channel;
  std::shared_ptr<RequestLedger::Tally> tally;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_
