#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "core/metrics.h"
#include "core/token_channel.h"

namespace lockstep {

// A request that has arrived. It is counted as open until its channel ends.
struct OpenRequest {
  // The tokens so far, which count even if it fails.
  struct Tally {
    std::atomic<int> prompt = 0;
    std::atomic<int> cached = 0;
    std::atomic<int> generated = 0;
  };

  std::shared_ptr<TokenChannel> channel;
  std::shared_ptr<Tally> tally;
};

// Keeps a model's totals. A request is counted by its channel, which alone
// knows whether the answer or a cancellation came first. Thread-safe. Readers
// may outlive their model, so it must be owned by a std::shared_ptr.
class RequestLedger : public std::enable_shared_from_this<RequestLedger> {
 public:
  // If the request is a `whole_call`, and succeeds, it becomes the last.
  OpenRequest Open(bool whole_call);

  // For the prompts of a call that fails before they are opened.
  void CountRefused(size_t requests);
  void SetLast(const GenerateMetrics& metrics);

  ModelMetrics Read() const;

 private:
  void Count(const Outcome& outcome, const OpenRequest::Tally& tally,
             bool whole_call);

  mutable std::mutex mutex_;
  ModelMetrics totals_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_LEDGER_H_
