// Close(), from any thread and any callback.

#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/services/text/methods_fixture.h"

namespace lockstep::testing {
namespace {

using Code = absl::StatusCode;

using CloseTest = MethodsTest;

TEST_F(CloseTest, CloseFreesTheEngineAndEndsEveryCall) {
  TokenStream stream = model().Generate("a", {});
  auto batch = model().StartBatchGenerate({"a", "b"}, {});
  for (int i = 0; i < 3; ++i) engine_->WaitForRequest();
  EXPECT_OK(model().Close());
  EXPECT_EQ(engine_.use_count(), 1);
  for (const absl::Status& error :
       {ErrorOf(std::move(stream)), batch.Take().status(),
        ErrorOf(model().Chat({}, {})), model().Classify({"a"}, {}).status(),
        model().BatchGenerate({"a"}, {}).status(),
        model().InspectAttention("a", {}).status(),
        model().Tokenize("a", {}).status(),
        model().Detokenize({1}, false).status(), model().Metrics().status()}) {
    EXPECT_THAT(error, FailsWith(Code::kUnavailable, "closed"));
  }
  EXPECT_OK(model().Close());
  EXPECT_EQ(model().Info().name, "scripted");
  EXPECT_EQ(model().Support(), TextSupport::kChat);
}

TEST_F(CloseTest, ACallbackThatCloseRunsMayCallClose) {
  TokenStream stream = model().Generate("a", {});
  engine_->WaitForRequest();
  absl::Status again = absl::UnknownError("it was not called");
  stream.OnReady([&] { again = model().Close(); });
  EXPECT_OK(model().Close());
  EXPECT_OK(again);
}

TEST_F(CloseTest, ACallbackOnATokenizingThreadMayJoinInAClose) {
  EngineTextModel& shared = model();
  std::optional<LongInputBlock> block(shared);
  TokenStream waiting = shared.Generate(Ids(4000), {});
  absl::Status again = absl::UnknownError("it was not called");
  waiting.OnReady([&] { again = shared.Close(); });
  std::jthread closer([&] { EXPECT_OK(shared.Close()); });
  while (shared.Metrics().ok()) std::this_thread::yield();
  block.reset();
  closer.join();
  EXPECT_OK(again);
}

TEST_F(CloseTest, ACallbackOnTheEnginesThreadCannotStartAClose) {
  TokenStream stream = model().Generate("a", {});
  const RequestId id = engine_->WaitForRequest().id;
  absl::Status refusal;
  stream.OnReady([&] { refusal = model().Close(); });
  engine_->Emit(id, {'x'});
  EXPECT_THAT(refusal, FailsWith(Code::kFailedPrecondition, "callback"));
  EXPECT_OK(model().Metrics());
}

TEST_F(CloseTest, CloseIsSafeAmongOtherCalls) {
  EngineTextModel& shared = model();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 2; ++i) {
    threads.emplace_back([&] {
      while (shared.Tokenize("a", {}).ok()) {
        shared.Generate("a", {});
        shared.StartClassify({"a", "b"}, {});
      }
    });
    threads.emplace_back([&] {
      EXPECT_THAT(shared.BatchGenerate({"a", "b"}, {}),
                  FailsWith(Code::kUnavailable, "closed"));
    });
  }
  while (shared.Metrics().value().cancelled_requests < 200) {
    std::this_thread::yield();
  }
  for (int i = 0; i < 2; ++i) {
    threads.emplace_back([&] {
      EXPECT_OK(shared.Close());
      EXPECT_EQ(engine_.use_count(), 1);
    });
  }
}

}  // namespace
}  // namespace lockstep::testing
