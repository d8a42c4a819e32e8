#include <atomic>
#include <cstdlib>
#include <future>

#include "tests/support/engine_client.h"
#include "tests/support/status_matchers.h"
#include "worker/local_engine.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// ASan has a `new` of its own, and tells of each call through this hook.
#ifdef __SANITIZE_ADDRESS__
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) {
  ++allocations;
}
#else
void* operator new(size_t bytes) {
  ++allocations;
  void* const memory = std::malloc(bytes);
  if (memory == nullptr) std::abort();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
#endif

namespace lockstep {
namespace {

using testing::EngineClient;
using testing::FailsWith;

EngineOptions TinyModel() {
  return {.model_folder = LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/qwen3",
          .threads = 2};
}

TEST(ShardTest, RunningASteadyDecodeStepCallsNoAllocator) {
  ASSERT_OK_AND_ASSIGN(const auto shard, Shard::Load(TinyModel(), 0, 1));
  const auto solo = ops::NewSoloCommunicator();
  StepPlan plan = {
      .chunks = {{.token_count = 1,
                  .samples = true,
                  .sampling = {.temperature = 1, .top_k = 9, .top_p = 0.9F}}},
      .tokens = {5},
      .pages = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}};
  StepResult result;
  const auto run = [&] {
    return shard->Start(plan, *solo).ok() && shard->Finish(*solo, result).ok();
  };
  ASSERT_TRUE(run());
  ASSERT_GT(allocations, 0);

  const int64_t before = allocations;
  bool all_ok = true;
  while (++plan.chunks[0].first_position < 300) {
    all_ok &= run();
  }
  EXPECT_EQ(allocations - before, 0);
  EXPECT_TRUE(all_ok);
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
