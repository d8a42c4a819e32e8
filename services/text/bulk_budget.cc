#include "services/text/bulk_budget.h"

#include <mutex>
#include <utility>

#include "core/status_macros.h"
#include "services/text/request_error.h"

namespace lockstep {

struct BulkBudget::Pool {
  explicit Pool(int64_t bytes) : limit(bytes) {}

  const int64_t limit;
  std::mutex mutex;  // Guards the leases too.
  int64_t taken = 0;
};

struct BulkBudget::Lease {
  explicit Lease(std::shared_ptr<Pool> from) : pool(std::move(from)) {}
  Lease(const Lease&) = delete;
  ~Lease() {
    if (bytes == 0) return;
    const std::lock_guard lock(pool->mutex);
    pool->taken -= bytes;
  }

  const std::shared_ptr<Pool> pool;
  int64_t bytes = 0;
};

BulkBudget::BulkBudget(int64_t bytes) : pool_(std::make_shared<Pool>(bytes)) {}

std::shared_ptr<BulkBudget::Lease> BulkBudget::NewLease() {
  return std::make_shared<Lease>(pool_);
}

absl::Status BulkBudget::Account::Charge(int64_t bytes,
                                         std::string_view what) const {
  const std::shared_ptr<Lease> lease = lease_.lock();
  if (lease == nullptr) return absl::CancelledError("the reader has left");
  Pool& pool = *lease->pool;
  const std::lock_guard lock(pool.mutex);
  if (bytes > pool.limit - lease->bytes) {
    return TooLarge(absl::StrFormat(
        "%s would take %d bytes, over the limit of %d (--max-bulk-bytes)", what,
        lease->bytes + bytes, pool.limit));
  }
  if (bytes > pool.limit - pool.taken) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "%s would take %d bytes, and other calls hold %d of the %d "
                 "allowed (--max-bulk-bytes); try again",
                 what, lease->bytes + bytes, pool.taken - lease->bytes,
                 pool.limit);
  }
  lease->bytes += bytes;
  pool.taken += bytes;
  return absl::OkStatus();
}

}  // namespace lockstep
