// Classify(), BatchGenerate() and InspectAttention().

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "services/text/request_error.h"
#include "tests/services/text/methods_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::SizeIs;
using Code = absl::StatusCode;

using BatchTest = MethodsTest;

TEST_F(BatchTest, ClassifySubmitsOnceAndAnswersInOrder) {
  auto pending = model().StartClassify({"a", Ids{7, 8, 9}}, {.logits = true});
  const auto [first_id, first] = engine_->WaitForRequest();
  const auto [second_id, second] = engine_->WaitForRequest();
  EXPECT_EQ(engine_->LargestSubmission(), 2);
  EXPECT_THAT(first.prompt, ElementsAre(kBos, 'a'));
  EXPECT_EQ(second.max_tokens, 1);
  EXPECT_TRUE(second.want_logits);
  engine_->Send({.id = second_id,
                 .token = 'y',
                 .finish_reason = FinishReason::kLength,
                 .logits = {2}});
  engine_->Send({.id = first_id,
                 .token = kEos,
                 .finish_reason = FinishReason::kStop,
                 .logits = {1}});
  EXPECT_THAT(pending.Take().value(),
              ElementsAre(FieldsAre(Token{kEos, ""}, ElementsAre(1)),
                          FieldsAre(Token{'y', "y"}, ElementsAre(2))));
  const GenerateMetrics last = model().Metrics().value().last.value();
  EXPECT_EQ(last.prompt_tokens, 5);
  EXPECT_EQ(last.generated_tokens, 2);
}

TEST_F(BatchTest, AnyFailureFailsClassifyAndStopsTheRest) {
  const absl::Status refused =
      model().Classify({"a", std::string(5000, 'a')}, {}).status();
  EXPECT_THAT(refused, FailsWith(Code::kInvalidArgument, "prompts[1]: "));
  EXPECT_TRUE(IsPastContext(refused));
  EXPECT_THAT(model().Classify({}, {}),
              FailsWith(Code::kInvalidArgument, "empty"));

  auto pending = model().StartClassify({"x", "y"}, {});
  const auto [first_id, first] = engine_->WaitForRequest();
  EXPECT_THAT(first.prompt, ElementsAre(kBos, 'x'));
  engine_->Fail(engine_->WaitForRequest().id, absl::UnavailableError("lost"));
  EXPECT_THAT(pending.Take(),
              FailsWith(Code::kUnavailable, "prompts[1]: lost"));
  EXPECT_TRUE(engine_->WasCancelled(first_id));
  EXPECT_THAT(Counts(), ElementsAre(0, 0, 0, 0, 0, 4));
}

TEST_F(BatchTest, EachPromptOfABatchFailsAlone) {
  auto pending = model().StartBatchGenerate({"a", Ids{999}, "\xFF", "b", "c"},
                                            {.stop_strings = {"STOP"}});
  const auto [first_id, first] = engine_->WaitForRequest();
  const auto [fourth_id, fourth] = engine_->WaitForRequest();
  const RequestId fifth_id = engine_->WaitForRequest().id;
  EXPECT_NE(first.sampling.seed, fourth.sampling.seed);
  engine_->Emit(fourth_id, Spell("ySTO"));
  engine_->Fail(fourth_id, absl::UnavailableError("lost"));
  engine_->Emit(first_id, Spell("PxSTOP"));
  // Longer than a stream's reader may fall behind.
  engine_->Emit(fifth_id, Ids(600, 'z'), FinishReason::kLength);

  const std::vector<BatchResult> results = pending.Take().value();
  ASSERT_THAT(results, SizeIs(5));
  EXPECT_EQ(results[0].text, "Px");
  EXPECT_EQ(results[0].outcome->seed, first.sampling.seed);
  EXPECT_THAT(results[1].outcome->status,
              FailsWith(Code::kInvalidArgument, "999"));
  EXPECT_THAT(results[2].outcome->status,
              FailsWith(Code::kInvalidArgument, "UTF-8"));
  EXPECT_EQ(results[3].text, "ySTO");
  EXPECT_THAT(results[3].outcome->status,
              FailsWith(Code::kUnavailable, "lost"));
  EXPECT_EQ(results[4].text, std::string(600, 'z'));
  EXPECT_THAT(Counts(), ElementsAre(0, 1, 1, 0, 0, 3));
  EXPECT_EQ(model().Metrics().value().last->generated_tokens, 605);

  EXPECT_THAT(model().BatchGenerate({Ids{}}, {}).value(), SizeIs(1));
}

TEST_F(BatchTest, DroppingABatchCancelsItsRequests) {
  std::array<RequestId, 2> ids = {};
  {
    const auto pending = model().StartBatchGenerate({"a", "b"}, {});
    for (RequestId& id : ids) id = engine_->WaitForRequest().id;
  }
  for (const RequestId id : ids) EXPECT_TRUE(engine_->WasCancelled(id));
  EXPECT_THAT(Counts(), ElementsAre(0, 0, 0, 0, 2, 0));
}

TEST_F(BatchTest, ABigBatchWaitsApartAndNoticesCancellation) {
  {
    const LongInputBlock block(model());
    auto batch = model().StartBatchGenerate(std::vector<Prompt>(100, "b"), {});
    EXPECT_THAT(RequestFor({}).prompt, ElementsAre(kBos, 'a'));
    batch.Cancel();
    EXPECT_THAT(batch.Take(), FailsWith(Code::kCancelled, ""));
  }
  // It comes after the batch, on the same thread.
  EXPECT_THAT(RequestFor({}, Ids(4000)).prompt, SizeIs(4000));
  EXPECT_THAT(Counts(), ElementsAre(0, 0, 0, 0, 102, 0));
}

TEST_F(BatchTest, OptionsCountTowardsWhatMayWait) {
  const LongInputBlock block(model());
  // Each prompt needs its own 128 KiB copy.
  const GenerateOptions options = {.suppress_tokens = Ids(16384)};
  const std::vector<Prompt> prompts(600, "a");
  const auto waiting = model().StartBatchGenerate(prompts, options);
  const absl::Status busy = model().BatchGenerate(prompts, options).status();
  EXPECT_THAT(busy, FailsWith(Code::kResourceExhausted, "waiting"));
  EXPECT_FALSE(IsTooLarge(busy));
  EXPECT_TRUE(IsTooLarge(
      model().BatchGenerate(std::vector<Prompt>(1024, "a"), options).status()));
}

TEST_F(BatchTest, InspectAttentionGivesTheEnginesSnapshot) {
  const AttentionSnapshot snapshot = {.model_type = "llama",
                                      .layers = {{.keys = {{1, 2}}}}};
  for (const auto& [queries, parts] :
       {std::pair{false, AttentionParts::kKeys},
        {true, AttentionParts::kKeysAndQueries}}) {
    auto pending = model().StartInspectAttention("a", {.queries = queries});
    const auto [id, request] = engine_->WaitForRequest();
    EXPECT_EQ(request.attention, parts);
    EXPECT_EQ(request.max_tokens, 1);
    engine_->Send({.id = id,
                   .finish_reason = FinishReason::kLength,
                   .attention = std::make_shared<AttentionSnapshot>(snapshot)});
    EXPECT_EQ(pending.Take().value(), snapshot);
  }
  EXPECT_THAT(model().InspectAttention(Ids{}, {}),
              FailsWith(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(model().Info(),
              FieldsAre(_, _, _, _, _, _, _, _, _, _, 4, 2, 5, 0, 0));
}

}  // namespace
}  // namespace lockstep::testing
