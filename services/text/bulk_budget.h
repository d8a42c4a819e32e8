#ifndef LOCKSTEP_SERVICES_TEXT_BULK_BUDGET_H_
#define LOCKSTEP_SERVICES_TEXT_BULK_BUDGET_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace lockstep {

// Shares --max-bulk-bytes out among the calls with large results. Thread-safe.
class BulkBudget {
  struct Pool;
  struct Lease;

 public:
  // What one call's work charges its results to. It may outlive the budget.
  class Account {
   public:
    explicit Account(std::weak_ptr<Lease> lease) : lease_(std::move(lease)) {}

    // TooLarge if the call could never have this much more, and a plain
    // ResourceExhausted if others have it now. `what` is named in both.
    absl::Status Charge(int64_t bytes, std::string_view what) const;

   private:
    std::weak_ptr<Lease> lease_;
  };

  explicit BulkBudget(int64_t bytes);

  // `reader` is a call's TokenChannel or ResultSlot. All that is charged comes
  // back when its reader lets go.
  template <typename Reader>
  Account Open(Reader& reader) {
    const std::shared_ptr<Lease> lease = NewLease();
    reader.Hold(lease);
    return Account(lease);
  }

 private:
  std::shared_ptr<Lease> NewLease();

  std::shared_ptr<Pool> pool_;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_BULK_BUDGET_H_
