// What becomes of chosen tokens: stop strings, thoughts, tool calls and scores.

#include <functional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "core/token_channel.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::_;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

using StopStringTest = ByteModelTest;

TEST_F(StopStringTest, HoldsBackAPossibleStartAndCancelsTheEngine) {
  TokenStream stream = model().Generate("a", {.stop_strings = {"STOP"}});
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, Spell("xSTO"));
  EXPECT_THAT(TextsOf(stream.Poll().tokens), ElementsAre("x"));
  EXPECT_FALSE(engine_->WasCancelled(id));

  engine_->Emit(id, Spell("Pyz"));
  EXPECT_TRUE(engine_->WasCancelled(id));
  const StreamChunk rest = stream.Poll();
  EXPECT_EQ(rest.text, "");
  EXPECT_EQ(IdsOf(rest.tokens), Spell("STOP"));
  EXPECT_THAT(TextsOf(rest.tokens), ElementsAre("", "", ""));
  EXPECT_EQ(stream.outcome().finish_reason, FinishReason::kStop);
  EXPECT_EQ(stream.outcome().stop_string, "STOP");
  EXPECT_EQ(stream.Metrics().generated_tokens, 4);
}

TEST_F(StopStringTest, ARangeReaderGetsTheHeldTextAtEveryKindOfEnd) {
  const std::vector<std::function<void(RequestId)>> ends = {
      [&](RequestId id) { engine_->Emit(id, {'D'}, FinishReason::kLength); },
      [&](RequestId id) {
        engine_->Emit(id, {'D', kEos}, FinishReason::kStop);
      },
      [&](RequestId id) {
        engine_->Emit(id, {'D'});
        engine_->Fail(id, absl::UnavailableError("lost"));
      },
      [&](RequestId id) {
        engine_->Emit(id, {'D'});
        EXPECT_OK(model().Close());
      }};
  for (const auto& end : ends) {
    TokenStream stream = model().Generate("a", {.stop_strings = {"END!"}});
    const RequestId id = engine_->WaitForRequest().id;
    engine_->Emit(id, Spell("xEN"));
    end(id);
    std::string text;
    for (const Token& token : stream) text += token.text;
    EXPECT_EQ(text, "xEND");
    EXPECT_EQ(stream.outcome().stop_string, "");
  }
}

TEST_F(StopStringTest, TheFirstToBeCompletedWinsAndMayCutAToken) {
  const StreamChunk answer =
      Answer("xabcd", {.stop_strings = {"xabcd", "c", "bc"}});
  EXPECT_THAT(TextsOf(answer.tokens), ElementsAre("x", "a", ""));
  EXPECT_EQ(answer.outcome->stop_string, "bc");
}

TEST_F(StopStringTest, BeatsTheLengthOnTheLastToken) {
  EXPECT_EQ(Answer("xy", {.stop_strings = {"y"}}).outcome->finish_reason,
            FinishReason::kStop);
}

TEST_F(StopStringTest, IsPassedOverUntilMinTokensAreOut) {
  EXPECT_EQ(Answer("xyxyxy", {.stop_strings = {"y"}, .min_tokens = 2}).text,
            "xyx");
  EXPECT_EQ(last_.request.min_tokens, 2);
}

// The parameter is whether the markers and tags are special tokens.
class TaggedTest : public ByteModelTest,
                   public ::testing::WithParamInterface<bool> {
 protected:
  TaggedTest() {
    engine_->assets.tokenizer_json = ByteTokenizerJson(GetParam());
  }

  static GenerateOptions WithTools(GenerateOptions options = {}) {
    options.tools = {{.name = "f"}};
    return options;
  }
};
INSTANTIATE_TEST_SUITE_P(Special, TaggedTest, ::testing::Bool());

constexpr std::string_view kThoughtful =
    "<think>\nx\n\ny\n</think>\n\nA\n<eot>";

TEST_P(TaggedTest, ThoughtsAreShownHiddenOrCaptured) {
  for (const auto& [mode, text, reasoning] :
       {std::tuple{Thinking::kShow, "<think>\nx\n\ny\n</think>\n\nA\n", ""},
        {Thinking::kHide, "A\n", ""},
        {Thinking::kCapture, "A\n", "x\n\ny"}}) {
    const StreamChunk answer = Answer(kThoughtful, {.thinking = mode});
    EXPECT_EQ(answer.text, text);
    EXPECT_EQ(answer.reasoning, reasoning);
    EXPECT_EQ(IdsOf(answer.tokens), Spell(kThoughtful));
    EXPECT_EQ(answer.outcome->metrics.reasoning_tokens, 5);
  }
}

TEST_P(TaggedTest, AStrayMarkerIsHiddenAndChangesNothing) {
  EXPECT_EQ(Answer("x</think>y<think>p<think>q</think>z",
                   {.thinking = Thinking::kHide})
                .text,
            "xyz");
}

TEST_P(TaggedTest, OnlyShownThoughtsAreSearchedForStopStrings) {
  EXPECT_EQ(Answer(kThoughtful, {.stop_strings = {"x"}}).text, "<think>\n");
  EXPECT_EQ(
      Answer(kThoughtful, {.stop_strings = {"x"}, .thinking = Thinking::kHide})
          .text,
      "A\n");
}

TEST_P(TaggedTest, ThePromptDecidesWhetherTheAnswerStartsInThought) {
  GenerateOptions options = {.thinking = Thinking::kCapture,
                             .thinking_budget = 7};
  EXPECT_EQ(Answer("x", options, "What is <think> for?").text, "x");
  EXPECT_THAT(last_.request.thinking,
              FieldsAre(kThink, kEndThink, 7, false, -1, -1));

  options.enable_thinking = false;
  EXPECT_EQ(Answer("x", options).text, "x");
  EXPECT_FALSE(last_.request.thinking.starts_open);

  options.enable_thinking.reset();
  options.template_kwargs_json = R"({"opening": "<think>\n"})";
  const StreamChunk answer = Answer("x\n</think>\n\ny", options);
  EXPECT_TRUE(last_.request.thinking.starts_open);
  EXPECT_EQ(answer.reasoning, "x");
  EXPECT_EQ(answer.text, "y");
}

TEST_F(ByteModelTest, AForcedClosingMarkerIsReported) {
  TokenStream stream = model().Generate(
      "<think>", {.thinking = Thinking::kCapture, .thinking_budget = 1});
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, {'x'});
  engine_->Send({.id = id, .token = kEndThink, .forced = true});
  engine_->Emit(id, {'y'}, FinishReason::kLength);
  EXPECT_THAT(TextsOf(ReadAll(stream)), ElementsAre("", "", "y"));
  EXPECT_EQ(stream.reasoning(), "x");
  EXPECT_TRUE(stream.Metrics().thinking_budget_forced);
}

TEST_F(ByteModelTest, AModelWithoutMarkersHasNoThoughts) {
  engine_->engine_info.vocab_size = kThink;
  const Ids spelled = Spell("<think>x</think>", [](TokenId) { return false; });
  const StreamChunk answer =
      Force(model().Generate(
                "a", {.thinking = Thinking::kHide, .thinking_budget = 1}),
            spelled);
  EXPECT_EQ(answer.text, "<think>x</think>");
  EXPECT_EQ(last_.request.thinking.tokens, 0);
}

constexpr const char* kHermesCall =
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1, \"a\": 2}}\n"
    "</tool_call>";

TEST_P(TaggedTest, EachCallComesWholeOnceItIsComplete) {
  TokenStream stream = model().Chat({{"user", "Hi"}}, WithTools());
  const RequestId id = engine_->WaitForRequest().id;
  const Ids call = Spell(kHermesCall);
  engine_->Emit(id, Spell("x.\n"));
  engine_->Emit(id, {call.begin(), call.end() - 1});
  StreamChunk answer = stream.Poll();
  EXPECT_EQ(answer.text, "x");
  EXPECT_THAT(answer.tool_calls, IsEmpty());

  engine_->Emit(id, {call.back()});
  answer.Append(stream.Poll());
  EXPECT_THAT(answer.tool_calls,
              ElementsAre(FieldsAre(_, "f", R"({"z":1,"a":2})")));
  engine_->Emit(id, Spell(std::string("\n") + kHermesCall + "\n<eot>"),
                FinishReason::kStop);
  answer.Append(stream.Poll());
  EXPECT_EQ(answer.text, "x.");
  EXPECT_THAT(answer.tool_calls, SizeIs(2));
  EXPECT_THAT(answer.tokens, SizeIs(stream.Metrics().generated_tokens));
  EXPECT_EQ(stream.outcome().finish_reason, FinishReason::kToolCalls);
}

TEST_P(TaggedTest, ACallThatIsCutOffOrNotWantedIsText) {
  const std::string cut = R"(<tool_call>{"name": "f", "arguments": {}})";
  EXPECT_EQ(Answer(cut, WithTools()).text, cut);
  EXPECT_THAT(Answer(cut + "<eot>", WithTools()).tool_calls, SizeIs(1));
  EXPECT_THAT(Answer(kHermesCall, WithTools({.stop_strings = {"</tool_call>"}}))
                  .tool_calls,
              SizeIs(1));
  EXPECT_EQ(Answer(kHermesCall, WithTools({.tool_use = ToolUse::kNone})).text,
            kHermesCall);
  EXPECT_THAT(Answer(kHermesCall, {}).tool_calls, IsEmpty());
}

TEST_P(TaggedTest, AtMostOneCallEndsTheAnswerAndCancelsTheEngine) {
  const StreamChunk answer =
      Answer(std::string(kHermesCall) + "x" + kHermesCall,
             WithTools({.tool_use = ToolUse::kAtMostOne}));
  EXPECT_THAT(answer.tool_calls, SizeIs(1));
  EXPECT_EQ(IdsOf(answer.tokens), Spell(kHermesCall));
  EXPECT_EQ(answer.outcome->finish_reason, FinishReason::kToolCalls);
  EXPECT_TRUE(engine_->WasCancelled(last_.id));
}

TEST_P(TaggedTest, ThoughtsHoldNoCallsAndArgumentsHoldNoThoughts) {
  const std::string thought = std::string("<think>") + kHermesCall + "</think>";
  const StreamChunk answer = Answer(
      thought + R"(<tool_call>{"name": "g", "arguments": {"a": "<think>"}})" +
          "</tool_call>x",
      WithTools());
  EXPECT_EQ(answer.text, thought + "x");
  EXPECT_THAT(answer.tool_calls,
              ElementsAre(FieldsAre(_, "g", R"({"a":"<think>"})")));
}

TEST_P(TaggedTest, ThoughtsDoNotWaitBehindWhatMightHaveBegunACall) {
  TokenStream stream = model().Chat({{"user", "Hi"}}, WithTools());
  const RequestId id = engine_->WaitForRequest().id;
  engine_->Emit(id, Spell("\n<think>x"));
  EXPECT_EQ(stream.Poll().text, "\n<think>x");
  engine_->Emit(id, Spell(R"(</think>{"name": "f", "parameters": {}})"));
  EXPECT_THAT(stream.Poll().tool_calls, SizeIs(1));
}

TEST_P(TaggedTest, LlamaCallsEndAtTheEndOfMessage) {
  const StreamChunk answer =
      Answer(R"(<|python_tag|>{"name": "f", "parameters": {}}; )"
             R"({"name": "g", "parameters": {}}<|eom_id|>)",
             WithTools());
  EXPECT_EQ(answer.text, "");
  EXPECT_THAT(answer.tool_calls,
              ElementsAre(FieldsAre(_, "f", "{}"), FieldsAre(_, "g", "{}")));
  EXPECT_EQ(answer.outcome->finish_reason, FinishReason::kToolCalls);
}

TEST_P(TaggedTest, CallIdsFollowFromTheSeedThePromptAndTheIndex) {
  std::set<std::string> ids;
  for (const auto& [seed, question] :
       {std::pair{1, "x"}, {1, "x"}, {2, "x"}, {1, "y"}}) {
    for (const ToolCall& call : Answer(std::string(kHermesCall) + kHermesCall,
                                       WithTools({.seed = seed}), question)
                                    .tool_calls) {
      ids.insert(call.id);
    }
  }
  EXPECT_THAT(ids, SizeIs(6));
}

TEST_P(TaggedTest, HeldTokensCountAgainstASlowReaderButNeverStallAFastOne) {
  const std::string value(2 * TokenChannel::kMaxUnreadTokens, 'v');
  const Ids rest = Spell(R"(<tool_call>{"name": "f", "arguments": {"a": ")" +
                         value + R"("}}</tool_call><eot>)");
  const GenerateOptions options = WithTools({.seed = 1, .prompt_logprobs = 0});
  TokenStream fast = model().Chat({{"user", "Hi"}}, options);
  const RequestId fast_id = engine_->WaitForRequest().id;
  engine_->Emit(fast_id, {'x'});
  StreamChunk expected = fast.Poll();
  engine_->Emit(fast_id, rest, FinishReason::kStop);
  expected.Append(fast.Poll());
  ASSERT_THAT(expected.tool_calls, SizeIs(1));
  EXPECT_FALSE(engine_->WasCancelled(fast_id));

  TokenStream slow = model().Chat({{"user", "Hi"}}, options);
  const RequestId slow_id = engine_->WaitForRequest().id;
  engine_->Emit(slow_id, {'x'});
  engine_->Emit(slow_id, rest, FinishReason::kStop);
  ASSERT_TRUE(engine_->WasCancelled(slow_id));
  StreamChunk actual = slow.Poll();
  const auto [id, replay] = engine_->WaitForRequest();
  ASSERT_THAT(replay.generated, SizeIs(TokenChannel::kMaxUnreadTokens));
  EXPECT_EQ(replay.prompt_logprobs, std::nullopt);
  engine_->Emit(id,
                {rest.begin() + std::ssize(replay.generated) - 1, rest.end()},
                FinishReason::kStop);
  actual.Append(slow.Poll());
  EXPECT_EQ(actual.tokens, expected.tokens);
  EXPECT_EQ(actual.tool_calls, expected.tool_calls);
  EXPECT_EQ(actual.prompt_tokens, expected.prompt_tokens);
}

TEST_F(ByteModelTest, ScoresComeWithTheBytesOfEachCandidate) {
  TokenStream stream =
      model().Generate("é", {.logprobs = 2, .prompt_logprobs = 1});
  const auto [id, request] = engine_->WaitForRequest();
  EXPECT_EQ(request.logprobs, 2);
  EXPECT_EQ(request.prompt_logprobs, 1);
  engine_->Send({.id = id,
                 .token = ' ',
                 .scores = TokenScores{-1, {{kEos, -0.5}, {310, -0.75}}},
                 .prompt_scores = {{-2, {{'x', -0.25}}}, {-3, {{0xA9, -3}}}}});
  const StreamChunk chunk = stream.Poll();
  EXPECT_EQ(chunk.prompt_length, 3);
  EXPECT_THAT(
      chunk.tokens,
      ElementsAre(Token{
          ' ', " ",
          Logprobs{{' ', -1, " "}, {{kEos, -0.5, "</s>"}, {310, -0.75, ""}}}}));
  EXPECT_THAT(
      chunk.prompt_tokens,
      ElementsAre(
          Token{kBos, "<s>"},
          Token{0xC3, "", Logprobs{{0xC3, -2, "\xC3"}, {{'x', -0.25, "x"}}}},
          Token{0xA9, "é",
                Logprobs{{0xA9, -3, "\xA9"}, {{0xA9, -3, "\xA9"}}}}));
  engine_->Emit(id, {'x'});
  EXPECT_THAT(stream.Poll().prompt_tokens, IsEmpty());
}

TEST_F(ByteModelTest, AnIdThatTheTokenizerLacksIsAcceptedBothWays) {
  const StreamChunk answer = Force(model().Generate("a", {}), {'x', 310, 'y'});
  EXPECT_EQ(answer.text, "xy");
  const Ids ids = IdsOf(answer.tokens);
  EXPECT_THAT(ids, ElementsAre('x', 310, 'y'));
  EXPECT_EQ(RequestFor({}, ids).prompt, ids);
  EXPECT_EQ(model().Detokenize(ids, false).value(), "xy");
}

TEST_F(ByteModelTest, AnIdThatTheModelLacksNeverReachesIt) {
  engine_->engine_info.vocab_size = kEndOfMessage;
  EXPECT_THAT(ErrorOf(model().Generate("<think>", {})),
              FailsWith(absl::StatusCode::kInvalidArgument, "holds id 261"));
  Answer("x", {});
  EXPECT_THAT(last_.request.stop_tokens, Not(Contains(kEndOfMessage)));
}

}  // namespace
}  // namespace lockstep::testing
