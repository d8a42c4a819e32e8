#include "worker/rpc/paced_session.h"

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/played_engine.h"

namespace lockstep {
namespace {

using ::absl::StatusCode;
using ::lockstep::testing::FailsWith;
using ::lockstep::testing::PlayedEngine;
using ::testing::ElementsAre;

// Any bulk data fills this session's queue.
class PacedSessionTest : public ::testing::Test {
 protected:
  PlayedEngine::Job Start(uint64_t request, const EngineRequest& fields) {
    CHECK(session_.SubmitAll({{{request, 0}, fields}}).ok());
    return engine_.NextJob();
  }

  // A request that stays open, and whose first logits wait in the queue.
  PlayedEngine::Job FillQueue() {
    PlayedEngine::Job job = Start(0, {.want_logits = true});
    job.Emit({.token = 1, .logits = {1}});
    return job;
  }

  std::optional<PacedSession::Step> Take() {
    return session_.Take(std::chrono::seconds(0));
  }

  EngineOutput TakeOne() {
    const PacedSession::Step step = Take().value();
    CHECK(step.size() == 1);
    return step.front().second;
  }

  PlayedEngine engine_;
  int overflows_ = 0;
  PacedSession session_{
      engine_,
      {.queued_outputs = 8, .queued_bulk_bytes = 1, .paused_requests = 2},
      [this] { ++overflows_; }};
};

TEST_F(PacedSessionTest, ReplaysAfterTheLastTokenKeptAndHidesIt) {
  PlayedEngine::Job job = Start(1, {.prompt = {4, 5},
                                    .want_logits = true,
                                    .prompt_logprobs = 0,
                                    .attention = AttentionParts::kKeys});
  job.Emit({.token = 6, .logits = {6}, .memory = {90, 50}});
  job.Emit({.token = 7, .logits = {7}});
  EXPECT_EQ(engine_.cancels.Next(), job.id);
  job.Emit({.token = 8, .logits = {8}});  // It was on its way.
  EXPECT_TRUE(engine_.batches.empty());

  EXPECT_EQ(TakeOne().token, 6);
  PlayedEngine::Job replay = engine_.NextJob();
  EXPECT_NE(replay.id, job.id);
  EXPECT_THAT(replay.request.generated, ElementsAre(6));
  EXPECT_EQ(replay.request.prompt_logprobs, std::nullopt);
  EXPECT_EQ(replay.request.attention, AttentionParts::kNone);

  replay.Emit(
      {.token = 7, .cached_tokens = 2, .logits = {7}, .memory = {60, 55}});
  const EngineOutput output = TakeOne();
  EXPECT_EQ(output.position, 3);
  EXPECT_EQ(output.cached_tokens, 0);
  EXPECT_EQ(output.memory.peak_bytes, 90);
  EXPECT_EQ(output.memory.active_bytes, 55);
}

TEST_F(PacedSessionTest, DroppedPromptScoresAreAskedForAgainTogether) {
  FillQueue();
  for (const uint64_t request : {1, 2}) {
    Start(request, {.prompt = {4, 5}, .prompt_logprobs = 3})
        .Emit({.finish_reason = FinishReason::kLength, .prompt_scores = {{}}});
  }
  ASSERT_OK(session_.SubmitAll({{{3, 0}, {.want_logits = true}}}));

  EXPECT_EQ(TakeOne().token, 1);
  EXPECT_THAT(TakeOne().status,
              FailsWith(StatusCode::kResourceExhausted, "2 requests"));
  const std::vector<PlayedEngine::Job> replays = engine_.batches.Next();
  ASSERT_EQ(replays.size(), 2);
  EXPECT_EQ(replays[0].request.prompt_logprobs, 3);
  EXPECT_TRUE(replays[0].request.generated.empty());
}

TEST_F(PacedSessionTest, TokensAfterThePromptScoresAreNeverReplayed) {
  PlayedEngine::Job job = Start(1, {.prompt = {4, 5}, .prompt_logprobs = 0});
  job.Emit({.token = 0, .prompt_scores = {{}}});
  for (TokenId token = 1; token < 5; ++token) job.Emit({.token = token});
  for (TokenId token = 0; token < 5; ++token) EXPECT_EQ(TakeOne().token, token);
  EXPECT_TRUE(engine_.cancels.empty());
  EXPECT_TRUE(engine_.batches.empty());
}

TEST_F(PacedSessionTest, ACancelledRequestIsNeitherSentNorReplayed) {
  FillQueue().Emit({.logits = {2}});
  session_.Cancel({0, 0});
  EXPECT_TRUE(Take().value().empty());
  EXPECT_TRUE(engine_.batches.empty());
}

TEST_F(PacedSessionTest, GivesUpAReaderThatLeavesTooManyTokens) {
  PlayedEngine::Job job = Start(1, {});
  for (int i = 0; i < 8; ++i) job.Emit({});
  EXPECT_EQ(overflows_, 0);
  for (int i = 0; i < 2; ++i) job.Emit({});
  EXPECT_EQ(overflows_, 1);
  EXPECT_FALSE(Take().has_value());
}

TEST_F(PacedSessionTest, WithNoRoomForBulkDataRefusesToAskForIt) {
  PacedSession plain(engine_, {.queued_bulk_bytes = 0}, [] {});
  ASSERT_OK(plain.SubmitAll({{{1, 0}, {.want_logits = true}}, {{2, 0}, {}}}));
  EXPECT_FALSE(engine_.NextJob().request.want_logits);
  EXPECT_THAT(plain.Take(std::chrono::seconds(0)).value().at(0).second.status,
              FailsWith(StatusCode::kInvalidArgument, "BulkSession"));
}

// Its time is never up, so only a reason to stop gathering ends a Take().
class GatheringTest : public ::testing::Test {
 protected:
  GatheringTest() {
    CHECK(session_.SubmitAll({{{0, 0}, {}}}).ok());
    job_ = engine_.NextJob();
    for (int i = 0; i < 2; ++i) job_.Emit({});
    CHECK(session_.Take(kNever).value().size() == 2);
    taken_ = std::async([this] { return session_.Take(kNever); });
    job_.Emit({});
    EXPECT_EQ(taken_.wait_for(std::chrono::milliseconds(20)),
              std::future_status::timeout);
  }
  ~GatheringTest() override { session_.Close(); }

  size_t TakenOutputs() {
    CHECK(taken_.wait_for(testing::kHangGuard) == std::future_status::ready);
    return taken_.get().value().size();
  }

  static constexpr std::chrono::hours kNever{1};
  PlayedEngine engine_;
  PacedSession session_{engine_, {.gather_time = kNever}, [] {}};
  PlayedEngine::Job job_;
  std::future<std::optional<PacedSession::Step>> taken_;
};

TEST_F(GatheringTest, EndsAtALastToken) {
  job_.Emit({.finish_reason = FinishReason::kLength});
  EXPECT_EQ(TakenOutputs(), 2);
}

TEST_F(GatheringTest, EndsAtAnotherRequestsFirstToken) {
  ASSERT_OK(session_.SubmitAll({{{1, 0}, {}}}));
  engine_.NextJob().Emit({});
  EXPECT_EQ(TakenOutputs(), 2);
}

TEST_F(GatheringTest, EndsAtTheMostSteps) {
  for (size_t i = 0; i < PacedSession::kMostGatheredSteps; ++i) job_.Emit({});
  EXPECT_EQ(TakenOutputs(), PacedSession::kMostGatheredSteps);
  // The reader's patience ends it too.
  EXPECT_EQ(session_.Take(std::chrono::milliseconds(1)).value().size(), 1);
}

TEST_F(PacedSessionTest, ATokenThatNoOtherFollowsLeavesWhenTheTimeIsUp) {
  PacedSession session(engine_, {.gather_time = std::chrono::milliseconds(20)},
                       [] {});
  ASSERT_OK(session.SubmitAll({{{1, 0}, {}}}));
  PlayedEngine::Job job = engine_.NextJob();
  for (int i = 0; i < 2; ++i) job.Emit({});
  EXPECT_EQ(session.Take(std::chrono::hours(1)).value().size(), 2);
  job.Emit({});
  EXPECT_EQ(session.Take(std::chrono::hours(1)).value().size(), 1);
}

}  // namespace
}  // namespace lockstep
