#include "tests/worker/scheduler_simulation.h"

namespace lockstep::simulated {
namespace {

constexpr TokenId kImageToken = 9;

ImageFormat OnePixelAs(int tokens) {
  return {.width = 1, .height = 1, .tokens = tokens, .token = kImageToken};
}

PromptImage Pixel(int position, uint8_t blue) {
  return {position,
          std::make_shared<ImagePixels>(std::vector<uint8_t>{0, 0, blue})};
}

// Every token could be an image's, so only `images` tell two such apart.
ValidRequest Showing(std::vector<PromptImage> images, int length = 100) {
  return Request({.prompt = std::vector(length, kImageToken),
                  .max_tokens = 1,
                  .images = std::move(images)},
                 kContext, OnePixelAs(40));
}

ValidRequest RandomRequestWithImages(std::mt19937& random, int tokens) {
  const auto below = [&](int n) { return static_cast<int>(random() % n); };
  EngineRequest request = RandomRequest(random);
  for (int position = below(3) * 15;
       position + tokens <= std::ssize(request.prompt) && below(4) > 0;
       position += tokens + below(2) * 20) {
    std::fill_n(request.prompt.begin() + position, tokens, kImageToken);
    request.images.push_back(Pixel(position, below(2)));
  }
  // The fake model cannot score a token that it has replaced.
  request.prompt_logprobs.reset();
  return Request(request, kContext, OnePixelAs(tokens));
}

TEST(ImageSchedulingTest, MixedRequestsGetTheirSoloOutputs) {
  int tokens = 0;
  const SchedulerTotals totals = RunMixedLoads(
      16,
      [&](SchedulerLimits& limits, std::mt19937& random) {
        tokens = std::array{1, 4, 17, 64}[random() % 4];
        limits.max_inspected_tokens =
            std::max(limits.max_inspected_tokens, tokens);
        if (random() % 3 == 0) limits.state_slots = limits.max_running + 8;
      },
      [&](std::mt19937& random) {
        return RandomRequestWithImages(random, tokens);
      });
  EXPECT_GT(totals.preemptions, 20);
  EXPECT_GT(totals.hit_tokens, 1000);
}

TEST(ImageSchedulingTest, AnImageLargerThanTheBudgetRunsWholeBesideADecode) {
  Simulation simulation(kRoomy);
  simulation.Submit(Request(1, 100));
  simulation.Step();
  simulation.Submit(Showing({Pixel(10, 1), Pixel(50, 2)}));
  for (const int size : {10, 40, 40, 10}) {
    EXPECT_EQ(simulation.Step(), (std::vector{1, size}));
  }
}

TEST(ImageSchedulingTest, AScoredPromptGetsRowsForAWholeImage) {
  SchedulerLimits limits = kRoomy;
  limits.extra_logit_rows = 40;
  Scheduler scheduler(limits);
  ValidRequest request = Showing({Pixel(20, 1)});
  request.prompt_logprobs = 0;
  ASSERT_OK(scheduler.Submit(1, request));
  EXPECT_EQ(scheduler.Plan().tokens.size(), 20);
  EXPECT_EQ(scheduler.Plan().tokens.size(), 48);
}

TEST(ImageSchedulingTest, OnlyTheSameImageInTheSamePlaceSharesPages) {
  Simulation simulation(kRoomy);
  EXPECT_EQ(simulation.CachedTokensOf(Showing({Pixel(40, 1)})), 0);
  EXPECT_EQ(simulation.CachedTokensOf(Showing({Pixel(40, 1)})), 96);
  EXPECT_EQ(simulation.CachedTokensOf(Showing({Pixel(40, 2)})), 32);
  EXPECT_EQ(simulation.CachedTokensOf(Showing({Pixel(41, 1)})), 32);
  EXPECT_EQ(simulation.CachedTokensOf(Showing({})), 32);
  // This one starts inside its image.
  EXPECT_EQ(simulation.CachedTokensOf(Showing({Pixel(40, 1)}, 81)), 64);
}

TEST(ImageSchedulingTest, TheLastImageIsNotSentAgain) {
  const auto is_sent = [](Scheduler& scheduler, uint8_t blue,
                          bool cached = true) {
    ValidRequest request = Showing({Pixel(0, blue)}, 40);
    request.use_prefix_cache = cached;
    EXPECT_OK(scheduler.Submit(1, request));
    const StepPlan& plan = scheduler.Plan();
    EXPECT_TRUE(plan.chunks.at(0).has_image());
    const bool sent = !plan.pixels.empty();
    StepResult result = {.tokens = {1}};
    scheduler.Commit(result);
    return sent;
  };
  Scheduler scheduler(kRoomy);
  EXPECT_TRUE(is_sent(scheduler, 1));
  EXPECT_FALSE(is_sent(scheduler, 1));
  EXPECT_TRUE(is_sent(scheduler, 2));
  EXPECT_TRUE(is_sent(scheduler, 1));
  // A request that shuns the prefix cache neither takes nor leaves one.
  EXPECT_TRUE(is_sent(scheduler, 1, /*cached=*/false));
  EXPECT_TRUE(is_sent(scheduler, 1));
}

TEST(ImageSchedulingTest, TheQueueHoldsOnlySoManyPixels) {
  SchedulerLimits limits = kRoomy;
  limits.max_pixel_bytes = 5;
  Scheduler scheduler(limits);
  ValidRequest request = Showing({Pixel(0, 1), Pixel(40, 1)});
  EXPECT_OK(scheduler.Submit(1, request));
  request.images.pop_back();
  EXPECT_THAT(
      scheduler.Submit(2, request),
      testing::FailsWith(absl::StatusCode::kResourceExhausted, "of images"));
  EXPECT_OK(scheduler.Submit(3, Showing({})));
  scheduler.Cancel(1);
  EXPECT_OK(scheduler.Submit(4, request));
  request.moved = true;
  EXPECT_OK(scheduler.Submit(5, request));
}

TEST(ImageSchedulingTest, ImagesThatDoNotFitTheirPromptAreRefused) {
  const auto expect = [](std::vector<PromptImage> images, const char* words,
                         const std::optional<ImageFormat>& format =
                             OnePixelAs(2)) {
    EXPECT_THAT(ValidRequest::From(
                    {.prompt = {1, 9, 9, 9}, .images = std::move(images)},
                    kVocabulary, kContext, format),
                testing::FailsWith(absl::StatusCode::kInvalidArgument, words));
  };
  expect({Pixel(1, 0)}, "takes no images", std::nullopt);
  expect({{1, nullptr}}, "image 1 has 0 bytes");
  expect({Pixel(1, 0)}, "takes 2 x 1 RGB",
         ImageFormat{.width = 2, .height = 1});
  expect({Pixel(-1, 0)}, "must be at 0 or later");
  expect({Pixel(1, 0), Pixel(2, 0)},
         "image 2 is at position 2, but must be at 3");
  for (const int position : {0, 3, std::numeric_limits<int>::max()}) {
    expect({Pixel(position, 0)}, "does not have 2 image tokens");
  }
}

}  // namespace
}  // namespace lockstep::simulated
