#include "ops/collectives/communicator.h"

#include <atomic>

namespace lockstep::ops {
namespace {

class SoloCommunicator final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  absl::Status GatherColumns(const Handle& /*handle*/,
                             const Partition& /*columns*/,
                             const View& /*matrix*/) override {
    return Health();
  }

  absl::Status GatherRows(const Handle& /*handle*/,
                          const Partition& /*key_owners*/,
                          const ConstView& /*keys*/,
                          const View& /*matrix*/) override {
    return Health();
  }

  absl::Status AllReduce(const Handle& /*handle*/,
                         const View& /*matrix*/) override {
    return Health();
  }

  absl::Status Broadcast(std::vector<int32_t>& /*words*/) override {
    return Health();
  }

  void Abort(const absl::Status& reason) override {
    if (claimed_.exchange(true)) return;
    failure_ = absl::UnavailableError(reason.message());
    aborted_ = true;
  }

  absl::Status Health() const override {
    return aborted_ ? failure_ : absl::OkStatus();
  }

 private:
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> aborted_ = false;  // Publishes `failure_`.
  absl::Status failure_;
};

}  // namespace

std::unique_ptr<Communicator> NewSoloCommunicator() {
  return std::make_unique<SoloCommunicator>();
}

}  // namespace lockstep::ops
