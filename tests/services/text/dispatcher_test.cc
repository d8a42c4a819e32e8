// How the engine's thread is kept free of slow work.

#include <future>
#include <thread>
#include <vector>

#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::SizeIs;

using DispatcherTest = ByteModelTest;

TEST_F(DispatcherTest, ALongPromptsScoresHoldUpNoOtherStream) {
  TokenStream other = model().Generate("a", {});
  const RequestId other_id = engine_->WaitForRequest().id;
  TokenStream scored = model().Generate(Ids(999, 'p'), {.prompt_logprobs = 20});
  const RequestId id = engine_->WaitForRequest().id;
  std::promise<bool> on_engine_thread;
  std::promise<void> release;
  scored.OnReady([&, released = release.get_future().share(),
                  engine_thread = std::this_thread::get_id()] {
    const bool same = std::this_thread::get_id() == engine_thread;
    on_engine_thread.set_value(same);
    if (!same) released.wait();
  });
  const TokenScores scores = {-1, std::vector<TokenScores::Entry>(20, {'q'})};
  engine_->Send(
      {.id = id, .token = 'x', .prompt_scores = std::vector(998, scores)});
  engine_->Emit(id, {'y'});
  EXPECT_FALSE(on_engine_thread.get_future().get());

  // More than a reader may leave unread, so that the backlog ends in a pause.
  engine_->Emit(id, Ids(600, 'z'), FinishReason::kLength);
  engine_->Emit(other_id, {'o'});
  EXPECT_EQ(other.Poll().text, "o");
  release.set_value();
  ASSERT_TRUE(engine_->WaitForCancel(id));
  scored.begin();  // It takes what has come, which resumes the request.
  const auto [replay_id, replay] = engine_->WaitForRequest();
  engine_->Emit(replay_id, Ids(602 - replay.generated.size(), 'z'),
                FinishReason::kLength);
  Ids expected = {'x', 'y'};
  expected.resize(602, 'z');
  EXPECT_EQ(IdsOf(ReadAll(scored)), expected);
  ASSERT_THAT(scored.prompt_tokens(), SizeIs(999));
  EXPECT_EQ(scored.prompt_tokens().back().logprobs->top.back().piece, "q");
}

}  // namespace
}  // namespace lockstep::testing
