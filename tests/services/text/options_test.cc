// How options, tools and limits are checked, and what the engine is asked.

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "services/text/request_error.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Code = absl::StatusCode;
using OptionCases = std::vector<std::pair<GenerateOptions, std::string>>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void ExpectBlames(const absl::Status& error, const std::string& field) {
  EXPECT_THAT(error, FailsWith(Code::kInvalidArgument, field));
  EXPECT_EQ(BlamedField(error), field);
}

// With no waiting: the stream has ended by the time that the call returns.
absl::Status ErrorAtOnce(TokenStream stream) {
  EXPECT_TRUE(stream.Poll().outcome.has_value());
  return stream.Err();
}

void ExpectTooLarge(const absl::Status& error, const std::string& fragment) {
  EXPECT_THAT(error, FailsWith(Code::kResourceExhausted, fragment));
  EXPECT_TRUE(IsTooLarge(error));
}

using OptionsTest = ByteModelTest;

TEST_F(OptionsTest, ReachTheEngine) {
  const EngineRequest request = RequestFor({.max_tokens = 9,
                                            .top_k = 1'000'000,
                                            .seed = 3,
                                            .stop_tokens = {7},
                                            .min_p = 0.5,
                                            .repeat_penalty = 2,
                                            .presence_penalty = -1,
                                            .frequency_penalty = 0.25,
                                            .logit_bias = {{4, 1.5}, {5, 2}},
                                            .suppress_tokens = Ids{5, 6, 6},
                                            .ignore_eos = true,
                                            .disable_prompt_reuse = true});
  // To an engine, a top_k above the vocabulary is off.
  EXPECT_THAT(request.sampling,
              FieldsAre(0, 1'000'000, 1, 3, 0.5, 2, -1, 0.25));
  EXPECT_THAT(request.logit_bias,
              ElementsAre(TokenBias{4, 1.5}, TokenBias{5, -kInfinity},
                          TokenBias{6, -kInfinity}));
  EXPECT_THAT(request.stop_tokens, ElementsAre(7));
  EXPECT_EQ(request.max_tokens, 9);
  EXPECT_FALSE(request.use_prefix_cache);

  EXPECT_EQ(Answer("x<eot></s>y", {.ignore_eos = true}).text, "xy");
  EXPECT_THAT(last_.request.stop_tokens, IsEmpty());
}

TEST_F(OptionsTest, TakeTheirDefaultsFromTheGenerationConfig) {
  engine_->assets.generation_config_json =
      R"({"min_p": 0.5, "repetition_penalty": 2, "suppress_tokens": [3, 999]})";
  const EngineRequest unset = RequestFor({.seed = 0});
  EXPECT_THAT(unset.sampling, FieldsAre(0, 0, 1, 0, 0.5, 2, 0, 0));
  EXPECT_THAT(unset.logit_bias, ElementsAre(TokenBias{3, -kInfinity}));

  const EngineRequest off = RequestFor(
      {.seed = 0, .min_p = 0, .repeat_penalty = 0, .suppress_tokens = Ids{}});
  EXPECT_THAT(off.sampling, FieldsAre(0, 0, 1, 0, 0, 1, 0, 0));
  EXPECT_THAT(off.logit_bias, IsEmpty());
}

TEST_F(OptionsTest, AnUnusableRefinementInTheGenerationConfigIsLeftOut) {
  engine_->assets.generation_config_json = R"({"temperature": 2, "min_p": "x",
      "repetition_penalty": 0.5, "suppress_tokens": [3, "x"]})";
  const EngineRequest request = RequestFor({.seed = 0});
  EXPECT_THAT(request.sampling, FieldsAre(2, 0, 1, 0, 0, 1, 0, 0));
  EXPECT_THAT(request.logit_bias, IsEmpty());
}

TEST_F(OptionsTest, ABadOrMisplacedOneIsRefusedByName) {
  for (const auto& [options, field] :
       OptionCases{{{.min_p = 1.5}, "min_p"},
                   {{.min_p = NAN}, "min_p"},
                   {{.repeat_penalty = 0.5}, "repeat_penalty"},
                   {{.repeat_penalty = kInfinity}, "repeat_penalty"},
                   {{.presence_penalty = NAN}, "presence_penalty"},
                   {{.frequency_penalty = -kInfinity}, "frequency_penalty"},
                   {{.logit_bias = {{320, 1}}}, "logit_bias"},
                   {{.logit_bias = {{1, kInfinity}}}, "logit_bias"},
                   {{.logit_bias = {{1, NAN}}}, "logit_bias"},
                   {{.suppress_tokens = Ids{-1}}, "suppress_tokens"},
                   {{.stop_strings = {"a", ""}}, "stop_strings"},
                   {{.stop_strings = {"\xC3"}}, "stop_strings"},
                   {{.min_tokens = -1}, "min_tokens"},
                   {{.max_tokens = 2, .min_tokens = 3}, "min_tokens"},
                   {{.logprobs = 21}, "logprobs"},
                   {{.prompt_logprobs = -1}, "prompt_logprobs"},
                   {{.logits = true}, "logits"},
                   {{.thinking_budget = -1}, "thinking_budget"},
                   {{.enable_thinking = false}, "enable_thinking"},
                   {{.tools = {{"f"}}}, "tools"},
                   {{.tool_use = ToolUse::kNone}, "tool_use"},
                   {{.template_kwargs_json = "{}"}, "template_kwargs_json"}}) {
    ExpectBlames(ErrorAtOnce(model().Generate("a", options)), field);
    ExpectBlames(model().BatchGenerate({"a"}, options).status(), field);
  }
  ExpectBlames(ErrorAtOnce(model().Chat({{"user", "a"}}, {.logits = true})),
               "logits");
  ExpectBlames(model().Tokenize("a", {.tools = {{"f"}}}).status(), "tools");
}

TEST_F(OptionsTest, ClassifyRefusesThoseOfALongerAnswer) {
  for (const auto& [options, field] :
       OptionCases{{{.max_tokens = 2}, "max_tokens"},
                   {{.stop_tokens = {1}}, "stop_tokens"},
                   {{.repeat_penalty = 2}, "repeat_penalty"},
                   {{.presence_penalty = 1}, "presence_penalty"},
                   {{.frequency_penalty = 1}, "frequency_penalty"},
                   {{.stop_strings = {"a"}}, "stop_strings"},
                   {{.min_tokens = 1}, "min_tokens"},
                   {{.ignore_eos = true}, "ignore_eos"},
                   {{.prompt_logprobs = 0}, "prompt_logprobs"},
                   {{.trace_token_phases = true}, "trace_token_phases"},
                   {{.thinking = Thinking::kHide}, "thinking"},
                   {{.thinking_budget = 1}, "thinking_budget"}}) {
    ExpectBlames(model().Classify({"a"}, options).status(), field);
  }
}

TEST_F(OptionsTest, SomeTokenMustBeLeftToDraw) {
  Ids all;
  for (TokenId id = 0; id < 320; ++id) all.push_back(id);
  ExpectBlames(ErrorOf(model().Generate("a", {.suppress_tokens = all})),
               "suppress_tokens");
}

TEST_F(OptionsTest, RequireRoomStatesTheContextAndBothCounts) {
  engine_->engine_info.context_length = 128;
  const absl::Status error = ErrorOf(
      model().Generate(Ids(10), {.max_tokens = 125, .require_room = true}));
  EXPECT_THAT(error, FailsWith(Code::kInvalidArgument,
                               "holds 128 tokens, but the prompt has 10 and "
                               "max_tokens is 125"));
  EXPECT_TRUE(IsPastContext(error));
  EXPECT_EQ(
      RequestFor({.max_tokens = 118, .require_room = true}, Ids(10)).max_tokens,
      118);
  EXPECT_EQ(RequestFor({.max_tokens = 125}, Ids(10)).max_tokens, 125);
}

TEST_F(OptionsTest, PastALimitTheAnswerComesAtOnce) {
  limits_ = {.max_prompts = 2,
             .max_stop_strings = 2,
             .max_stop_string_bytes = 3,
             .max_json_depth = 2};
  const std::string deep = R"({"a": [[]]})";
  for (const auto& [options, fragment] :
       OptionCases{{{.stop_strings = {"a", "b", "c"}}, "--max-stop-strings"},
                   {{.stop_strings = {"abcd"}}, "--max-stop-string-bytes"},
                   {{.tools = {{"f", "", deep}}}, "--max-json-depth"},
                   {{.template_kwargs_json = deep}, "--max-json-depth"},
                   {{.logit_bias = {{1, 1}}, .suppress_tokens = Ids(16384)},
                    "16384"}}) {
    ExpectTooLarge(ErrorAtOnce(model().Chat({{"user", "a"}}, options)),
                   fragment);
  }
  ExpectTooLarge(
      ErrorAtOnce(model().Chat(
          {{.role = "assistant", .tool_calls = {{"id", "f", deep}}}}, {})),
      "messages[0].tool_calls[0].arguments_json");
  ExpectTooLarge(model().Classify({"a", "b", "c"}, {}).status(),
                 "--max-prompts");
  EXPECT_TRUE(IsPastContext(
      ErrorAtOnce(model().Generate(std::string(1 << 20, 'a'), {}))));

  EXPECT_EQ(Answer("x", {.suppress_tokens = Ids(16384),
                         .stop_strings = {"abc", "def"},
                         .tools = {{"f", "", R"({"a": ["[[["]})"}}})
                .text,
            "x");
}

TEST_F(OptionsTest, BadToolsAndVariablesAreRefusedByName) {
  const std::string kwargs = "template_kwargs_json";
  for (const auto& [options, field] :
       OptionCases{{{.tools = {{""}}}, "tools"},
                   {{.tools = {{"f", "\xFF"}}}, "tools"},
                   {{.template_kwargs_json = "\xFF"}, kwargs},
                   {{.tools = {{"f", "", "{"}}}, "tools"},
                   {{.tools = {{"f", "", "[]"}}}, "tools"},
                   {{.template_kwargs_json = "1"}, kwargs},
                   {{.template_kwargs_json = R"({"messages": []})"}, kwargs},
                   {{.template_kwargs_json = R"({"tools": []})"}, kwargs},
                   {{.enable_thinking = true,
                     .template_kwargs_json = R"({"enable_thinking": false})"},
                    kwargs}}) {
    ExpectBlames(ErrorOf(model().Chat({{"user", "a"}}, options)), field);
  }
  for (const Message& message :
       {Message{.role = "user", .name = "\xFF"},
        Message{.role = "user", .tool_calls = {{"id", "f", "{}"}}},
        Message{.role = "assistant", .tool_calls = {{"id", "", "{}"}}},
        Message{.role = "assistant", .tool_calls = {{"id", "f", "x"}}}}) {
    ExpectBlames(ErrorOf(model().Chat({message}, {})), "messages");
  }
}

TEST_F(ScriptedModelTest, ToolsAreRefusedIfTheTemplateDoesNotShowThem) {
  ExpectBlames(ErrorOf(model().Chat({{"user", "a"}}, {.tools = {{"a"}}})),
               "tools");
}

TEST_F(OptionsTest, ATemplateSeesWhatTransformersWouldGiveIt) {
  engine_->assets.chat_template_jinja =
      "{{ [messages, tools, enable_thinking, day] | tojson }}";
  const std::vector<Message> messages = {
      {.role = "assistant",
       .reasoning = "r",
       .tool_calls = {{"i", "f", R"({"z": 1, "a": 2})"}}},
      {.role = "tool", .content = "c", .tool_call_id = "i", .name = "n"}};
  const Ids ids =
      model()
          .Tokenize(messages, {.enable_thinking = true,
                               .tools = {{"f", "d", R"({"z": 1, "a": 2})"}},
                               .template_kwargs_json = R"({"day": 7})"})
          .value()
          .ids;
  EXPECT_EQ(
      model().Detokenize(ids, false).value(),
      R"([[{"thinking": "r", "role": "assistant", "content": "", )"
      R"("reasoning_content": "r", "tool_calls": [{"id": "i", )"
      R"("type": "function", "function": {"name": "f", )"
      R"("arguments": {"z": 1, "a": 2}}}]}, )"
      R"({"role": "tool", "content": "c", "name": "n", "tool_call_id": "i"}], )"
      R"([{"type": "function", "function": {"name": "f", "description": "d", )"
      R"("parameters": {"z": 1, "a": 2}}}], true, 7])");
}

TEST_F(OptionsTest, AToolIsCompletedForATemplateThatNeedsEveryField) {
  engine_->assets.chat_template_jinja =
      "{% for t in tools or [] %}{{ t.function.name + t.function.description }}"
      "{{ t.function.parameters.properties }}{% endfor %}";
  const std::vector<Message> messages = {{"user", "a"}};
  EXPECT_EQ(model().Tokenize(messages, {.tools = {{"f"}}}).value().ids,
            Spell("f{}"));
}

TEST_F(OptionsTest, WithoutATokenizerStopStringsAreRefused) {
  engine_->assets = {};
  EXPECT_THAT(ErrorOf(model().Generate(Ids{1}, {.stop_strings = {"a"}})),
              FailsWith(Code::kFailedPrecondition, "stop_strings"));
  EXPECT_THAT(model().Detokenize({1}, false),
              FailsWith(Code::kFailedPrecondition, "no tokenizer.json"));
  EXPECT_THAT(RequestFor({}, Ids{1}).prompt, SizeIs(1));
}

}  // namespace
}  // namespace lockstep::testing
