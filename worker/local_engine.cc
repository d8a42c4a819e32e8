#include "worker/local_engine.h"

#include <array>
#include <chrono>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "core/logging.h"
#include "core/status_macros.h"
#include "worker/engine_series.h"
#include "worker/scheduler.h"
#include "worker/switchboard.h"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

// How often an idle engine sends an empty step.
constexpr std::chrono::milliseconds kHeartbeat(200);

class LocalEngine final : public Engine {
 public:
  // A null `group` stands for a group of one.
  LocalEngine(std::unique_ptr<Shard> shard, ops::Communicator* group,
              std::function<void(const absl::Status&)> on_failure)
      : shard_(std::move(shard)),
        communicator_(group != nullptr ? *group : *solo_),
        on_failure_(std::move(on_failure)),
        scheduler_(shard_->limits()) {
    PublishLoad();
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  }

  const EngineInfo& info() const override { return shard_->info(); }

  EngineLoad load() const override {
    const std::lock_guard lock(load_mutex_);
    return load_;
  }

  absl::StatusOr<TextAssets> ReadTextAssets() const override {
    return shard_->text_assets();
  }

  std::unique_ptr<EngineSession> OpenSession(
      OutputCallback on_outputs) override {
    return switchboard_.OpenSession(std::move(on_outputs));
  }

 private:
  void Run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { switchboard_.Wake(); });
    absl::Status status;
    while (status.ok() && !stop.stop_requested()) {
      std::vector<Switchboard::Command> commands = switchboard_.Receive(
          scheduler_.idle() ? kHeartbeat : std::chrono::milliseconds(0));
      lap_start_ = Clock::now();
      Obey(std::move(commands));
      status = Step();
    }
    if (status.ok()) {
      // A rank that cannot hear this has ended already.
      shard_->Dismiss(communicator_).IgnoreError();
      shard_->Leave(communicator_);
      return;
    }
    communicator_.Abort(status);
    const absl::Status lost = absl::UnavailableError(status.message());
    switchboard_.FailAll(lost);
    on_failure_(status);
    shard_->Leave(communicator_);
    while (!stop.stop_requested()) {
      switchboard_.Receive(kHeartbeat);
      switchboard_.FailAll(lost);
    }
  }

  void Obey(std::vector<Switchboard::Command> commands) {
    std::vector<EngineOutput> refusals;
    for (auto& [id, request] : commands) {
      if (!request) {
        scheduler_.Cancel(id);
      } else if (absl::Status status = Submit(id, *std::move(request));
                 !status.ok()) {
        refusals.push_back({.id = id, .status = std::move(status)});
      }
    }
    switchboard_.Deliver(std::move(refusals));
  }

  absl::Status Submit(RequestId id, EngineRequest request) {
    ASSIGN_OR_RETURN(
        ValidRequest valid,
        ValidRequest::From(std::move(request), info().vocab_size,
                           info().context_length, info().image_format));
    return scheduler_.Submit(id, std::move(valid));
  }

  absl::Status Step() {
    const int64_t preemptions_before = scheduler_.totals().preemptions;
    const StepPlan& plan = scheduler_.Plan();
    if (!plan.empty()) {
      const int64_t preempted =
          scheduler_.totals().preemptions - preemptions_before;
      LogDebug("step of %d tokens for %d requests%s", plan.tokens.size(),
               plan.chunks.size(),
               preempted > 0 ? "; others were preempted" : "");
    }
    ++turns_;
    PublishLoad();
    const std::chrono::nanoseconds schedule = Lap();
    RETURN_IF_ERROR(shard_->Start(plan, communicator_));
    if (!plan.empty()) times_[started_++ % times_.size()] = {schedule, Lap()};
    // A GPU keeps the newest step, and runs it while the next is planned.
    const int left_running = plan.empty() ? 0 : shard_->lookahead();
    while (scheduler_.uncommitted() > left_running) {
      RETURN_IF_ERROR(shard_->Finish(communicator_, result_));
      result_.times =
          times_[(started_ - scheduler_.uncommitted()) % times_.size()];
      result_.times.compute += Lap();
      std::vector<EngineOutput> outputs = scheduler_.Commit(result_);
      PublishLoad();  // Whoever sees a request end finds it gone from the load.
      switchboard_.Deliver(std::move(outputs));
    }
    return absl::OkStatus();
  }

  void PublishLoad() {
    series_.Update(scheduler_);
    const std::lock_guard lock(load_mutex_);
    load_ = scheduler_.load();
    load_.turns = turns_;
  }

  std::chrono::nanoseconds Lap() {
    const Clock::time_point now = Clock::now();
    return now - std::exchange(lap_start_, now);
  }

  const std::unique_ptr<Shard> shard_;
  const std::unique_ptr<ops::Communicator> solo_ = ops::NewSoloCommunicator();
  ops::Communicator& communicator_;
  const std::function<void(const absl::Status&)> on_failure_;
  Scheduler scheduler_;
  StepResult result_;  // Kept for its memory.
  Clock::time_point lap_start_;
  std::array<StepTimes, 2> times_;  // Step n is at n % 2.
  int64_t started_ = 0;
  int64_t turns_ = 0;
  EngineSeries series_;
  mutable std::mutex load_mutex_;
  EngineLoad load_;  // Guarded by load_mutex_.
  Switchboard switchboard_;
  std::jthread thread_;  // Last, so that it stops first.
};

}  // namespace

std::unique_ptr<Engine> StartLocalEngine(
    std::unique_ptr<Shard> shard, ops::Communicator& communicator,
    std::function<void(const absl::Status&)> on_failure) {
  return std::make_unique<LocalEngine>(std::move(shard), &communicator,
                                       std::move(on_failure));
}

absl::StatusOr<std::unique_ptr<Engine>> LoadLocalEngine(
    const EngineOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard, Shard::Load(options, 0, 1));
  return std::make_unique<LocalEngine>(
      std::move(shard), nullptr, [](const absl::Status& status) {
        LogError("the engine failed: %s", status.message());
      });
}

}  // namespace lockstep
