// The methods besides Generate() and Chat().

#include <chrono>
#include <future>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "core/token_channel.h"
#include "services/text/request_error.h"
#include "tests/services/text/text_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Code = absl::StatusCode;

class MethodsTest : public ByteModelTest {
 protected:
  // Open, stop, length, tool calls, cancelled, failed.
  std::vector<int64_t> Counts() {
    const ModelMetrics m = model().Metrics().value();
    return {m.open_requests,      m.stop_requests,      m.length_requests,
            m.tool_call_requests, m.cancelled_requests, m.failed_requests};
  }

  // Keeps the thread that tokenizes long inputs busy until it is destroyed.
  class LongInputBlock {
   public:
    explicit LongInputBlock(EngineTextModel& model) {
      const std::shared_future<void> released = release_.get_future();
      // A callback runs on that thread unless the result is there before it.
      for (bool blocks = false; !blocks;) {
        const auto entered = std::make_shared<std::promise<bool>>();
        pending_.emplace(model.StartDetokenize(Ids(5000, 'a'), false));
        pending_->OnReady(
            [entered, released, caller = std::this_thread::get_id()] {
              const bool elsewhere = std::this_thread::get_id() != caller;
              entered->set_value(elsewhere);
              if (elsewhere) released.wait();
            });
        blocks = entered->get_future().get();
      }
    }
    ~LongInputBlock() { release_.set_value(); }

   private:
    std::promise<void> release_;
    std::optional<Pending<std::string>> pending_;
  };
};

TEST_F(MethodsTest, ClassifySubmitsOnceAndAnswersInOrder) {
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

TEST_F(MethodsTest, AnyFailureFailsClassifyAndStopsTheRest) {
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

TEST_F(MethodsTest, EachPromptOfABatchFailsAlone) {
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

TEST_F(MethodsTest, DroppingABatchCancelsItsRequests) {
  std::array<RequestId, 2> ids = {};
  {
    const auto pending = model().StartBatchGenerate({"a", "b"}, {});
    for (RequestId& id : ids) id = engine_->WaitForRequest().id;
  }
  for (const RequestId id : ids) EXPECT_TRUE(engine_->WasCancelled(id));
  EXPECT_THAT(Counts(), ElementsAre(0, 0, 0, 0, 2, 0));
}

TEST_F(MethodsTest, ABigBatchWaitsApartAndNoticesCancellation) {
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

TEST_F(MethodsTest, OptionsCountTowardsWhatMayWait) {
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

TEST_F(MethodsTest, InspectAttentionGivesTheEnginesSnapshot) {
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

TEST_F(MethodsTest, RecurrentLayersTakeNoneOfTheBulkBudget) {
  engine_->engine_info.num_recurrent_layers = 2;
  // A position takes the one other layer's 6 heads of 5 floats.
  limits_.max_bulk_bytes = int64_t{8} * 6 * 5 * sizeof(float);
  EXPECT_TRUE(IsTooLarge(model().InspectAttention(Ids(9), {}).status()));
  const auto fits = model().StartInspectAttention(Ids(8), {});
  EXPECT_THAT(engine_->WaitForRequest().request.prompt, SizeIs(8));
}

TEST_F(MethodsTest, BulkIsHeldUntilItsReaderLetsGo) {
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

TEST_F(MethodsTest, ABatchsAnswersTogetherAreBulk) {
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

TEST_F(MethodsTest, OrdinaryWorkFitsInTheDefaultBulkBudget) {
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

TEST_F(MethodsTest, LargeOptionsAreBulkWhileTheirRequestsAreOpen) {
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

TEST_F(MethodsTest, SmallOptionsNeedNoBulkBudget) {
  limits_.max_bulk_bytes = 0;
  Ids banned(300);
  std::iota(banned.begin(), banned.end(), 0);
  EXPECT_THAT(RequestFor({.suppress_tokens = banned, .stop_strings = {"STOP"}})
                  .logit_bias,
              SizeIs(300));
}

TEST_F(MethodsTest, ALongPromptsScoresHoldUpNoOtherStream) {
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

TEST_F(MethodsTest, TokenizeGivesTheIdsThatWouldRun) {
  EXPECT_THAT(model().Tokenize("é", {.with_pieces = true}).value(),
              FieldsAre(ElementsAre(kBos, 0xC3, 0xA9),
                        ElementsAre("<s>", "\xC3", "\xA9")));
  EXPECT_THAT(model().Tokenize("", {.add_special_tokens = false}).value(),
              FieldsAre(IsEmpty(), IsEmpty()));

  const std::vector<Message> messages = {{"user", "Hi"}};
  Answer("x", {.enable_thinking = false, .tools = {{"f"}}});
  EXPECT_EQ(
      model()
          .Tokenize(messages, {.enable_thinking = false, .tools = {{"f"}}})
          .value()
          .ids,
      last_.request.prompt);
  EXPECT_EQ(model()
                .Tokenize(messages, {.add_special_tokens = true,
                                     .add_generation_prompt = false})
                .value()
                .ids,
            Spell("<s><s>Hi<eot>"));
}

TEST_F(MethodsTest, TokenizeAndDetokenizeMayPassTheContextButNotTheirLimit) {
  EXPECT_THAT(model().Tokenize(std::string(5000, 'a'), {}).value().ids,
              SizeIs(5001));
  EXPECT_EQ(model().Detokenize({kBos, 'a', 0xC3}, false).value(), "<s>a\uFFFD");
  EXPECT_EQ(model().Detokenize({kBos, 'a'}, true).value(), "a");
  EXPECT_THAT(model().Detokenize({320}, false),
              FailsWith(Code::kInvalidArgument, "ids holds id 320"));
  constexpr size_t kLimit = 1 << 20;
  for (const absl::Status& error :
       {model().Tokenize(std::string(kLimit + 1, 'a'), {}).status(),
        model().Tokenize(std::vector<Message>(40'000, {"user"}), {}).status(),
        model().Detokenize(Ids(kLimit + 1), true).status(),
        model().Detokenize(Ids(80'000, kPythonTag), false).status()}) {
    EXPECT_TRUE(IsTooLarge(error)) << error;
  }
}

TEST_F(MethodsTest, EachRequestIsCountedOnceBeforeItsReaderSeesItEnd) {
  std::vector<TokenStream> streams;
  std::vector<RequestId> ids;
  for (int i = 0; i < 5; ++i) {
    streams.push_back(model().Generate("a", {}));
    ids.push_back(engine_->WaitForRequest().id);
  }
  EXPECT_THAT(Counts(), ElementsAre(5, 0, 0, 0, 0, 0));
  EXPECT_FALSE(model().Metrics().value().last.has_value());

  std::vector<std::vector<int64_t>> seen;
  streams[0].OnReady([&] { seen.push_back(Counts()); });
  streams[2].OnReady([&] { seen.push_back(Counts()); });
  engine_->Emit(ids[0], {kEos}, FinishReason::kStop);
  engine_->Emit(ids[1], {'x', 'y'}, FinishReason::kLength);
  engine_->Emit(ids[3], {'x'});
  for (TokenStream& stream : streams) stream.Cancel();
  engine_->Emit(ids[4], {kEos}, FinishReason::kStop);
  streams.clear();
  EXPECT_THAT(seen, ElementsAre(ElementsAre(4, 1, 0, 0, 0, 0),
                                ElementsAre(2, 1, 1, 0, 1, 0)));
  const ModelMetrics metrics = model().Metrics().value();
  EXPECT_THAT(metrics, FieldsAre(0, 1, 1, 0, 3, 0, 10, 3, 4, _));
  EXPECT_EQ(metrics.last->generated_tokens, 2);

  Answer(R"({"name": "f", "parameters": {}}</s>)", {.tools = {{"f"}}});
  model().Generate("a", {.max_tokens = -1});
  EXPECT_THAT(Counts(), ElementsAre(0, 1, 1, 1, 3, 1));
}

TEST_F(MethodsTest, MetricsHaveMemoryAndOnRequestPhases) {
  using std::chrono::nanoseconds;
  EXPECT_FALSE(Answer("xy", {}).outcome->metrics.decode_phases.has_value());
  model_.reset();
  engine_->engine_info.device = "cuda";
  TokenStream stream = model().Generate("a", {.trace_token_phases = true});
  const auto [id, request] = engine_->WaitForRequest();
  EXPECT_TRUE(request.want_step_times);
  const auto step = [](int schedule, int compute) {
    return StepTimes{nanoseconds(schedule), nanoseconds(compute)};
  };
  engine_->Send({.id = id, .step_times = step(900, 900), .memory = {70, 60}});
  engine_->Send({.id = id, .step_times = step(1, 10), .memory = {90, 80}});
  engine_->Send({.id = id,
                 .finish_reason = FinishReason::kLength,
                 .step_times = step(3, 30),
                 .memory = {50, 40}});
  ReadAll(stream);
  const GenerateMetrics& metrics = stream.Metrics();
  EXPECT_EQ(metrics.peak_memory_bytes, 90);
  EXPECT_EQ(metrics.active_memory_bytes, 40);
  const nanoseconds total = metrics.decode_duration / 2;
  EXPECT_THAT(
      metrics.decode_phases.value(),
      FieldsAre(
          2, total, nanoseconds(20),
          ElementsAre(FieldsAre("schedule", nanoseconds(2), false),
                      FieldsAre("compute", nanoseconds(20), true),
                      FieldsAre("deliver", total - nanoseconds(22), false))));
}

TEST_F(MethodsTest, CloseFreesTheEngineAndEndsEveryCall) {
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

TEST_F(MethodsTest, ACallbackThatCloseRunsMayCallClose) {
  TokenStream stream = model().Generate("a", {});
  engine_->WaitForRequest();
  absl::Status again = absl::UnknownError("it was not called");
  stream.OnReady([&] { again = model().Close(); });
  EXPECT_OK(model().Close());
  EXPECT_OK(again);
}

TEST_F(MethodsTest, ACallbackOnATokenizingThreadMayJoinInAClose) {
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

TEST_F(MethodsTest, ACallbackOnTheEnginesThreadCannotStartAClose) {
  TokenStream stream = model().Generate("a", {});
  const RequestId id = engine_->WaitForRequest().id;
  absl::Status refusal;
  stream.OnReady([&] { refusal = model().Close(); });
  engine_->Emit(id, {'x'});
  EXPECT_THAT(refusal, FailsWith(Code::kFailedPrecondition, "callback"));
  EXPECT_OK(model().Metrics());
}

TEST_F(MethodsTest, CloseIsSafeAmongOtherCalls) {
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
