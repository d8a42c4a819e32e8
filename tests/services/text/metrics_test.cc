// A model's totals, and a request's own figures.

#include <chrono>
#include <vector>

#include "tests/services/text/methods_fixture.h"

namespace lockstep::testing {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

using MetricsTest = MethodsTest;

TEST_F(MetricsTest, EachRequestIsCountedOnceBeforeItsReaderSeesItEnd) {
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

TEST_F(MetricsTest, MetricsHaveMemoryAndOnRequestPhases) {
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

}  // namespace
}  // namespace lockstep::testing
