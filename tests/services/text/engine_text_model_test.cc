#include "services/text/engine_text_model.h"

#include <cmath>
#include <limits>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/token_channel.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::UnorderedElementsAre;
using Code = absl::StatusCode;
using S = testing::ScriptedEngine;
using testing::ErrorOf;
using testing::FailsWith;
using testing::Ids;
using testing::ReadAll;

using TextModelTest = testing::ScriptedModelTest;

TEST_F(TextModelTest, StreamsWholeCharactersAndCountsASilentStopToken) {
  TokenStream stream =
      model().Generate("ab", {.seed = 7, .stop_tokens = {S::kC}});
  const auto [id, request] = engine_->WaitForRequest();
  EXPECT_THAT(request.prompt, ElementsAre(S::kBos, S::kA, S::kB));
  // Id 10 is in the model's vocabulary but not in the tokenizer's.
  engine_->Emit(id, {S::kA, S::kLead, S::kTrail, 10, S::kC},
                FinishReason::kStop);

  EXPECT_THAT(
      ReadAll(stream),
      ElementsAre(Token{S::kA, "a"}, Token{S::kLead, ""}, Token{S::kTrail, "é"},
                  Token{10, ""}, Token{S::kC, ""}));
  EXPECT_OK(stream.Err());
  EXPECT_EQ(stream.outcome().finish_reason, FinishReason::kStop);
  EXPECT_EQ(stream.outcome().seed, 7);
  EXPECT_EQ(stream.outcome().fingerprint, "print");
  const GenerateMetrics& metrics = stream.Metrics();
  EXPECT_EQ(metrics.prompt_tokens, 3);
  EXPECT_EQ(metrics.cached_tokens, 1);
  EXPECT_EQ(metrics.generated_tokens, 5);
  EXPECT_GE(metrics.total_duration,
            metrics.prefill_duration + metrics.decode_duration);
  EXPECT_DOUBLE_EQ(
      metrics.decode_tokens_per_sec,
      4 / std::chrono::duration<double>(metrics.decode_duration).count());
}

TEST_F(TextModelTest, FlushesAnUnfinishedCharacterAtEitherEnd) {
  TokenStream cut = model().Generate("a", {});
  engine_->Emit(engine_->WaitForRequest().id, {S::kB, S::kLead},
                FinishReason::kLength);
  EXPECT_EQ(cut.Poll().text, "b\uFFFD");

  TokenStream stopped = model().Generate("a", {});
  engine_->Emit(engine_->WaitForRequest().id, {S::kLead, S::kEos},
                FinishReason::kStop);
  const StreamChunk chunk = stopped.Poll();
  EXPECT_EQ(chunk.text, "\uFFFD");
  EXPECT_EQ(chunk.tokens.back().text, "");
}

TEST_F(TextModelTest, ChatHasOneBosAndStopsAtTheTemplatesEndOfTurn) {
  const TokenStream stream = model().Chat({{"system", "a"}, {"user", "b"}}, {});
  const EngineRequest request = engine_->WaitForRequest().request;
  EXPECT_THAT(request.prompt, ElementsAre(S::kBos, S::kA, S::kEndOfTurn, S::kB,
                                          S::kEndOfTurn, S::kC));
  EXPECT_THAT(request.stop_tokens,
              UnorderedElementsAre(S::kEos, S::kEndOfTurn));
}

TEST_F(TextModelTest, GathersStopTokensFromEverySource) {
  engine_->engine_info.eos_tokens = {8, 50256};
  engine_->assets.generation_config_json = R"({"eos_token_id": [1, 9]})";
  EXPECT_THAT(RequestFor({.stop_tokens = {4, 9}}).stop_tokens,
              UnorderedElementsAre(1, 4, 8, 9));

  model_.reset();
  engine_->assets.generation_config_json = R"({"eos_token_id": 10})";
  EXPECT_THAT(RequestFor({}).stop_tokens, UnorderedElementsAre(1, 8, 10));
}

TEST_F(TextModelTest, TheRequestBeatsTheGenerationConfigWhichBeatsTheDefault) {
  EXPECT_THAT(RequestFor({.seed = 0}).sampling,
              FieldsAre(0, 0, 1, 0, 0, 1, 0, 0));

  model_.reset();
  engine_->assets.generation_config_json =
      R"({"temperature": 0.5, "top_k": 20, "top_p": null, "do_sample": false})";
  EXPECT_THAT(RequestFor({.seed = 1}).sampling,
              FieldsAre(0.5, 20, 1, 1, 0, 1, 0, 0));
  EXPECT_THAT(
      RequestFor({.temperature = 0, .top_k = 0, .top_p = 0.25, .seed = 2})
          .sampling,
      FieldsAre(0, 0, 0.25, 2, 0, 1, 0, 0));
}

TEST_F(TextModelTest, PicksASeedForEachRequestAndReportsIt) {
  std::set<uint64_t> seeds;
  for (int i = 0; i < 4; ++i) {
    TokenStream stream = model().Generate("a", {});
    const auto [id, request] = engine_->WaitForRequest();
    engine_->Emit(id, {S::kA}, FinishReason::kLength);
    ReadAll(stream);
    EXPECT_EQ(stream.outcome().seed, request.sampling.seed);
    seeds.insert(request.sampling.seed);
  }
  EXPECT_GT(seeds.size(), 1);
}

TEST_F(TextModelTest, RefusesBadOptionsByName) {
  const std::vector<std::pair<GenerateOptions, std::string>> cases = {
      {{.max_tokens = -1}, "max_tokens"},
      {{.temperature = -0.5}, "temperature"},
      {{.temperature = NAN}, "temperature"},
      {{.temperature = std::numeric_limits<float>::infinity()}, "temperature"},
      {{.top_k = -1}, "top_k"},
      {{.top_p = NAN}, "top_p"},
      {{.stop_tokens = {12}}, "stop_tokens holds id 12"}};
  for (const auto& [options, name] : cases) {
    EXPECT_THAT(ErrorOf(model().Generate("a", options)),
                FailsWith(Code::kInvalidArgument, name));
  }
  EXPECT_THAT(ErrorOf(model().Generate("a", {.stop_tokens = Ids(1025)})),
              FailsWith(Code::kInvalidArgument, "stop_tokens"));
}

TEST_F(TextModelTest, RefusesBadPrompts) {
  const std::vector<std::pair<Prompt, std::string>> cases = {
      {Ids{}, "empty"},
      {Ids{3, -1}, "prompt_ids holds id -1"},
      {"a\xFF", "UTF-8"},
      {Ids(16), "has 16 tokens, but the context holds 16"},
      {std::string(40'000, 'a'), "has 40001 tokens, but the context holds 16"}};
  for (const auto& [prompt, fragment] : cases) {
    EXPECT_THAT(ErrorOf(model().Generate(prompt, {})),
                FailsWith(Code::kInvalidArgument, fragment));
  }
  EXPECT_THAT(ErrorOf(model().Generate(std::string(65'537, 'a'), {})),
              FailsWith(Code::kInvalidArgument, "65537 bytes"));

  const TokenStream longest = model().Generate(Ids(15, 11), {});
  EXPECT_EQ(engine_->WaitForRequest().request.prompt, Ids(15, 11));
}

TEST_F(TextModelTest, RefusesBadMessages) {
  const std::vector<std::pair<std::vector<Message>, std::string>> cases = {
      {{}, "messages is empty"},
      {{{"user", "a"}, {"User", "a"}}, "messages[1].role"},
      {{{"user", "a", {"PNG"}}}, "messages[0].images"},
      {std::vector<Message>(16, {"user", ""}), "16 messages"}};
  for (const auto& [messages, fragment] : cases) {
    EXPECT_THAT(ErrorOf(model().Chat(messages, {})),
                FailsWith(Code::kInvalidArgument, fragment));
  }
}

TEST_F(TextModelTest, AMalformedGenerationConfigFailsTheLoad) {
  for (const auto& [text, fragment] :
       {std::pair{"{", "not valid JSON"},
        {"[]", "expected a JSON object"},
        {R"({"temperature": "hot"})", "temperature"},
        {R"({"top_p": -1})", "top_p"},
        {R"({"top_k": 0.5})", "top_k"},
        {R"({"eos_token_id": ["</s>"]})", "eos_token_id"}}) {
    engine_->assets.generation_config_json = text;
    EXPECT_THAT(MakeTextModel(engine_),
                FailsWith(Code::kInvalidArgument,
                          std::string("generation_config.json: ") + fragment));
  }
}

TEST_F(TextModelTest, WithoutATokenizerServesIdsAndSaysWhyTextFails) {
  engine_->assets = {};
  EXPECT_THAT(ErrorOf(model().Generate("a", {})),
              FailsWith(Code::kFailedPrecondition, "no tokenizer.json"));
  EXPECT_THAT(ErrorOf(model().Chat({{"user", "a"}}, {})),
              FailsWith(Code::kFailedPrecondition, "no tokenizer.json"));
  TokenStream stream = model().Generate(Ids{3}, {});
  engine_->Emit(engine_->WaitForRequest().id, {4}, FinishReason::kLength);
  EXPECT_THAT(ReadAll(stream), ElementsAre(Token{4, ""}));
}

TEST_F(TextModelTest, WithoutAUsableTemplateOnlyChatFails) {
  for (const auto& [source, fragment] :
       {std::pair{"", "no chat template"}, {"{% if", "cannot be used"}}) {
    model_.reset();
    engine_->assets.chat_template_jinja = source;
    EXPECT_THAT(ErrorOf(model().Chat({{"user", "a"}}, {})),
                FailsWith(Code::kFailedPrecondition, fragment));
    EXPECT_THAT(RequestFor({}).prompt, ElementsAre(S::kBos, S::kA));
  }
}

TEST_F(TextModelTest, CallsBackOnceForEachOnReady) {
  TokenStream stream = model().Generate("a", {});
  const RequestId id = engine_->WaitForRequest().id;
  int calls = 0;
  stream.OnReady([&] { ++calls; });
  EXPECT_EQ(calls, 0);
  engine_->Emit(id, {S::kA, S::kB});
  EXPECT_EQ(calls, 1);
  stream.OnReady([&] { ++calls; });
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(stream.Poll().text, "ab");

  stream.OnReady([&] { ++calls; });
  stream.Cancel();
  EXPECT_EQ(calls, 3);
  EXPECT_TRUE(engine_->WasCancelled(id));
  engine_->Emit(id, {S::kC});
  EXPECT_THAT(ErrorOf(std::move(stream)), FailsWith(Code::kCancelled, ""));
}

TEST_F(TextModelTest, TokensThatComeTogetherReachEachReaderTogether) {
  TokenStream first = model().Generate("a", {});
  const RequestId first_id = engine_->WaitForRequest().id;
  TokenStream second = model().Generate("b", {});
  const RequestId second_id = engine_->WaitForRequest().id;
  std::vector<std::string> texts;
  first.OnReady([&] { texts.push_back(first.Poll().text); });
  second.OnReady([&] { texts.push_back(second.Poll().text); });
  engine_->SendTogether({{.id = first_id, .token = S::kA},
                         {.id = second_id, .token = S::kC},
                         {.id = first_id, .token = S::kB},
                         {.id = second_id, .token = S::kA}});
  EXPECT_EQ(texts, (std::vector<std::string>{"ab", "ca"}));
}

TEST_F(TextModelTest, AnEngineErrorEndsOneStreamAfterItsTokens) {
  TokenStream failing = model().Generate("a", {});
  const RequestId failing_id = engine_->WaitForRequest().id;
  TokenStream other = model().Generate("a", {});
  const RequestId other_id = engine_->WaitForRequest().id;
  engine_->Emit(failing_id, {S::kA});
  engine_->Fail(failing_id, absl::UnavailableError("lost"));
  engine_->Emit(other_id, {S::kB}, FinishReason::kLength);

  EXPECT_THAT(ReadAll(failing), ElementsAre(Token{S::kA, "a"}));
  EXPECT_THAT(failing.Err(), FailsWith(Code::kUnavailable, "lost"));
  EXPECT_THAT(ReadAll(other), ElementsAre(Token{S::kB, "b"}));
  EXPECT_OK(other.Err());
}

TEST_F(TextModelTest, ASlowReaderIsPausedAndResumedByReplay) {
  constexpr size_t kLimit = TokenChannel::kMaxUnreadTokens;
  TokenStream stream = model().Generate("a", {.max_tokens = 900});
  const auto [first_id, first] = engine_->WaitForRequest();
  engine_->Emit(first_id, Ids(kLimit, S::kA));
  EXPECT_FALSE(engine_->WasCancelled(first_id));
  // The pause falls inside a character, and two more tokens are in flight.
  engine_->Emit(first_id, {S::kLead, S::kTrail, S::kB});
  EXPECT_TRUE(engine_->WasCancelled(first_id));

  EXPECT_EQ(stream.Poll().text, std::string(kLimit, 'a'));
  const auto [second_id, second] = engine_->WaitForRequest();
  Ids accepted(kLimit, S::kA);
  accepted.push_back(S::kLead);
  EXPECT_EQ(second.generated, accepted);
  EXPECT_EQ(second.prompt, first.prompt);
  EXPECT_EQ(second.sampling.seed, first.sampling.seed);
  EXPECT_EQ(second.max_tokens, 900);

  engine_->Emit(first_id, {S::kC});
  engine_->Emit(second_id, {S::kTrail, S::kB}, FinishReason::kLength);
  EXPECT_EQ(stream.Poll().text, "éb");
  EXPECT_EQ(stream.Metrics().generated_tokens, kLimit + 3);
}

TEST_F(TextModelTest, DroppingAStreamCancelsIt) {
  RequestId id = 0;
  {
    const TokenStream stream = model().Generate("a", {});
    id = engine_->WaitForRequest().id;
  }
  EXPECT_TRUE(engine_->WasCancelled(id));
}

TEST_F(TextModelTest, StreamsOutliveTheirModel) {
  TokenStream running = model().Generate("a", {});
  engine_->WaitForRequest();
  TokenStream just_made = model().Generate("a", {});
  model_.reset();
  EXPECT_EQ(engine_.use_count(), 1);
  EXPECT_THAT(ErrorOf(std::move(running)),
              FailsWith(Code::kUnavailable, "closed"));
  EXPECT_THAT(ErrorOf(std::move(just_made)),
              FailsWith(Code::kUnavailable, "closed"));
}

}  // namespace
}  // namespace lockstep
