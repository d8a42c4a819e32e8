// How a router follows a worker's load, losses and returns.

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/logging.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/remote_fixture.h"

namespace lockstep::testing {
namespace {

using ::absl::StatusCode;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

template <typename Condition>
void PollUntil(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kHangGuard;
  while (!condition()) {
    CHECK(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

using RemoteEngineTest = RemoteTest;
using RemoteEngineStreamTest = EitherStreamTest;

INSTANTIATE_TEST_SUITE_P(Bulk, RemoteEngineStreamTest, ::testing::Bool());

TEST_P(RemoteEngineStreamTest,
       FailsRequestsWhileTheWorkerIsAwayThenReconnects) {
  StateLog log(*remote_);
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  client_.session->Submit(1, Request());
  engine_.NextJob();

  const std::string address = worker_->server->address();
  worker_.reset();
  EXPECT_EQ(log.states.Next(), ReplicaState::kDown);
  EXPECT_TRUE(absl::IsUnavailable(remote_->trouble()));
  client_.session->Submit(2, Request());
  for (const RequestId id : {1, 2}) {
    const EngineOutput output = client_.outputs.Next();
    EXPECT_EQ(output.id, id);
    EXPECT_THAT(output.status, FailsWith(StatusCode::kUnavailable, "lost"));
  }

  worker_ = std::make_unique<Worker>(engine_, address);
  EXPECT_EQ(log.states.Next(), ReplicaState::kLive);
  EXPECT_TRUE(remote_->trouble().ok());
  client_.session->Submit(3, Request());
  engine_.NextJob().Emit({.finish_reason = FinishReason::kLength});
  EXPECT_EQ(client_.outputs.Next().finish_reason, FinishReason::kLength);
}

TEST_F(RemoteEngineTest, ReportsTheLoadAtOnceAndAsItChanges) {
  EXPECT_THAT(remote_->load(), FieldsAre(1, 2, 3, 4, 5, 6, 7, 8));
  engine_.waiting = 9;
  PollUntil([this] { return remote_->load().waiting == 9; });
}

TEST_P(RemoteEngineStreamTest, AFailedEngineIsDownBeforeItsRequestsEnd) {
  Inbox<std::string> events;
  remote_->WatchState([&](ReplicaState state) {
    if (state == ReplicaState::kDown) events.Push("down");
  });
  const auto session =
      remote_->OpenSession([&](std::vector<EngineOutput> step) {
        events.Push(absl::StatusCodeToString(step.front().status.code()));
      });
  session->Submit(1, Request());
  engine_.NextJob().Emit({.status = absl::UnavailableError("a step failed")});
  EXPECT_EQ(events.Next(), "down");
  EXPECT_EQ(events.Next(), "UNAVAILABLE");
  remote_->WatchState(nullptr);
}

TEST_F(RemoteEngineTest, AWorkerWithAnotherFingerprintEndsItForGood) {
  StateLog log(*remote_);
  const std::string address = worker_->server->address();
  worker_.reset();
  engine_.engine_info.fingerprint = "other";
  worker_ = std::make_unique<Worker>(engine_, address);
  for (const ReplicaState state :
       {ReplicaState::kLive, ReplicaState::kDown, ReplicaState::kReplaced}) {
    EXPECT_EQ(log.states.Next(), state);
  }
  EXPECT_THAT(remote_->trouble(), FailsWith(StatusCode::kFailedPrecondition,
                                            "from print to other"));
  EXPECT_EQ(remote_->info().fingerprint, "print");
}

TEST_F(RemoteEngineTest, OpenKeepsTryingUntilAWorkerTakesItsToken) {
  const Worker guarded(engine_, "127.0.0.1:0", {.tokens = {"old"}});
  const std::string address = guarded.server->address();
  const auto remote =
      RemoteEngine::Open(address, {.credentials = {.tokens = {"new"}}});
  PollUntil([&] { return !remote->trouble().ok(); });
  EXPECT_THAT(remote->trouble(),
              FailsWith(StatusCode::kUnauthenticated, "token is wrong"));
  EXPECT_EQ(remote->state(), ReplicaState::kConnecting);
  EXPECT_THAT(remote->info().fingerprint, IsEmpty());
  EXPECT_TRUE(absl::IsUnavailable(remote->ReadTextAssets().status()));

  guarded.server->Shutdown();
  const Worker rotated(engine_, address, {.tokens = {"old", "new"}});
  PollUntil([&] { return remote->state() == ReplicaState::kLive; });
  EXPECT_OK(remote->ReadTextAssets().status());
}

TEST_F(RemoteEngineTest, NeitherIdlenessNorASlowCallbackIsSilence) {
  constexpr std::chrono::milliseconds kTimeout(800);
  const auto remote = worker_->Connect({.worker_timeout = kTimeout});
  const auto idle = worker_->Connect({.worker_timeout = kTimeout});
  StateLog log(*remote);
  StateLog idle_log(*idle);
  StalledClient stalled(*remote);
  stalled.session->Submit(1, {});
  Job job = engine_.NextJob();
  job.Emit({.token = 4});
  std::this_thread::sleep_for(kTimeout * 3 / 2);
  stalled.Resume();
  job.Emit({.token = 5});
  EXPECT_EQ(stalled.outputs.Next().token, 4);
  EXPECT_EQ(stalled.outputs.Next().token, 5);
  for (StateLog* seen : {&log, &idle_log}) {
    EXPECT_EQ(seen->states.Next(), ReplicaState::kLive);
    EXPECT_TRUE(seen->states.empty());
  }
}

}  // namespace
}  // namespace lockstep::testing
