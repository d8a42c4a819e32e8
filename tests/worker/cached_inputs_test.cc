// State slots and images on their way from the scheduler to real models.

#include <numeric>

#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_engine.h"
#include "worker/local_engine.h"

namespace lockstep::testing {
namespace {

EngineOptions TinyFamily(const char* name, const std::string& device) {
  EngineOptions options = TinyModel(device);
  options.model_folder.replace_filename(name);
  return options;
}

void ExpectSameLogits(const Outputs& actual, const Outputs& expected) {
  ASSERT_OK(actual.back().status);
  EXPECT_TRUE(std::ranges::equal(actual, expected, {}, &EngineOutput::logits,
                                 &EngineOutput::logits));
}

void ExpectSnapshotsKeepTheBits(const std::string& device) {
  EngineOptions options = TinyFamily("qwen3_next", device);

  ASSERT_OK_AND_ASSIGN(const auto engine, LoadLocalEngine(options));
  EngineRequest request = {.prompt = TinyPrompt(29, 1),
                           .max_tokens = 6,
                           .use_prefix_cache = false,
                           .want_logits = true};
  const Outputs plain = RunAlone(*engine, request);
  request.use_prefix_cache = true;
  ExpectSameLogits(RunAlone(*engine, request), plain);

  // These resume from the snapshot that was taken while that one decoded.
  // A GPU pads their steps to four rows.
  for (int i = 0; i < 4; ++i) request.prompt.push_back(plain[i].token);
  request.max_tokens = 2;
  for (const Outputs& turn :
       RunTogether(*engine, {request, request, request})) {
    EXPECT_EQ(turn.front().cached_tokens, 32);
    ExpectSameLogits(turn, {plain[4], plain[5]});
  }
}

TEST(CachedInputsTest, ASnapshotGivesTheBitsOfAFullRun) {
  ExpectSnapshotsKeepTheBits("cpu");
}

#ifdef LOCKSTEP_SIMULATES_GPUS
TEST(CachedInputsTest, AlsoWithTheGraphsAndTheLookaheadOfAGpu) {
  ExpectSnapshotsKeepTheBits("cuda");
}
#endif

TEST(CachedInputsTest, TheInfoCountsTheLayersThatAnInspectionGives) {
  ASSERT_OK_AND_ASSIGN(const auto engine,
                       LoadLocalEngine(TinyFamily("qwen3_next", "cpu")));
  const Outputs outputs = RunAlone(
      *engine,
      {.prompt = {1}, .max_tokens = 1, .attention = AttentionParts::kKeys});
  EXPECT_GT(engine->info().num_recurrent_layers, 0);
  EXPECT_EQ(outputs.at(0).attention->layers.size(),
            engine->info().layers_with_keys());
}

// Its image ends the prompt, and the first page ends inside the image.
EngineRequest ShowingShade(const ImageFormat& format, uint8_t shade) {
  EngineRequest request = {
      .prompt = TinyPrompt(10, 1), .max_tokens = 40, .want_logits = true};
  request.prompt.resize(10 + format.tokens, format.token);
  std::vector<uint8_t> rgb(size_t{3} * format.width * format.height);
  std::iota(rgb.begin(), rgb.end(), shade);
  request.images = {{10, std::make_shared<ImagePixels>(std::move(rgb))}};
  return request;
}

TEST(CachedInputsTest, ImagesKeepTheirBitsThroughTheCacheAndPreemption) {
  EngineOptions options = TinyFamily("gemma3", "cpu");
  ASSERT_OK_AND_ASSIGN(const auto roomy, LoadLocalEngine(options));
  const ImageFormat format = roomy->info().image_format.value_or(ImageFormat());
  const std::vector requests = {ShowingShade(format, 0),
                                ShowingShade(format, 99)};
  const Outputs first = RunAlone(*roomy, requests[0]);
  const Outputs second = RunAlone(*roomy, requests[1]);
  EXPECT_EQ(second.front().cached_tokens, 0);
  EXPECT_NE(first.front().logits, second.front().logits);
  const Outputs again = RunAlone(*roomy, ShowingShade(format, 0));
  EXPECT_EQ(again.front().cached_tokens, 32);
  ExpectSameLogits(again, first);
  // This time the tower does not run.
  ExpectSameLogits(RunAlone(*roomy, requests[0]), first);

  options.kv_cache_tokens = 128;  // Each request grows to three pages.
  options.max_prefill_tokens = 7;
  ASSERT_OK_AND_ASSIGN(const auto tight, LoadLocalEngine(options));
  const std::vector<Outputs> crowded = RunTogether(*tight, requests);
  ExpectSameLogits(crowded[0], first);
  ExpectSameLogits(crowded[1], second);
}

}  // namespace
}  // namespace lockstep::testing
