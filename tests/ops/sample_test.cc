#include "ops/base/sample.h"

#include <limits>
#include <numeric>

#include "core/sampling_params.h"
#include "ops/philox.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::testing::Each;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Draws from the same logits at positions 0 to `count` - 1.
std::vector<int32_t> Draws(const Config& config, std::vector<float> logits,
                           const SamplingParams& params, int count) {
  Geometry repeated(DType::kF32, {count, std::ssize(logits)});
  repeated.strides[0] = 0;
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<uint64_t> seeds(count, params.seed);
  std::vector<int32_t> ids(count);
  EXPECT_OK(Sample::Call(
      Threads(2).handle(), config, ConstView(logits.data(), repeated),
      {HostTensor::Of(std::vector(count, params.temperature)).view(),
       HostTensor::Of(std::vector(count, params.top_k)).view(),
       HostTensor::Of(std::vector(count, params.top_p)).view(),
       ConstView(seeds.data(), {DType::kI32, {count, 2}}),
       HostTensor::Of(positions).view()},
      View(ids.data(), {DType::kI32, {count}})));
  return ids;
}

class SampleTest : public ::testing::TestWithParam<int> {
 protected:
  const Config config_ = {GetParam()};
};

TEST(PhiloxTest, MatchesThePublishedVectorForZeros) {
  EXPECT_EQ(Philox(0, 0), 0xE169C58D6627E8D5);
}

TEST_P(SampleTest, EverySharpSettingTakesTheLowestBestId) {
  const std::vector<float> logits = {1, -kInfinity, 7, 3, 7, 6.9F};
  for (const SamplingParams& params : {SamplingParams{},
                                       {.temperature = 5, .top_k = 1},
                                       {.temperature = 5, .top_p = 1e-30F}}) {
    EXPECT_THAT(Draws(config_, logits, params, 20), Each(2));
  }
  EXPECT_THAT(
      Draws(config_, {1, 2, 0}, {.temperature = 1e-44F, .top_k = 2}, 20),
      Each(1));
}

TEST_P(SampleTest, FrequenciesFollowTheDistribution) {
  const std::vector<float> shares = {0.1F, 0.4F, 0.05F, 0.3F, 0.15F, 0};
  struct Case {
    SamplingParams params;
    std::vector<double> expected;
  };
  for (const auto& [params, expected] : std::vector<Case>{
           {{.temperature = 2, .top_k = 1000}, {.1, .4, .05, .3, .15, 0}},
           {{.temperature = 2, .top_k = 2}, {0, 4 / 7., 0, 3 / 7., 0, 0}},
           {{.temperature = 2, .top_p = 0.8F},
            {0, 8 / 17., 0, 6 / 17., 3 / 17., 0}},
           // Of what top-k keeps, the first two already hold 0.82.
           {{.temperature = 2, .top_k = 3, .top_p = 0.8F},
            {0, 4 / 7., 0, 3 / 7., 0, 0}}}) {
    std::vector<float> logits = shares;
    for (float& logit : logits) logit = 2 * std::log(logit);
    constexpr int kCount = 10000;
    const std::vector<int32_t> ids = Draws(config_, logits, params, kCount);
    for (int id = 0; id < 6; ++id) {
      EXPECT_NEAR(static_cast<double>(std::ranges::count(ids, id)) / kCount,
                  expected[id], expected[id] == 0 ? 0 : 0.015);
    }
  }
}

TEST_P(SampleTest, BothHalvesOfTheSeedMatter) {
  const auto draws = [&](uint64_t seed) {
    return Draws(config_, std::vector<float>(99),
                 {.temperature = 1, .seed = seed}, 8);
  };
  EXPECT_EQ(draws(5), draws(5));
  EXPECT_NE(draws(5), draws(6));
  EXPECT_NE(draws(5), draws(5 + (uint64_t{1} << 40)));
}

TEST_P(SampleTest, BrokenLogitsGiveNoToken) {
  for (const std::vector<float>& logits :
       {std::vector<float>{1, NAN, 2}, {1, kInfinity}, {-kInfinity}}) {
    for (const float temperature : {0.F, 1.F}) {
      EXPECT_THAT(Draws(config_, logits, {.temperature = temperature}, 2),
                  Each(Sample::kNoToken));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Slots, SampleTest,
                         ::testing::Values(kReferenceSlot, kTunedSlot));

TEST(TunedSampleTest, DrawsWhatTheReferenceDraws) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const float spread = std::array{0.01F, 2.F, 30.F}[trial % 3];
    std::vector<float> logits = Values(
        HostTensor::Random({1, 1 + trial * 53}, trial, DType::kF32, spread)
            .view());
    // Many ties.
    if (trial % 4 == 0) std::ranges::transform(logits, logits.begin(), roundf);
    const SamplingParams params = {
        .temperature = std::array{0.2F, 1.F, 50.F}[random() % 3],
        .top_k = std::array{0, 3, 50, 1000}[random() % 4],
        .top_p = std::array{0.F, 0.3F, 0.95F, 1.F}[random() % 4],
        .seed = random()};
    EXPECT_EQ(Draws(kTuned, logits, params, 20),
              Draws(kReference, logits, params, 20))
        << "trial " << trial;
  }
}

}  // namespace
}  // namespace lockstep::ops
