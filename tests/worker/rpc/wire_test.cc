// What requests and outputs keep on their way between router and worker.

#include <chrono>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "protos/rpc/endpoint.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/remote_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

std::vector<float> Ramp(size_t size, float first) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

using WireTest = RemoteTest;
using WireStreamTest = EitherStreamTest;

INSTANTIATE_TEST_SUITE_P(Bulk, WireStreamTest, ::testing::Bool());

TEST_F(WireTest, DescribesTheModelWithAssetsOfAnySizeAndEncoding) {
  const auto& [name, type, device, fingerprint, vocabulary, layers, hidden,
               context, ranks, eos, heads, kv_heads, head_dim, images,
               recurrent, bits, group] = remote_->info();
  EXPECT_THAT(std::tie(name, type, device, fingerprint, vocabulary, layers,
                       hidden, context, ranks, eos),
              FieldsAre("name", "llama", "cpu", "print", 12, 3, 20, 16, 5,
                        ElementsAre(7)));
  EXPECT_THAT(
      std::tie(heads, kv_heads, head_dim, images, recurrent, bits, group),
      FieldsAre(8, 2, 64, std::nullopt, 1, 4, 32));
  engine_.engine_info.image_format = {
      4, 3, ImageFormat::Filter::kBicubic, 2, 9, 10, 11, "\n"};
  EXPECT_EQ(Worker(engine_).Connect()->info().image_format,
            engine_.engine_info.image_format);
  const std::string large(40 << 20, '\xff');
  engine_.assets = {large, "b", "c", "d", "e", "\xff", "g", "h"};
  ASSERT_OK_AND_ASSIGN(const TextAssets assets, remote_->ReadTextAssets());
  EXPECT_TRUE(assets.tokenizer_json == large);
  EXPECT_THAT(assets,
              FieldsAre(::testing::_, "b", "c", "d", "e", "\xff", "g", "h"));
}

// Like FieldsAre(), which takes at most 16, the binding stops compiling when
// the struct gains a field.
TEST_F(WireTest, CarriesEveryFieldOfARequest) {
  constexpr float kBan = -std::numeric_limits<float>::infinity();
  const auto pixels =
      std::make_shared<ImagePixels>(std::vector<uint8_t>{'a', 'b', 'c'});
  client_.session->Submit(
      7, {.prompt = {1, 2},
          .generated = {3},
          .sampling = {0.5F, 4, 0.25F, ~uint64_t{0}, 0.125F, 2, -1, 1.5F},
          .max_tokens = 5,
          .stop_tokens = {6},
          .use_prefix_cache = false,
          .want_logits = true,
          .logit_bias = {{8, kBan}, {9, 3}},
          .min_tokens = 10,
          .thinking = {11, 12, 13, true, 14, -1},
          .logprobs = 0,
          .prompt_logprobs = 14,
          .attention = AttentionParts::kKeysAndQueries,
          .want_step_times = true,
          .log_id = "id \xff",
          .moved = true,
          .images = {{1, pixels}}});
  const auto [prompt, generated, sampling, max_tokens, stop_tokens,
              use_prefix_cache, want_logits, logit_bias, min_tokens, thinking,
              logprobs, prompt_logprobs, attention, want_step_times, log_id,
              moved, images] = engine_.NextJob().request;
  ASSERT_THAT(images, ElementsAre(FieldsAre(1, ::testing::NotNull())));
  EXPECT_EQ(images[0].pixels->rgb(), pixels->rgb());
  EXPECT_EQ(images[0].pixels->digest(), pixels->digest());
  EXPECT_THAT(
      std::tie(prompt, generated, sampling, max_tokens, stop_tokens,
               use_prefix_cache, want_logits, logit_bias, min_tokens, thinking,
               logprobs, prompt_logprobs, attention, want_step_times, log_id,
               moved),
      FieldsAre(ElementsAre(1, 2), ElementsAre(3),
                FieldsAre(0.5F, 4, 0.25F, ~uint64_t{0}, 0.125F, 2, -1, 1.5F), 5,
                ElementsAre(6), false, true,
                ElementsAre(TokenBias{8, kBan}, TokenBias{9, 3}), 10,
                FieldsAre(11, 12, 13, true, 14, -1), 0, 14,
                AttentionParts::kKeysAndQueries, true, "id \xff", true));

  client_.session->Submit(8, {.attention = AttentionParts::kKeys});
  const EngineRequest plain = engine_.NextJob().request;
  EXPECT_EQ(plain.attention, AttentionParts::kKeys);
  EXPECT_FALSE(plain.logprobs || plain.prompt_logprobs || plain.want_logits);
}

TEST_P(WireStreamTest, CarriesEverySmallFieldOfAnOutput) {
  using std::chrono::nanoseconds;
  client_.session->Submit(7, Request({1, 2, 3}));
  Job job = engine_.NextJob();
  EXPECT_EQ(remote_->open_requests(), 1);
  const TokenScores scores{-0.5F, {{4, -0.25F}, {9, -0.5F}}};
  job.Emit({.token = 9,
            .cached_tokens = 2,
            .scores = scores,
            .forced = true,
            .step_times = {nanoseconds(5), nanoseconds(6)},
            .memory = {int64_t{1} << 40, 8}});
  job.Emit({.finish_reason = FinishReason::kStop});

  EXPECT_THAT(client_.outputs.Next(),
              FieldsAre(7, absl::OkStatus(), 9, 3, std::nullopt, 2, IsEmpty(),
                        scores, true, FieldsAre(nanoseconds(5), nanoseconds(6)),
                        FieldsAre(int64_t{1} << 40, 8), IsEmpty(), nullptr));
  const EngineOutput last = client_.outputs.Next();
  EXPECT_EQ(last.finish_reason, FinishReason::kStop);
  EXPECT_FALSE(last.scores.has_value());
  EXPECT_EQ(remote_->open_requests(), 0);
}

TEST_F(WireTest, CarriesBulkDataOfManyPiecesAndThenMoreTokens) {
  EngineOutput sent{
      .token = 1,
      .logits = Ramp(150'000, 0),
      .attention = std::make_shared<AttentionSnapshot>(AttentionSnapshot{
          "qwen3",
          5,
          6,
          2,
          1,
          {{.keys = {Ramp(200'000, 1), Ramp(3, 2)}, .queries = {Ramp(9, 3)}},
           {.index = 3},
           {.keys = {{}, Ramp(1 << 16, 4)}, .index = 7}}})};
  for (const float value : Ramp(2500, -2500)) {
    sent.prompt_scores.push_back({value, {{3, value / 2}}});
  }
  client_.session->Submit(1, {.want_logits = true});
  Job job = engine_.NextJob();
  job.Deliver({job.Stamp(sent), job.Stamp({.token = 2, .logits = {5}})});

  const EngineOutput first = client_.outputs.Next();
  EXPECT_TRUE(first.logits == sent.logits);
  EXPECT_TRUE(first.prompt_scores == sent.prompt_scores);
  EXPECT_TRUE(first.attention && *first.attention == *sent.attention);
  const EngineOutput second = client_.outputs.Next();
  EXPECT_THAT(second.logits, ElementsAre(5));
  EXPECT_TRUE(second.prompt_scores.empty() && second.attention == nullptr);
}

TEST_F(WireTest, LayersWithoutAnIndexAreNumberedInOrder) {
  auto snapshot = std::make_shared<AttentionSnapshot>();
  snapshot->layers.resize(3);
  client_.session->Submit(1, {.attention = AttentionParts::kKeys});
  engine_.NextJob().Emit({.attention = std::move(snapshot)});
  EXPECT_EQ(client_.outputs.Next().attention->layers.at(2).index, 2);
}

TEST_F(WireTest, CarriesASnapshotThatIsLargerThanAnyMessage) {
  constexpr size_t kValues = (rpc::kMaxMessageBytes / sizeof(float)) + 1;
  auto snapshot = std::make_shared<AttentionSnapshot>();
  snapshot->layers.emplace_back().keys.emplace_back(kValues).back() = 7;
  client_.session->Submit(1, {.attention = AttentionParts::kKeys});
  engine_.NextJob().Emit({.attention = std::move(snapshot)});

  const EngineOutput output = client_.outputs.Next();
  ASSERT_OK(output.status);
  const std::vector<float>& head = output.attention->layers.at(0).keys.at(0);
  ASSERT_EQ(head.size(), kValues);
  EXPECT_EQ(head.back(), 7);
}

}  // namespace
}  // namespace lockstep::testing
