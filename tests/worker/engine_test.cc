#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "tests/support/engine_client.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_engine.h"
#include "worker/local_engine.h"

namespace lockstep {
namespace {

using testing::EngineClient;
using testing::FailsWith;
using testing::Outputs;
using testing::RunAlone;
using testing::RunTogether;
using testing::TinyModel;
using testing::TinyPrompt;
using testing::TokensOf;

TEST(LocalEngineTest, PromptsThatAreSubmittedTogetherShareOneStep) {
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(TinyModel()));
  const std::vector<EngineRequest> requests(
      40, {.prompt = {1, 2}, .max_tokens = 1});
  std::vector<size_t> step_sizes;
  RunTogether(*engine, requests, &step_sizes);
  EXPECT_THAT(step_sizes, ::testing::ElementsAre(40));
}

TEST(LocalEngineTest, MemoryCountsHeldPagesAndThePeakWhileOpen) {
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(TinyModel()));
  // Two layers of 3 KV heads, padded to 64 f16 values, and a page of history.
  constexpr int64_t kPage = 2 * 3 * 2 * 32 * 64 * 2 + 32 * 4;
  const EngineRequest brief = {.prompt = {1}, .max_tokens = 3};
  const int64_t one_page = RunAlone(*engine, brief).back().memory.active_bytes;
  EXPECT_GT(one_page, 180'000);  // The checkpoint's size.

  const Outputs beside = RunTogether(
      *engine, {brief, {.prompt = TinyPrompt(70, 0), .max_tokens = 1}})[0];
  EXPECT_EQ(beside.front().memory.active_bytes, one_page + 3 * kPage);
  EXPECT_EQ(beside.back().memory.active_bytes, one_page);
  EXPECT_EQ(beside.back().memory.peak_bytes, one_page + 3 * kPage);
  EXPECT_EQ(RunAlone(*engine, brief).back().memory.peak_bytes, one_page);
}

TEST(LocalEngineTest, ItsLoadTurnsWhileIdleAndDropsARequestBeforeItEnds) {
  EngineOptions options = TinyModel();
  options.max_running = 3;
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  EXPECT_EQ(engine->load().max_running, 3);
  RunAlone(*engine, {.prompt = {1}, .max_tokens = 3});
  const EngineLoad after = engine->load();
  EXPECT_EQ(after.running + after.waiting + after.held_pages, 0);
  EXPECT_GE(after.turns, 3);
  while (engine->load().turns < after.turns + 2) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST(LocalEngineTest, GivesHeadCountsAndOnRequestStepTimes) {
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(TinyModel()));
  EXPECT_EQ(engine->info().num_query_heads, 6);
  EXPECT_EQ(engine->info().num_kv_heads, 3);
  EXPECT_EQ(engine->info().head_dim, 38);

  const auto start = std::chrono::steady_clock::now();
  const auto answers = RunTogether(
      *engine, {{.prompt = {1}, .max_tokens = 9, .want_step_times = true},
                {.prompt = {1}, .max_tokens = 1}});
  std::chrono::nanoseconds total{};
  for (const EngineOutput& output : answers[0]) {
    EXPECT_GT(output.step_times.schedule.count(), 0);
    EXPECT_GT(output.step_times.compute.count(), 0);
    total += output.step_times.schedule + output.step_times.compute;
  }
  EXPECT_LT(total, std::chrono::steady_clock::now() - start);
  EXPECT_EQ(answers[1][0].step_times.compute.count(), 0);
}

TEST(LocalEngineTest, EightPenalizedRequestsOf200TokensFinishInACacheOf256) {
  EngineOptions options = TinyModel();
  options.kv_cache_tokens = 256;
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  // Equal ones share pages, so together they have more history than the cache.
  for (const int kinds : {8, 1}) {
    std::vector<EngineRequest> requests;
    requests.reserve(8);
    for (int i = 0; i < 8; ++i) {
      requests.push_back({.prompt = TinyPrompt(10, i % kinds),
                          .sampling = {.frequency_penalty = 0.5F},
                          .max_tokens = 190,
                          .logit_bias = {{i % kinds, 3}}});
    }
    const std::vector<Outputs> answers = RunTogether(*engine, requests);
    for (int i = 0; i < 8; ++i) {
      ASSERT_EQ(answers[i].size(), 190);
      EXPECT_EQ(TokensOf(answers[i]), TokensOf(RunAlone(*engine, requests[i])));
    }
  }
}

TEST(LocalEngineTest, Of2000MixedRequestsAThirdCancelledNoneKeepsAPage) {
  EngineOptions options = TinyModel();
  options.kv_cache_tokens = 512;
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  std::vector<EngineRequest> kinds;
  std::vector<std::vector<TokenId>> alone;
  for (int i = 0; i < 12; ++i) {
    kinds.push_back({.prompt = TinyPrompt(30 + 4 * i, i % 2),
                     .sampling = {.repeat_penalty = i % 3 == 0 ? 2.0F : 1.0F},
                     .max_tokens = 1 + i % 5,
                     .logit_bias = {{i, 2}}});
    alone.push_back(TokensOf(RunAlone(*engine, kinds.back())));
  }
  const EngineRequest probe = {.prompt = {1}, .max_tokens = 1};
  const int64_t idle = RunAlone(*engine, probe).back().memory.active_bytes;

  EngineClient client(*engine);
  std::mt19937 random(0);
  for (int wave = 0; wave < 40; ++wave) {
    std::vector<std::pair<RequestId, size_t>> open;
    for (int i = 0; i < 50; ++i) {
      const size_t kind = random() % kinds.size();
      open.emplace_back(client.Submit(kinds[kind]), kind);
    }
    for (const auto& [id, kind] : open) {
      if (id % 3 == 0) {
        client.Cancel(id);
      } else {
        ASSERT_EQ(TokensOf(client.Finish(id)), alone[kind]);
      }
    }
  }
  EXPECT_EQ(client.Run(probe).back().memory.active_bytes, idle);
  // It needs every page.
  EXPECT_OK(client.Run({.prompt = TinyPrompt(511, 5)}).back().status);
}

TEST(LocalEngineTest, SessionsKeepTheirOwnIdsAndABadRequestFailsAlone) {
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(TinyModel()));
  EngineClient first(*engine);
  EngineClient second(*engine);
  const RequestId good = first.Submit({.prompt = {1, 2}, .max_tokens = 40});
  EXPECT_THAT(second.Run({.prompt = {331}}).back().status,
              FailsWith(absl::StatusCode::kInvalidArgument, "id 331"));
  const std::vector<EngineOutput> outputs = first.Finish(good);
  ASSERT_EQ(outputs.size(), 40);
  EXPECT_EQ(outputs.back().finish_reason, FinishReason::kLength);
  EXPECT_EQ(outputs.back().position, 41);
}

TEST(LocalEngineTest, ACancelledRequestTakesNoFurtherStep) {
  EngineOptions options = TinyModel();
  options.max_running = 1;
  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  std::vector<RequestId> heard;
  std::promise<void> done;
  std::unique_ptr<EngineSession> session;
  session = engine->OpenSession([&](const std::vector<EngineOutput>& outputs) {
    heard.push_back(outputs.front().id);
    if (heard.size() == 2) {
      session->Submit(2, {.prompt = {1}});
      session->Submit(3, {.prompt = {1}, .max_tokens = 1});
      session->Cancel(1);
      session->Cancel(2);
    }
    if (outputs.front().id == 3) done.set_value();
  });
  session->Submit(1, {.prompt = {1}});
  done.get_future().wait();
  EXPECT_THAT(heard, ::testing::ElementsAre(1, 1, 3));
}

TEST(LocalEngineTest, AFailedStepEndsOpenAndLaterRequests) {
  ASSERT_OK_AND_ASSIGN(auto shard, Shard::Load(TinyModel(), 0, 1));
  const auto solo = ops::NewSoloCommunicator();
  solo->Abort(absl::InternalError("rank 7 is gone"));
  std::atomic<int> failures = 0;
  auto engine = StartLocalEngine(std::move(shard), *solo,
                                 [&](const absl::Status&) { ++failures; });
  for (int request = 0; request < 2; ++request) {
    EXPECT_THAT(EngineClient(*engine).Run({.prompt = {1}}).back().status,
                FailsWith(absl::StatusCode::kUnavailable, "rank 7 is gone"));
  }
  engine.reset();
  EXPECT_EQ(failures, 1);
}

}  // namespace
}  // namespace lockstep
