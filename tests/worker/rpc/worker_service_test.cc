// How a worker drains, and treats a router that does not read.

#include <chrono>
#include <future>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/remote_fixture.h"

namespace lockstep::testing {
namespace {

using ::absl::StatusCode;

using WorkerServiceTest = RemoteTest;
using WorkerServiceStreamTest = EitherStreamTest;

INSTANTIATE_TEST_SUITE_P(Bulk, WorkerServiceStreamTest, ::testing::Bool());

TEST_P(WorkerServiceStreamTest, ADrainTellsTheRouterAndWaitsForItsRequests) {
  StateLog log(*remote_);
  client_.session->Submit(1, Request());
  Job job = engine_.NextJob();
  auto drained =
      std::async(std::launch::async, [this] { worker_->service->Drain({}); });
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  EXPECT_EQ(log.states.Next(), ReplicaState::kDraining);
  EXPECT_EQ(worker_->Connect()->state(), ReplicaState::kDraining);
  EXPECT_EQ(drained.wait_for(std::chrono::milliseconds(400)),
            std::future_status::timeout);

  job.Emit({.finish_reason = FinishReason::kStop});
  drained.get();
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kStop);
}

TEST_F(WorkerServiceTest, ADrainEndsAtItsStopAndCancelsNothing) {
  client_.session->Submit(1, {});
  Job job = engine_.NextJob();
  std::jthread([this](const std::stop_token& stop) {
    worker_->service->Drain(stop);
  }).request_stop();
  job.Emit({.token = 4});
  EXPECT_EQ(client_.outputs.Next().token, 4);
}

TEST_F(WorkerServiceTest, CutsOffARouterThatStopsReading) {
  StalledClient stalled(*remote_);
  stalled.session->Submit(1, {});
  Job job = engine_.NextJob();
  job.Emit({});
  // This fills the pipe much sooner than tokens would.
  stalled.session->Submit(2, {});
  engine_.NextJob().Emit(
      {.status = absl::AbortedError(std::string(16 << 20, 'x'))});
  std::vector<EngineOutput> step;
  do {
    step.assign(1000, {});
    for (EngineOutput& output : step) output = job.Stamp({});
  } while (job.Deliver(std::move(step)));

  stalled.Resume();
  EngineOutput last;
  while (last.id != 1 || last.status.ok()) last = stalled.outputs.Next();
  EXPECT_THAT(last.status, FailsWith(StatusCode::kUnavailable, "lost"));
}

TEST_F(WorkerServiceTest, UnreadBulkDataIsPausedAndHoldsUpNoOtherRequest) {
  StalledClient stalled(*remote_);
  stalled.session->Submit(1, {.want_logits = true});
  Job job = engine_.NextJob();
  const std::vector<float> logits(1 << 18);
  while (engine_.cancels.empty()) {
    job.Emit({.token = job.position, .logits = logits});
  }

  client_.session->Submit(1, {});
  // The pipe may have had room left, so that a replay comes first.
  std::vector<Job> replays;
  Job other = engine_.NextJob();
  if (other.request.want_logits) {
    replays.push_back(std::exchange(other, engine_.NextJob()));
  }
  other.Emit({.token = 9});
  EXPECT_EQ(client_.outputs.Next().token, 9);

  stalled.Resume();
  Job replay = replays.empty() ? engine_.NextJob() : replays.front();
  const int last = replay.position;
  EXPECT_LT(last, job.position);
  replay.Emit({.token = last, .finish_reason = FinishReason::kLength});
  for (int i = 0; i <= last; ++i) ASSERT_EQ(stalled.outputs.Next().token, i);
  EXPECT_EQ(remote_->open_requests(), 1);
}

}  // namespace
}  // namespace lockstep::testing
