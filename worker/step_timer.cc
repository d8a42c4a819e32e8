#include "worker/step_timer.h"

#include <array>
#include <utility>
#include <vector>

#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr std::array kStepBounds = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.0075,
    0.01,   0.015,   0.025,  0.05,  0.075,  0.1,   0.15,
    0.25,   0.5,     1.0,    2.5,   5.0,    10.0,  30.0};

// Adds up the time of the collectives that pass through it.
class TimedCommunicator final : public ops::Communicator {
 public:
  explicit TimedCommunicator(ops::Communicator& inner) : inner_(inner) {}

  double seconds() const { return spent_.count(); }

  absl::Status GatherColumns(const ops::Handle& handle,
                             const ops::Partition& columns,
                             const ops::View& matrix) override {
    return Time([&] { return inner_.GatherColumns(handle, columns, matrix); });
  }
  absl::Status GatherRows(const ops::Handle& handle,
                          const ops::Partition& key_owners,
                          const ops::ConstView& keys,
                          const ops::View& matrix) override {
    return Time(
        [&] { return inner_.GatherRows(handle, key_owners, keys, matrix); });
  }
  absl::Status AllReduce(const ops::Handle& handle,
                         const ops::View& matrix) override {
    return Time([&] { return inner_.AllReduce(handle, matrix); });
  }

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }
  absl::Status Broadcast(std::vector<int32_t>& words) override {
    return inner_.Broadcast(words);
  }
  absl::Status Await(ops::Event& event) override { return inner_.Await(event); }
  void Close() override { inner_.Close(); }
  void Abort(const absl::Status& reason) override { inner_.Abort(reason); }
  absl::Status Health() const override { return inner_.Health(); }

 private:
  absl::Status Time(absl::FunctionRef<absl::Status()> collective) {
    const auto start = std::chrono::steady_clock::now();
    absl::Status status = collective();
    spent_ += std::chrono::steady_clock::now() - start;
    return status;
  }

  ops::Communicator& inner_;
  std::chrono::duration<double> spent_{};
};

}  // namespace

StepTimer::StepTimer(bool asynchronous)
    : asynchronous_(asynchronous),
      steps_("lockstep_step_duration_seconds",
             "The time of a step on this rank, its collectives included.", {},
             kStepBounds),
      collectives_("lockstep_collective_duration_seconds",
                   "The part of a step that this rank spent in collectives, "
                   "waiting for others included. Not recorded on a GPU.",
                   {}, kStepBounds) {}

absl::Status StepTimer::Start(
    ops::Communicator& communicator,
    absl::FunctionRef<absl::Status(ops::Communicator&)> issue) {
  if (unfinished_++ == 0) busy_since_ = std::chrono::steady_clock::now();
  if (asynchronous_) return issue(communicator);
  TimedCommunicator timed(communicator);
  RETURN_IF_ERROR(issue(timed));
  collectives_.Observe(timed.seconds());
  return absl::OkStatus();
}

void StepTimer::Finish() {
  --unfinished_;
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> took =
      now - std::exchange(busy_since_, now);
  steps_.Observe(took.count());
}

}  // namespace lockstep
