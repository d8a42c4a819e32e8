// What the TextModel contract promises, on every backend that runs without a
// GPU.

#include <chrono>
#include <cmath>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "core/file.h"
#include "tests/services/backends/conformance_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Gt;
using ::testing::SizeIs;
using Code = absl::StatusCode;
using Messages = std::vector<Message>;

constexpr int kVocabulary = 331;

struct Answer : StreamChunk {
  explicit Answer(StreamChunk whole)
      : StreamChunk(std::move(whole)), end(outcome.value_or(Outcome())) {
    for (const Token& token : tokens) ids.push_back(token.id);
  }

  Outcome end;
  Ids ids;
};

Answer ReadAll(TokenStream stream) {
  StreamChunk whole;
  while (!whole.outcome) {
    const auto ready = std::make_shared<std::promise<void>>();
    const std::future<void> arrival = ready->get_future();
    stream.OnReady([ready] { ready->set_value(); });
    arrival.wait();
    whole.Append(stream.Poll());
  }
  Answer answer(std::move(whole));
  EXPECT_OK(answer.end.status);
  return answer;
}

// Makes the model say `script`, in which no id may come twice.
GenerateOptions Saying(const Ids& script, GenerateOptions options = {}) {
  options.max_tokens = static_cast<int>(script.size());
  options.presence_penalty = 10'000;
  options.suppress_tokens = Ids();
  float bias = 5000;
  for (const TokenId id : script) options.logit_bias[id] = bias -= 200;
  return options;
}

Ids Spell(std::string_view text) { return {text.begin(), text.end()}; }

TEST_P(ConformanceTest, InfoDescribesTheModel) {
  EXPECT_THAT(model_->Info(),
              FieldsAre("tiny", "llama", kVocabulary, 2, 42, 512, false, "cpu",
                        1, SizeIs(Gt(0)), 6, 2, 10, 0, 0));
}

TEST_P(ConformanceTest, GenerateTakesTextOrIdsAndReportsOnItself) {
  const Answer text = ReadAll(model_->Generate("Hi", {.max_tokens = 20}));
  TokenStream stream =
      model_->Generate(Ids{kBos, 'H', 'i'}, {.max_tokens = 20});
  EXPECT_EQ(ReadIds(stream), text.ids);
  EXPECT_EQ(text.text, model_->Detokenize(text.ids, true).value());

  const auto positive = Gt(std::chrono::nanoseconds(0));
  EXPECT_THAT(
      stream.outcome(),
      FieldsAre(absl::OkStatus(), FinishReason::kLength, ::testing::_,
                model_->Info().fingerprint,
                FieldsAre(3, 0, 20, positive, positive, positive, Gt(0), Gt(0),
                          Gt(0), Gt(0), 0, false, ::testing::IsFalse()),
                ""));
}

TEST_P(ConformanceTest, SamplingOptions) {
  const auto draw = [&](GenerateOptions options) {
    options.max_tokens = 30;
    return ReadAll(model_->Generate("a", options));
  };
  const Ids greedy = draw({}).ids;
  const Answer picked = draw({.temperature = 5});
  EXPECT_NE(picked.ids, greedy);
  EXPECT_EQ(draw({.temperature = 5, .seed = picked.end.seed}).ids, picked.ids);
  const Answer reseeded = draw({.temperature = 5, .seed = ~uint64_t{0}});
  EXPECT_NE(reseeded.ids, picked.ids);
  EXPECT_EQ(reseeded.end.seed, ~uint64_t{0});
  EXPECT_EQ(draw({.temperature = 5, .top_k = 1}).ids, greedy);
  EXPECT_EQ(draw({.temperature = 5, .top_p = 1e-6}).ids, greedy);
  EXPECT_EQ(draw({.temperature = 5, .min_p = 1}).ids, greedy);
  EXPECT_NE(draw({.suppress_tokens = Ids{greedy[0]}}).ids[0], greedy[0]);
}

TEST_P(ConformanceTest, BiasAndPenalties) {
  const auto say = [&](GenerateOptions options) {
    options.max_tokens = 5;
    options.logit_bias = {{'a', 1000}, {'b', 700}};
    return ReadAll(model_->Generate("a", options)).text;
  };
  EXPECT_EQ(say({}), "aaaaa");
  EXPECT_EQ(say({.repeat_penalty = 2}), "abaaa");
  EXPECT_EQ(say({.presence_penalty = 200}), "aaaaa");
  EXPECT_EQ(say({.presence_penalty = 400}), "abaaa");
  EXPECT_EQ(say({.frequency_penalty = 200}), "aabab");
}

TEST_P(ConformanceTest, StoppingOptions) {
  const auto say = [&](const GenerateOptions& options) {
    return ReadAll(
        model_->Generate("a", Saying({'a', 'b', 'c', kEos, 'd'}, options)));
  };
  EXPECT_EQ(say({}).ids, (Ids{'a', 'b', 'c', kEos}));
  EXPECT_EQ(say({}).end.finish_reason, FinishReason::kStop);
  EXPECT_EQ(say({.stop_tokens = {'b'}}).text, "a");
  EXPECT_EQ(say({.ignore_eos = true}).text, "abcd");
  EXPECT_EQ(say({.min_tokens = 4}).ids, (Ids{'a', 'b', 'c', 'd', kEos}));
  const Answer cut = say({.stop_strings = {"x", "bc"}});
  EXPECT_EQ(cut.text, "a");
  EXPECT_EQ(cut.end.stop_string, "bc");

  // generation_config.json suppresses it, unless the request has its own list.
  GenerateOptions by_default = Saying({kEos, 'a'});
  by_default.suppress_tokens.reset();
  EXPECT_EQ(ReadAll(model_->Generate("a", by_default)).ids[0], 'a');

  const Ids long_prompt(510, 'a');
  EXPECT_THAT(ReadAll(model_->Generate(long_prompt, {.max_tokens = 9})).ids,
              SizeIs(2));
  EXPECT_THAT(ReadError(model_->Generate(
                  long_prompt, {.max_tokens = 9, .require_room = true})),
              FailsWith(Code::kInvalidArgument, "512"));
}

TEST_P(ConformanceTest, LogprobsOfTheAnswerAreThoseOfThePromptThatHoldsIt) {
  const Answer answer = ReadAll(
      model_->Generate(Ids{kBos}, Saying({'a', 0xC3}, {.logprobs = 3})));
  const Logprobs scores = answer.tokens.at(1).logprobs.value_or(Logprobs());
  EXPECT_THAT(scores.chosen, FieldsAre(0xC3, ::testing::Lt(0), "\xC3"));
  EXPECT_THAT(scores.top, SizeIs(3));

  const Answer echo = ReadAll(model_->Generate(
      Ids{kBos, 'a', 0xC3}, {.max_tokens = 1, .prompt_logprobs = 3}));
  ASSERT_THAT(echo.prompt_tokens, SizeIs(3));
  EXPECT_EQ(echo.prompt_tokens[0], (Token{kBos, "<s>"}));
  EXPECT_EQ(echo.prompt_tokens[2].logprobs, scores);
  EXPECT_EQ(echo.tokens.at(0).logprobs, std::nullopt);
}

TEST_P(ConformanceTest, PromptReuseAndPhases) {
  const auto metrics = [&](GenerateOptions options) {
    options.max_tokens = 3;
    return ReadAll(model_->Generate(Ids(70, 'r'), options)).end.metrics;
  };
  EXPECT_EQ(metrics({.disable_prompt_reuse = true}).cached_tokens, 0);
  EXPECT_EQ(metrics({}).cached_tokens, 0);
  EXPECT_EQ(metrics({}).cached_tokens, 64);
  EXPECT_EQ(metrics({.disable_prompt_reuse = true}).cached_tokens, 0);

  const auto positive = Gt(std::chrono::nanoseconds(0));
  const auto any = ::testing::_;
  EXPECT_THAT(metrics({.trace_token_phases = true}).decode_phases,
              ::testing::Optional(
                  FieldsAre(2, positive, std::chrono::nanoseconds(0),
                            ElementsAre(FieldsAre("schedule", any, false),
                                        FieldsAre("compute", positive, false),
                                        FieldsAre("deliver", any, false)))));
}

TEST_P(ConformanceTest, ThinkingOptions) {
  const auto think = [&](const GenerateOptions& options) {
    return ReadAll(model_->Chat(
        {{"user", "a"}}, Saying({kThink, 'h', 'm', kThinkEnd, 'k'}, options)));
  };
  EXPECT_EQ(think({}).text, "<think>hm</think>k");
  const Answer hidden = think({.thinking = Thinking::kHide});
  EXPECT_EQ(hidden.text + "|" + hidden.reasoning, "k|");
  const Answer captured = think({.thinking = Thinking::kCapture});
  EXPECT_EQ(captured.text + "|" + captured.reasoning, "k|hm");
  EXPECT_EQ(captured.end.metrics.reasoning_tokens, 2);
  EXPECT_FALSE(captured.end.metrics.thinking_budget_forced);

  const Answer rushed = think({.thinking_budget = 1});
  EXPECT_EQ(rushed.text, "<think>h</think>mk");
  EXPECT_TRUE(rushed.end.metrics.thinking_budget_forced);

  for (const bool enabled : {false, true}) {
    const GenerateOptions options = {.thinking = Thinking::kCapture,
                                     .enable_thinking = enabled};
    EXPECT_EQ(ReadAll(model_->Chat({{"user", "a"}}, Saying({'h'}, options)))
                  .reasoning,
              enabled ? "h" : "");
  }
}

TEST_P(ConformanceTest, ToolOptions) {
  const auto call = [&](ToolUse use) {
    return ReadAll(
        model_->Chat({{"user", "a"}},
                     Saying({kCall, kCallBody, kCallEnd, 'k', kEos},
                            {.tools = {{.name = "add"}}, .tool_use = use})));
  };
  const Answer called = call(ToolUse::kAuto);
  EXPECT_THAT(
      called.tool_calls,
      ElementsAre(FieldsAre(SizeIs(Gt(0)), "add",
                            ::testing::MatchesRegex(R"(\{"a": ?1\})"))));
  EXPECT_EQ(called.text, "k");
  EXPECT_EQ(called.end.finish_reason, FinishReason::kToolCalls);
  EXPECT_EQ(call(ToolUse::kAtMostOne).ids, (Ids{kCall, kCallBody, kCallEnd}));
  EXPECT_EQ(call(ToolUse::kNone).text,
            R"(<tool_call>{"name":"add","arguments":{"a":1}}</tool_call>k)");
}

TEST_P(ConformanceTest, ChatAndTokenizeGiveTheTemplateEveryField) {
  const Messages messages = {
      {.role = "user", .content = "C", .name = "N"},
      {.role = "assistant", .reasoning = "R", .tool_calls = {{"I", "F", "{}"}}},
      {.role = "tool", .content = "3", .tool_call_id = "I"}};
  const std::vector<Tool> tools = {{"F", "D", R"({"type":"object"})"}};
  const std::string kwargs = R"({"greeting": "G"})";
  const Ids ids = model_
                      ->Tokenize(messages, {.enable_thinking = true,
                                            .tools = tools,
                                            .template_kwargs_json = kwargs})
                      .value()
                      .ids;
  EXPECT_EQ(model_->Detokenize(ids, false).value(),
            R"(<s>GF,D,{"type": "object"};userN:C;)"
            "assistant:R<tool_call>IF{}</tool_call>;toolI:3;><think>");
  const Answer answer =
      ReadAll(model_->Chat(messages, {.max_tokens = 1,
                                      .prompt_logprobs = 0,
                                      .enable_thinking = true,
                                      .tools = tools,
                                      .template_kwargs_json = kwargs}));
  EXPECT_EQ(Answer({.tokens = answer.prompt_tokens}).ids, ids);
}

TEST_P(ConformanceTest, TokenizeAndDetokenizeOptions) {
  EXPECT_THAT(
      model_->Tokenize("é", {.with_pieces = true}).value(),
      FieldsAre(Ids{kBos, 0xC3, 0xA9}, ElementsAre("<s>", "\xC3", "\xA9")));
  EXPECT_THAT(model_->Tokenize("a", {.add_special_tokens = false}).value(),
              FieldsAre(Spell("a"), SizeIs(0)));
  EXPECT_THAT(model_->Tokenize(std::string(600, 'a'), {}).value().ids,
              SizeIs(601));
  const Tokenization closed =
      model_
          ->Tokenize(Messages{{"user", "a"}}, {.add_special_tokens = true,
                                               .add_generation_prompt = false})
          .value();
  EXPECT_EQ(model_->Detokenize(closed.ids, false).value(), "<s><s>user:a;");
  EXPECT_EQ(model_->Detokenize(closed.ids, true).value(), "user:a;");
  EXPECT_EQ(model_->Detokenize({0xC3, kVocabulary - 1}, false).value(),
            "\uFFFD");
}

TEST_P(ConformanceTest, ClassifyGivesTheNextTokenAndTheLogitsBehindIt) {
  const std::vector<Prompt> prompts = {"one", Spell("two"), ""};
  ASSERT_OK_AND_ASSIGN(const auto results,
                       model_->Classify(prompts, {.logits = true}));
  ASSERT_THAT(results, SizeIs(3));
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::vector<float>& logits = results[i].logits;
    ASSERT_THAT(logits, SizeIs(kVocabulary));
    const Answer next =
        ReadAll(model_->Generate(prompts[i], {.max_tokens = 1, .logprobs = 0}));
    EXPECT_EQ(results[i].token.id, next.ids.at(0));
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit);
    EXPECT_NEAR(logits[next.ids[0]] - std::log(sum),
                next.tokens[0].logprobs.value_or(Logprobs()).chosen.logprob,
                1e-4);
  }
  EXPECT_THAT(model_->Classify({"a"}, {.logit_bias = {{'z', 1000}}}).value(),
              ElementsAre(FieldsAre(Token{'z', "z"}, SizeIs(0))));
}

TEST_P(ConformanceTest, BatchGenerateGivesEachPromptItsOwnAnswerOrError) {
  const GenerateOptions options = {
      .max_tokens = 8, .temperature = 1, .seed = 7, .logprobs = 1};
  const std::vector<std::vector<Prompt>> batches = {
      {"one", std::string(600, 'a'), "two"},
      {Spell("one"), Ids{kVocabulary}, Ids(), Spell("two")},
      {"one", "\xFF", Spell("two")}};
  for (const std::vector<Prompt>& prompts : batches) {
    ASSERT_OK_AND_ASSIGN(const auto results,
                         model_->BatchGenerate(prompts, options));
    ASSERT_THAT(results, SizeIs(prompts.size()));
    for (size_t i = 0; i < prompts.size(); ++i) {
      TokenStream alone = model_->Generate(prompts[i], options);
      std::vector<Token> tokens;
      for (const Token& token : alone) tokens.push_back(token);
      const Answer result(results[i]);
      EXPECT_EQ(result.tokens, tokens);
      EXPECT_EQ(result.end.status.ok(), i == 0 || i + 1 == prompts.size());
      EXPECT_EQ(result.end.status.message(), alone.Err().message());
      EXPECT_EQ(result.end.finish_reason, alone.outcome().finish_reason);
    }
  }
}

TEST_P(ConformanceTest, AnImageStandsWhereItsOffsetSays) {
  const std::filesystem::path data = LOCKSTEP_SOURCE_DIR "/tests/data";
  std::filesystem::copy(data / "tiny_models/gemma3", root_.path() / "vision");
  ASSERT_OK_AND_ASSIGN(const auto model, Load("vision"));
  ASSERT_OK_AND_ASSIGN(const auto here,
                       LoadInProcess("vision", {.threads = 1}));
  EXPECT_TRUE(model->Info().accepts_images);
  Message message = {
      "user",
      "before after",
      {ReadBinaryFile(data / "vision/rgb.png", 1 << 20).value()}};
  const auto answer = [&](TextModel& asked) {
    return ReadAll(
               asked.Chat({message},
                          {.max_tokens = 2, .temperature = 0, .logprobs = 0}))
        .tokens;
  };
  const std::vector<Token> image_first = answer(*model);
  message.image_offsets = {6};
  const std::vector<Token> image_between = answer(*model);
  EXPECT_NE(image_between, image_first);
  EXPECT_EQ(image_between, answer(*here));
}

TEST_P(ConformanceTest, InspectAttentionGivesEachHeadByPosition) {
  ASSERT_OK_AND_ASSIGN(const auto whole, model_->InspectAttention("abc", {}));
  const auto heads = [](int count) {
    return ::testing::AllOf(SizeIs(count), Each(SizeIs(4 * 10)));
  };
  const auto layer = [&](int index) {
    return FieldsAre(heads(2), heads(6), index);
  };
  ASSERT_THAT(whole,
              FieldsAre("llama", 4, 10, 2, 6, ElementsAre(layer(0), layer(1))));
  const auto here = LoadInProcess("tiny", {.threads = 1}).value();
  EXPECT_EQ(whole, here->InspectAttention("abc", {}).value());

  ASSERT_OK_AND_ASSIGN(
      const auto start,
      model_->InspectAttention(Ids{kBos, 'a'}, {.queries = false}));
  EXPECT_EQ(start.num_query_heads, 0);
  EXPECT_THAT(start.layers.at(1).queries, SizeIs(0));
  const std::vector<float>& keys = whole.layers[1].keys[1];
  EXPECT_EQ(start.layers.at(1).keys.at(1),
            std::vector<float>(keys.begin(), keys.begin() + 20));
}

TEST_P(ConformanceTest, MetricsCountEachRequestOnce) {
  EXPECT_EQ(model_->Metrics().value().last.has_value(), false);
  ReadAll(model_->Generate("a", Saying({'a', kEos})));
  ReadAll(model_->Generate("a", Saying({'a', kEos})));
  ReadAll(
      model_->Chat({{"user", ""}}, Saying({kCall, kCallBody, kCallEnd, kEos},
                                          {.tools = {{.name = "add"}}})));
  const ModelMetrics before = model_->Metrics().value();
  ASSERT_OK(model_->BatchGenerate(
      std::vector<Prompt>{Ids(40, 1), Ids(2, 1), Ids(3, 1), Ids{-1}},
      {.max_tokens = 5}));
  EXPECT_FALSE(ReadError(model_->Generate(Ids{-1}, {})).ok());
  const ModelMetrics after = model_->Metrics().value();
  EXPECT_THAT(after, FieldsAre(0, 2, 3, 1, 0, 2, before.prompt_tokens + 45, 0,
                               8 + 15, ::testing::IsTrue()));
  EXPECT_EQ(after.last.value_or(GenerateMetrics()).generated_tokens, 15);
}

TEST_P(ConformanceTest, ABadRequestGetsTheErrorThatItGetsInProcess) {
  using Call = std::function<absl::Status(TextModel&)>;
  const auto generate = [](const Prompt& prompt,
                           const GenerateOptions& options) {
    return [=](TextModel& m) { return ReadError(m.Generate(prompt, options)); };
  };
  const auto chat = [](const Messages& turns, const GenerateOptions& options) {
    return [=](TextModel& m) { return ReadError(m.Chat(turns, options)); };
  };
  const std::string bad = "a\xFF";
  const Messages hello = {{"user", "a"}};
  const std::vector<Call> calls = {
      generate(bad, {}),
      generate(Ids(), {}),
      generate("a", {.temperature = -1}),
      generate("a", {.stop_strings = {"a", bad}}),
      generate("a", {.logits = true}),
      generate("a", {.enable_thinking = true}),
      generate("a", {.tools = {{.name = "add"}}}),
      generate("a", {.tool_use = ToolUse::kNone}),
      generate("a", {.template_kwargs_json = "{}"}),
      chat({}, {}),
      chat({{bad, "a"}}, {}),
      chat({{"user", "a"}, {"user", bad}}, {}),
      chat({{"user", "a", {"image"}}}, {}),
      chat({{.role = "assistant", .tool_calls = {{"I", bad, "{}"}}}}, {}),
      chat(hello, {.tools = {{"add", bad}}}),
      chat(hello, {.template_kwargs_json = bad}),
      [](TextModel& m) { return m.Classify({}, {}).status(); },
      [&](TextModel& m) { return m.Classify({"a", bad}, {}).status(); },
      [](TextModel& m) {
        return m.Classify({"a"}, {.max_tokens = 2}).status();
      },
      [](TextModel& m) {
        return m.BatchGenerate({"a"}, {.top_k = -1}).status();
      },
      [&](TextModel& m) { return m.InspectAttention(bad, {}).status(); },
      [](TextModel& m) { return m.InspectAttention(Ids(), {}).status(); },
      [&](TextModel& m) { return m.Tokenize(bad, {}).status(); },
      [](TextModel& m) { return m.Tokenize(Messages(), {}).status(); },
      [](TextModel& m) { return m.Detokenize({kVocabulary}, false).status(); }};
  const auto here = LoadInProcess("tiny", {.threads = 1}).value();
  for (size_t i = 0; i < calls.size(); ++i) {
    const absl::Status error = calls[i](*model_);
    EXPECT_EQ(error.code(), Code::kInvalidArgument) << i << ": " << error;
    EXPECT_EQ(std::string(error.message()), calls[i](*here).message()) << i;
  }
  EXPECT_THAT(model_->Classify(std::vector<Prompt>(1025, "a"), {}),
              FailsWith(Code::kResourceExhausted, "--max-prompts"));
}

TEST_P(ConformanceTest, LoadOptions) {
  ASSERT_OK_AND_ASSIGN(
      const auto model,
      Load("spare", {.context_length = 96, .threads = 1, .parallel_slots = 1}));
  EXPECT_EQ(model->Info().name, "spare");
  EXPECT_EQ(model->Info().context_length, 96);
  // In one slot they take turns, so neither sees the other's pages held.
  const auto peak = [&](const std::vector<Prompt>& prompts) {
    const auto results =
        model->BatchGenerate(prompts, {.max_tokens = 4}).value();
    return Answer(results.back()).end.metrics.peak_memory_bytes;
  };
  EXPECT_EQ(peak({Ids(40, 1), Ids(40, 2)}), peak({Ids(40, 3)}));

  EXPECT_THAT(Load("spare", {.parallel_slots = -1}),
              FailsWith(Code::kInvalidArgument, "parallel_slots"));
  EXPECT_EQ(Load("absent").status().code(), Code::kNotFound);
}

TEST_P(ConformanceTest, CancelEndsOneStreamAndCloseEndsAll) {
  ASSERT_OK_AND_ASSIGN(const auto model,
                       Load("spare", {.threads = 1, .parallel_slots = 1}));
  // So many wait for the one slot that the last two cannot have started.
  std::vector<TokenStream> streams;
  streams.reserve(100);
  for (int i = 0; i < 100; ++i) streams.push_back(model->Generate("a", {}));
  streams[98].Cancel();
  EXPECT_EQ(ReadError(std::move(streams[98])).code(), Code::kCancelled);
  EXPECT_OK(model->Close());
  EXPECT_OK(model->Close());

  const std::vector<absl::Status> errors = {
      ReadError(std::move(streams[99])),
      ReadError(model->Generate("a", {})),
      ReadError(model->Chat({{"user", "a"}}, {})),
      model->Classify({"a"}, {}).status(),
      model->BatchGenerate({"a"}, {}).status(),
      model->InspectAttention("a", {}).status(),
      model->Tokenize("a", {}).status(),
      model->Detokenize({1}, false).status(),
      model->Metrics().status()};
  EXPECT_THAT(errors, Each(FailsWith(Code::kUnavailable, "closed")));
  EXPECT_EQ(model->Info().name, "spare");
  // Had it stayed on the server, it could not be loaded another way.
  EXPECT_OK(Load("spare", {.context_length = 64, .threads = 1}));
}

INSTANTIATE_TEST_SUITE_P(Backends, ConformanceTest,
                         ::testing::Values("cpu", "remote"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace lockstep::testing
