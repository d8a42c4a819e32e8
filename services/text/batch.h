#ifndef LOCKSTEP_SERVICES_TEXT_BATCH_H_
#define LOCKSTEP_SERVICES_TEXT_BATCH_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/text_model.h"
#include "services/text/bulk_budget.h"
#include "services/text/request_ledger.h"

namespace lockstep {

// Reads the requests of one call to their ends, on their writers' threads.
// Thread-safe. It keeps itself alive until then.
class Batch : public std::enable_shared_from_this<Batch> {
 public:
  enum class Failure : uint8_t { kAlone, kFailsAll };
  using OnDone = std::function<void(absl::StatusOr<std::vector<BatchResult>>)>;

  // `size` is at least 1. `on_done` runs once, when all have been counted.
  static std::shared_ptr<Batch> Open(size_t size, const std::string& request_id,
                                     Failure failure,
                                     std::shared_ptr<RequestLedger> ledger,
                                     BulkBudget::Account account,
                                     OnDone on_done);

  const OpenRequest& request(size_t index) const { return requests_[index]; }

  // Fails the call, and stops what is left of it. The first error stands.
  void Abort(const absl::Status& error);

 private:
  Batch(Failure failure, std::shared_ptr<RequestLedger> ledger,
        BulkBudget::Account account, OnDone on_done);

  void Await(size_t index);
  void Read(size_t index);
  absl::Status Charge(const std::vector<Token>& tokens);
  void Finish();

  const Failure failure_;
  const std::shared_ptr<RequestLedger> ledger_;
  const BulkBudget::Account account_;
  const OnDone on_done_;
  std::vector<OpenRequest> requests_;
  // Each is written by its channel's callback, of which one runs at a time.
  std::vector<BatchResult> results_;
  std::atomic<size_t> tokens_ = 0;  // Those that Charge() has seen.

  std::mutex mutex_;
  size_t ended_ = 0;
  absl::Status error_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_BATCH_H_
