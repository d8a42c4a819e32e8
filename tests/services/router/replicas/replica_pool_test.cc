#include "services/router/replicas/replica_pool.h"

#include <future>
#include <latch>
#include <random>
#include <thread>

#include "core/logging.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/services/router/replicas/fake_replica.h"

namespace lockstep {
namespace {

using testing::FakeReplica;

// Submits a request that no replica will answer, and returns how it ends.
absl::Status AwaitUnanswered(ReplicaPool& pool) {
  std::promise<absl::Status> end;
  const auto session = pool.OpenSession(
      [&, caller = std::this_thread::get_id()](const auto& outputs) {
        EXPECT_NE(std::this_thread::get_id(), caller);
        end.set_value(outputs.at(0).status);
      });
  session->Submit(1, {.prompt = {1}});
  return end.get_future().get();
}

TEST(ReplicaPoolTest, MembersComeAndGo) {
  const auto first = std::make_shared<FakeReplica>();
  const auto second = std::make_shared<FakeReplica>();
  first->report.running = 1;
  second->report.running = 2;
  std::vector<bool> health;
  const auto pool = ReplicaPool::Create(
      first, {.on_health = [&](bool live) { health.push_back(live); }});
  EXPECT_TRUE(absl::IsFailedPrecondition(
      pool->Add(std::make_shared<FakeReplica>("other"))));
  auto session = pool->OpenSession([](const auto&) {});
  session->Submit(1, {.prompt = {1}});

  pool->Remove(*first);
  EXPECT_EQ(first.use_count(), 1);
  EXPECT_EQ(first->open_requests(), 0);
  EXPECT_EQ(pool->open_requests(), 1);
  ASSERT_TRUE(pool->Add(second).ok());
  ASSERT_TRUE(pool->Add(first).ok());
  EXPECT_EQ(second->open_requests(), 1);
  EXPECT_EQ(pool->live_replicas(), 2);
  EXPECT_EQ(pool->load().running, 3);
  EXPECT_THAT(health, ::testing::ElementsAre(true, false, true));

  session.reset();
  EXPECT_EQ(second->open_requests(), 0);
  EXPECT_EQ(pool->open_requests(), 0);
}

TEST(ReplicaPoolTest, ATimeoutComesOnAnotherThread) {
  for (const int timeout : {0, 20}) {
    const auto replica = std::make_shared<FakeReplica>();
    const auto pool = ReplicaPool::Create(
        replica, {.failover_timeout = std::chrono::milliseconds(timeout)});
    replica->Kill();
    EXPECT_TRUE(absl::IsUnavailable(AwaitUnanswered(*pool)));
  }
}

TEST(ReplicaPoolTest, AfterDisconnectNothingWaits) {
  const auto replica = std::make_shared<FakeReplica>();
  const auto pool =
      ReplicaPool::Create(replica, {.failover_timeout = std::chrono::hours(1)});
  pool->Disconnect();
  EXPECT_EQ(replica->state(), ReplicaState::kDown);
  EXPECT_TRUE(absl::IsUnavailable(AwaitUnanswered(*pool)));
}

// Steps `replica`, and now and then has it drain for a moment.
void StepAndDrain(const std::stop_token& stop, FakeReplica& replica, int seed) {
  std::mt19937 random(seed);
  while (!stop.stop_requested()) {
    replica.Step();
    replica.SetState(random() % 4 == 0 ? ReplicaState::kDraining
                                       : ReplicaState::kLive);
    std::this_thread::yield();
  }
}

TEST(ReplicaPoolTest, CallbacksComeSinglyAndInOrderWhileStreamsMove) {
  InitLogging("test", LogLevel::kError);
  constexpr int kRequests = 60;
  constexpr int kAtOnce = 6;
  const auto request = [](RequestId id) {
    return EngineRequest{.prompt = {static_cast<TokenId>(id)},
                         .max_tokens = 40};
  };
  const auto first = std::make_shared<FakeReplica>();
  const auto second = std::make_shared<FakeReplica>();
  const auto pool = ReplicaPool::Create(first, {});
  ASSERT_TRUE(pool->Add(second).ok());

  std::vector<std::vector<TokenId>> answers(kRequests);
  std::latch ended(kRequests);
  std::atomic<int> callbacks = 0;
  std::unique_ptr<EngineSession> session;
  session = pool->OpenSession([&](const std::vector<EngineOutput>& outputs) {
    EXPECT_EQ(++callbacks, 1);
    std::this_thread::yield();
    for (const EngineOutput& output : outputs) {
      answers[output.id].push_back(output.token);
      if (!output.ends_request()) continue;
      const RequestId next = output.id + kAtOnce;
      if (next < kRequests) session->Submit(next, request(next));
      ended.count_down();
    }
    --callbacks;
  });
  for (int id = 0; id < kAtOnce; ++id) session->Submit(id, request(id));
  const std::jthread one(StepAndDrain, std::ref(*first), 1);
  const std::jthread other(StepAndDrain, std::ref(*second), 2);
  ended.wait();
  for (int id = 0; id < kRequests; ++id) {
    EXPECT_EQ(answers[id], testing::UndisturbedAnswer(request(id)));
  }
}

}  // namespace
}  // namespace lockstep
