#include "worker/shard.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_engine.h"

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

void ExpectNoAllocationsInSteadySteps(StepPlan plan) {
  EngineOptions options = testing::TinyModel();
  options.threads = 2;
  ASSERT_OK_AND_ASSIGN(const auto shard, Shard::Load(options, 0, 1));
  const auto solo = ops::NewSoloCommunicator();
  plan.tokens = {5};
  plan.pages = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  StepResult result;
  const auto run = [&] {
    return shard->Start(plan, *solo).ok() && shard->Finish(*solo, result).ok();
  };
  ASSERT_TRUE(run() && run());  // Steps take turns with two sets of buffers.
  ASSERT_GT(allocations, 0);
#ifdef __SANITIZE_ADDRESS__
  // ASan allocates as it starts a thread, and the steps did not wait for that.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
#endif

  const int64_t before = allocations;
  bool all_ok = true;
  while (++plan.chunks[0].first_position < 300) {
    all_ok &= run();
  }
  EXPECT_EQ(allocations - before, 0);
  EXPECT_TRUE(all_ok);
}

TEST(ShardTest, RunningASteadyDecodeStepCallsNoAllocator) {
  ExpectNoAllocationsInSteadySteps(
      {.chunks = {
           {.token_count = 1,
            .samples = true,
            .sampling = {.temperature = 1, .top_k = 9, .top_p = 0.9F}}}});
}

TEST(ShardTest, NorDoesOneWithPenaltiesBiasesAndALogprob) {
  ExpectNoAllocationsInSteadySteps(
      {.chunks = {{.token_count = 1,
                   .samples = true,
                   .sampling = {.repeat_penalty = 2},
                   .history_count = 2,
                   .bias_count = 1,
                   .sends_biases = true,
                   .top_logprobs = 0}},
       .history = {3, 4},
       .biases = {{7, 1}}});
}

}  // namespace
}  // namespace lockstep
