// How commands that wait for a link are cut, bounded and cancelled.

#include <mutex>
#include <utility>
#include <vector>

#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/remote_fixture.h"

namespace lockstep::testing {
namespace {

using ::absl::StatusCode;

using OutboxTest = RemoteTest;
using OutboxStreamTest = EitherStreamTest;

INSTANTIATE_TEST_SUITE_P(Bulk, OutboxStreamTest, ::testing::Bool());

TEST_P(OutboxStreamTest, ABatchOverTheMessageLimitArrivesWholeAndTogether) {
  constexpr int kRequests = 24;
  // A negative id takes ten bytes, so these come to three times the limit.
  const std::vector<TokenId> prompt(kMessageLimit / 80, -1);
  RequestBatch requests;
  for (int i = 0; i < kRequests; ++i) {
    requests.emplace_back(i, EngineRequest{.prompt = prompt, .max_tokens = i});
  }
  requests.back().second.want_logits = GetParam();
  client_.session->SubmitAll(std::move(requests));

  const std::vector<Job> batch = engine_.batches.Next();
  ASSERT_EQ(batch.size(), kRequests);
  for (int i = 0; i < kRequests; ++i) EXPECT_EQ(batch[i].request.max_tokens, i);
}

TEST_F(OutboxTest, ABatchOfManyMessagesDoesNotWaitForTheNext) {
  std::unique_lock stall(engine_.gate);
  client_.session->Submit(0, {});
  engine_.NextJob();
  // Two fit in a message, so a batch of three ends within one.
  const EngineRequest request = {.prompt = std::vector<TokenId>(100'000, -1)};
  for (RequestId id = 1; id < 25; id += 3) {
    client_.session->SubmitAll(
        {{id, request}, {id + 1, request}, {id + 2, request}});
  }
  stall.unlock();
  for (int i = 0; i < 8; ++i) ASSERT_EQ(engine_.batches.Next().size(), 3);
}

// A worker that has stopped reading, and a batch of 160 MiB that waits for it.
class BackedUpTest : public OutboxTest {
 protected:
  static constexpr RequestId kBatch = 160;

  BackedUpTest() {
    client_.session->Submit(kBatch, {});
    engine_.NextJob();
    RequestBatch requests;
    for (RequestId id = 0; id < kBatch; ++id) {
      requests.emplace_back(
          id, EngineRequest{.prompt = std::vector<TokenId>(1 << 18, -1)});
    }
    client_.session->SubmitAll(std::move(requests));
  }

  std::unique_lock<std::mutex> stall_{engine_.gate};
};

TEST_F(BackedUpTest, WhatIsCancelledWhileItWaitsNeverReachesTheEngine) {
  for (RequestId id = 1; id < kBatch; ++id) client_.session->Cancel(id);
  stall_.unlock();
  ASSERT_EQ(engine_.batches.Next().size(), 1);
  client_.session->Submit(kBatch + 1, {.max_tokens = 7});
  EXPECT_EQ(engine_.NextJob().request.max_tokens, 7);
  EXPECT_TRUE(engine_.cancels.empty());
}

TEST_F(BackedUpTest, MoreIsRefusedUntilThereIsRoom) {
  client_.session->Submit(kBatch + 1, {});
  for (RequestId id = 0; id < kBatch; ++id) client_.session->Cancel(id);
  client_.session->Submit(kBatch + 2, {.max_tokens = 7});
  stall_.unlock();
  ASSERT_EQ(engine_.NextJob().request.max_tokens, 7);
  const EngineOutput refusal = client_.outputs.Next();
  EXPECT_EQ(refusal.id, kBatch + 1);
  EXPECT_THAT(refusal.status,
              FailsWith(StatusCode::kResourceExhausted, "wait to be sent"));
}

}  // namespace
}  // namespace lockstep::testing
