// What counts against --max-bulk-bytes, and for how long.

#include <numeric>
#include <string>
#include <vector>

#include "core/token_channel.h"
#include "services/text/request_error.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::SizeIs;
using Code = absl::StatusCode;

using BulkBudgetTest = ByteModelTest;

TEST_F(BulkBudgetTest, RecurrentLayersTakeNoneOfTheBulkBudget) {
  engine_->engine_info.num_recurrent_layers = 2;
  // A position takes the one other layer's 6 heads of 5 floats.
  limits_.max_bulk_bytes = int64_t{8} * 6 * 5 * sizeof(float);
  EXPECT_TRUE(IsTooLarge(model().InspectAttention(Ids(9), {}).status()));
  const auto fits = model().StartInspectAttention(Ids(8), {});
  EXPECT_THAT(engine_->WaitForRequest().request.prompt, SizeIs(8));
}

TEST_F(BulkBudgetTest, BulkIsHeldUntilItsReaderLetsGo) {
  limits_.max_bulk_bytes = 2 * 320 * sizeof(float);
  const auto is_busy = [](const absl::Status& error) {
    return absl::IsResourceExhausted(error) && !IsTooLarge(error);
  };
  for (const absl::Status& never :
       {model().Classify({"a", "b", "c"}, {.logits = true}).status(),
        // A position takes 3 layers of 6 heads of 5 floats: 360 bytes.
        model().InspectAttention(Ids(8), {}).status(),
        ErrorOf(model().Generate(Ids(100), {.prompt_logprobs = 0})),
        model()
            .Tokenize(std::string(600, 'a'), {.with_pieces = true})
            .status()}) {
    EXPECT_THAT(never, FailsWith(Code::kResourceExhausted, "--max-bulk-bytes"));
    EXPECT_TRUE(IsTooLarge(never));
  }
  {
    auto taken = model().StartClassify({"a", "b"}, {.logits = true});
    for (int i = 0; i < 2; ++i) {
      engine_->Emit(engine_->WaitForRequest().id, {'x'}, FinishReason::kLength);
    }
    EXPECT_OK(taken.Take());
    EXPECT_TRUE(is_busy(model().InspectAttention(Ids(7), {}).status()));
  }
  {
    const TokenStream open = model().Generate("a", {.prompt_logprobs = 0});
    engine_->WaitForRequest();
    EXPECT_TRUE(
        is_busy(model().Classify({"a", "b"}, {.logits = true}).status()));
  }
  const auto fits = model().StartInspectAttention(Ids(7), {});
  EXPECT_THAT(engine_->WaitForRequest().request.prompt, SizeIs(7));
}

TEST_F(BulkBudgetTest, ABatchsAnswersTogetherAreBulk) {
  // A server was measured to take this much for a token with 20 alternatives.
  limits_.max_bulk_bytes = int64_t{100} * 3900;
  auto pending = model().StartBatchGenerate({"a", "b"}, {.logprobs = 20});
  const TokenScores scores = {.top = std::vector<TokenScores::Entry>(20)};
  RequestId id = 0;
  for (int prompt = 0; prompt < 2; ++prompt) {
    id = engine_->WaitForRequest().id;
    for (int i = 0; i < 400; ++i) {
      engine_->Send({.id = id, .token = 'x', .scores = scores});
    }
    engine_->Emit(id, {kEos}, FinishReason::kStop);
  }
  const std::vector<BatchResult> results = pending.Take().value();
  EXPECT_OK(results[0].outcome->status);
  EXPECT_TRUE(IsTooLarge(results[1].outcome->status));
  EXPECT_NEAR(results[0].tokens.size() + results[1].tokens.size(),
              TokenChannel::kMaxUnreadTokens + 100, 10);
  EXPECT_TRUE(engine_->WasCancelled(id));
}

TEST_F(BulkBudgetTest, OrdinaryWorkFitsInTheDefaultBulkBudget) {
  // A 64th of the budget, for a 64th of 1,024 answers of 1,024 tokens, and then
  // of 256 scored prompts of 2,048.
  limits_.max_bulk_bytes /= 64;
  {
    auto batch = model().StartBatchGenerate(std::vector<Prompt>(16, "a"), {});
    for (int i = 0; i < 16; ++i) {
      engine_->Emit(engine_->WaitForRequest().id, Ids(1024, 'x'),
                    FinishReason::kLength);
    }
    const std::vector<BatchResult> results = batch.Take().value();
    EXPECT_OK(results.back().outcome->status);
  }
  const auto scoring = model().StartBatchGenerate(
      std::vector<Prompt>(4, Ids(2048)), {.prompt_logprobs = 1});
  EXPECT_THAT(engine_->WaitForRequest().request.prompt, SizeIs(2048));
}

TEST_F(BulkBudgetTest, LargeOptionsAreBulkWhileTheirRequestsAreOpen) {
  engine_->engine_info.vocab_size = 20'000;
  limits_.max_bulk_bytes = 200 << 10;
  Ids banned(16'384);  // 128 KiB for each request.
  std::iota(banned.begin(), banned.end(), 0);
  const GenerateOptions biased = {.suppress_tokens = banned};
  // Its tables take 160 KiB.
  const GenerateOptions stopped = {.stop_strings =
                                       std::vector(32, std::string(1024, 'a'))};
  {
    const TokenStream open = model().Generate("a", biased);
    engine_->WaitForRequest();
    for (const GenerateOptions& options : {biased, stopped}) {
      TokenStream refused = model().Generate("b", options);
      // This follows it on the same thread.
      ASSERT_OK(model().Detokenize(Ids(5000), false));
      const StreamChunk chunk = refused.Poll();
      ASSERT_TRUE(chunk.outcome.has_value());
      EXPECT_THAT(chunk.outcome->status,
                  FailsWith(Code::kResourceExhausted, "--max-bulk-bytes"));
      EXPECT_FALSE(IsTooLarge(chunk.outcome->status));
    }
  }
  EXPECT_TRUE(IsTooLarge(model().BatchGenerate({"a", "b"}, biased).status()));
  EXPECT_THAT(RequestFor(biased).logit_bias, SizeIs(banned.size()));
}

TEST_F(BulkBudgetTest, SmallOptionsNeedNoBulkBudget) {
  limits_.max_bulk_bytes = 0;
  Ids banned(300);
  std::iota(banned.begin(), banned.end(), 0);
  EXPECT_THAT(RequestFor({.suppress_tokens = banned, .stop_strings = {"STOP"}})
                  .logit_bias,
              SizeIs(300));
}

}  // namespace
}  // namespace lockstep::testing
