#include "ops/base/sample.h"

#include <array>
#include <limits>

#include "core/sampling_params.h"
#include "ops/philox.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::testing::Each;

struct Row {
  SamplingParams params;
  int32_t position;
};

// Positions 0 to `count` - 1.
std::vector<Row> Repeated(const SamplingParams& params, int count) {
  std::vector<Row> rows(count, {params, 0});
  for (int i = 0; i < count; ++i) rows[i].position = i;
  return rows;
}

// The fields of SamplingRows, in their order.
std::array<HostTensor, 6> FieldsOf(const std::vector<Row>& rows) {
  std::vector<float> temperatures;
  std::vector<int32_t> top_k;
  std::vector<float> top_p;
  std::vector<float> min_p;
  std::vector<int32_t> seeds;
  std::vector<int32_t> positions;
  for (const auto& [params, position] : rows) {
    temperatures.push_back(params.temperature);
    top_k.push_back(params.top_k);
    top_p.push_back(params.top_p);
    min_p.push_back(params.min_p);
    seeds.push_back(static_cast<int32_t>(params.seed));
    seeds.push_back(static_cast<int32_t>(params.seed >> 32));
    positions.push_back(position);
  }
  return {HostTensor::Of(temperatures),
          HostTensor::Of(top_k),
          HostTensor::Of(top_p),
          HostTensor::Of(min_p),
          HostTensor::Of(seeds, {std::ssize(rows), 2}),
          HostTensor::Of(positions)};
}

// `count` rows that are all the vector `logits`.
View AsRows(const View& logits, int64_t count) {
  Geometry repeated(DType::kF32, {count, logits.size(0)}, logits.device());
  repeated.strides[0] = 0;
  return {logits.bytes(), repeated};
}

std::vector<int32_t> Ids(HostTensor tensor) {
  const int32_t* const first = tensor.view().data<int32_t>();
  return {first, first + tensor.geometry().elements()};
}

std::vector<int32_t> ReferenceDraws(const std::vector<float>& logits,
                                    const std::vector<Row>& rows) {
  auto [temperatures, top_k, top_p, min_p, seeds, positions] = FieldsOf(rows);
  HostTensor ids(Geometry(DType::kI32, {std::ssize(rows)}));
  EXPECT_OK(Sample::Call(
      {}, kReference, AsRows(HostTensor::Of(logits).view(), std::ssize(rows)),
      {temperatures.view(), top_k.view(), top_p.view(), min_p.view(),
       seeds.view(), positions.view()},
      ids.view()));
  return Ids(ids);
}

class SampleTest : public DeviceTest {
 protected:
  std::vector<int32_t> Draws(const View& logits, const std::vector<Row>& rows) {
    const auto [temperatures, top_k, top_p, min_p, seeds, positions] =
        FieldsOf(rows);
    const View ids = Fresh(Geometry(DType::kI32, {std::ssize(rows)}));
    EXPECT_OK(Sample::Call(handle(), config(), logits,
                           {Put(temperatures), Put(top_k), Put(top_p),
                            Put(min_p), Put(seeds), Put(positions)},
                           ids));
    return Ids(Get(ids));
  }

  // Every row has the same logits.
  std::vector<int32_t> Draws(const std::vector<float>& logits,
                             const std::vector<Row>& rows) {
    return Draws(AsRows(Put(HostTensor::Of(logits)), std::ssize(rows)), rows);
  }
};

TEST(PhiloxTest, MatchesThePublishedVectorForZeros) {
  EXPECT_EQ(Philox(0, 0), 0xE169C58D6627E8D5);
}

TEST_P(SampleTest, EverySharpSettingTakesTheLowestBestId) {
  const std::vector<float> logits = {1, -kInfinity, 7, 3, 7, 6.9F};
  for (const SamplingParams& params : {SamplingParams{},
                                       {.temperature = 5, .top_k = 1},
                                       {.temperature = 5, .top_p = 1e-30F}}) {
    EXPECT_THAT(Draws(logits, Repeated(params, 20)), Each(2));
  }
  EXPECT_THAT(Draws(std::vector<float>{1, 2, 0},
                    Repeated({.temperature = 1e-44F, .top_k = 2}, 20)),
              Each(1));
  EXPECT_THAT(Draws(std::vector<float>{1, 2, 1.99F},
                    Repeated({.temperature = 5, .min_p = 1}, 20)),
              Each(1));
  EXPECT_THAT(Draws(std::vector{-1.F, -0.F, 0.F}, Repeated({}, 1)), Each(1));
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
            {0, 4 / 7., 0, 3 / 7., 0, 0}},
           // Before the temperature, the third would have 0.14 of the first.
           {{.temperature = 2, .min_p = 0.3F},
            {0, 8 / 17., 0, 6 / 17., 3 / 17., 0}},
           // After min-p, top-p would have kept only two.
           {{.temperature = 2, .top_p = 0.8F, .min_p = 0.3F},
            {0, 8 / 17., 0, 6 / 17., 3 / 17., 0}},
           {{.temperature = 2, .top_k = 4, .min_p = 0.5F},
            {0, 4 / 7., 0, 3 / 7., 0, 0}}}) {
    std::vector<float> logits = shares;
    for (float& logit : logits) logit = 2 * std::log(logit);
    // A simulated GPU is slow.
    const int count = on_gpu() ? 1000 : 10000;
    const std::vector<int32_t> ids = Draws(logits, Repeated(params, count));
    const double three_deviations = 1.5 / std::sqrt(count);
    for (int id = 0; id < 6; ++id) {
      EXPECT_NEAR(static_cast<double>(std::ranges::count(ids, id)) / count,
                  expected[id], expected[id] == 0 ? 0 : three_deviations);
    }
  }
}

// With equal logits the draw is plain arithmetic. The cuts fall among ties.
TEST_P(SampleTest, PhiloxPicksAmongTheKeptTokensInTheOrderOfIds) {
  constexpr uint64_t kSeed = 0xFEDC'BA98'8765'4321;
  // Every third token is likely, and the others are impossible.
  std::vector<float> logits(3 * 400, -kInfinity);
  for (int i = 0; i < 400; ++i) logits[3 * i + 1] = -7;
  struct Case {
    int32_t top_k;
    float top_p;
    uint64_t kept;
  };
  for (const auto& [top_k, top_p, kept] : {Case{0, 1, 400},
                                           {1000, 0, 400},
                                           {3, 1, 3},
                                           {90, 1, 90},
                                           {0, 0.25F, 100},
                                           {0, 0.251F, 101},
                                           {7, 0.5F, 4}}) {
    std::vector<Row> rows = Repeated({0.5F, top_k, top_p, kSeed}, 24);
    rows.back().position = std::numeric_limits<int32_t>::max();
    std::vector<int32_t> expected;
    for (const Row& row : rows) {
      const __uint128_t bits = Philox(kSeed, row.position);
      expected.push_back(3 * static_cast<int32_t>(bits * kept >> 64) + 1);
    }
    EXPECT_EQ(Draws(logits, rows), expected)
        << "top-k " << top_k << ", top-p " << top_p;
  }
}

// What is kept has equal logits, or an infinite temperature makes it equal.
TEST_P(SampleTest, MinPKeepsTheTokensThatTieWithTheBest) {
  const std::vector<float> logits = {3, 2, 3, 1};
  for (const auto& [temperature, kept] :
       {std::pair{1.F, std::vector{0, 2}}, {kInfinity, {0, 1, 2, 3}}}) {
    const std::vector<Row> rows =
        Repeated({.temperature = temperature, .min_p = 1}, 24);
    std::vector<int32_t> expected;
    for (const Row& row : rows) {
      const __uint128_t bits = Philox(0, row.position);
      expected.push_back(kept[bits * kept.size() >> 64]);
    }
    EXPECT_EQ(Draws(logits, rows), expected) << "temperature " << temperature;
  }
}

TEST_P(SampleTest, BrokenLogitsGiveNoToken) {
  std::vector<float> long_row(700, 1);
  long_row[600] = -NAN;
  for (const std::vector<float>& logits : {std::vector<float>{1, NAN, 2},
                                           {1, kInfinity},
                                           {-kInfinity},
                                           long_row}) {
    for (const float temperature : {0.F, 1.F}) {
      EXPECT_THAT(Draws(logits, Repeated({.temperature = temperature}, 2)),
                  Each(Sample::kNoToken));
    }
  }
}

// Row 1 is broken, as a padding row may be.
TEST_P(SampleTest, ARowDrawsTheSameAloneAndInABatch) {
  constexpr int64_t kTokens = 601;
  HostTensor wide = HostTensor::Random({5, kTokens + 2}, 1);
  *wide.view().data<float>(1, 5) = NAN;
  for (int row = 0; row < 5; ++row) *wide.view().data<float>(row, kTokens) = 99;
  const View logits = Put(wide).Columns({0, kTokens});
  const std::vector<Row> rows = {{{1, 0, 0.9F, 1}, 7},
                                 {{1, 0, 1, 2}, 8},
                                 {{0, 0, 1, 3}, 9},
                                 {{3, 40, 1, 4}, 10},
                                 {{2, 0, 1, 5}, 11}};
  const std::vector<int32_t> together = Draws(logits, rows);
  for (int row = 0; row < 5; ++row) {
    EXPECT_EQ(together[row],
              Draws(logits.Rows({row, row + 1}), {rows[row]}).front());
    EXPECT_LT(together[row], kTokens);
    EXPECT_EQ(together[row] == Sample::kNoToken, row == 1);
  }
}

LOCKSTEP_TEST_ON(SampleTest, AllTargets());

// Each slot rounds a token's weight in its own way, so a point at the very edge
// of a token's mass could fall on either side. These seeds give no such point.
class TunedSampleTest : public SampleTest {};

TEST_P(TunedSampleTest, DrawsWhatTheReferenceDraws) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const float spread = std::array{0.01F, 2.F, 30.F}[trial % 3];
    std::vector<float> logits = Values(
        HostTensor::Random({1, 1 + trial * 53}, trial, DType::kF32, spread)
            .view());
    // Many ties.
    if (trial % 4 == 0) std::ranges::transform(logits, logits.begin(), roundf);
    std::vector<Row> rows = Repeated({}, on_gpu() ? 6 : 20);
    for (Row& row : rows) {
      row.params = {.temperature = std::array{0.2F, 1.F, 50.F}[random() % 3],
                    .top_k = std::array{0, 3, 50, 1000}[random() % 4],
                    .top_p = std::array{0.F, 0.3F, 0.95F, 1.F}[random() % 4],
                    .seed = random(),
                    .min_p = std::array{0.F, 0.F, 0.02F, 0.6F}[random() % 4]};
    }
    EXPECT_EQ(Draws(logits, rows), ReferenceDraws(logits, rows))
        << "trial " << trial;
  }
}

// The CPU first drops the tokens that the slices' maxima, or the mass that
// top-p has to spare, rule out. Here many tie with those bounds, the best crowd
// in one slice, and a long tail of unlikely tokens holds most of the mass.
TEST_P(TunedSampleTest, CutsAmongTiesCrowdsAndLongTails) {
  std::vector<float> logits(2000, -5);
  std::fill_n(logits.begin() + 520, 9, -1.F);
  logits[1999] = 0;
  for (int id = 3; id < 2000; id += 300) logits[id] = -2;
  std::vector<Row> rows;
  for (const auto& [top_k, top_p] : {std::pair{2, 1.F},
                                     {8, 1.F},
                                     {12, 0.99F},
                                     {700, 1.F},
                                     {0, 0.28F},
                                     {0, 0.31F},
                                     {0, 0.9F}}) {
    for (const Row& row : Repeated({1, top_k, top_p, 7}, on_gpu() ? 2 : 40)) {
      rows.push_back(row);
    }
  }
  EXPECT_EQ(Draws(logits, rows), ReferenceDraws(logits, rows));
}

// A GPU's largest block has a thread for each 256 of 262,144 tokens.
TEST_P(TunedSampleTest, DrawsFromAHugeVocabulary) {
  constexpr int kTokens = 270'001;
  std::vector<float> logits(kTokens, -50);
  std::mt19937 random(1);
  for (int id = kTokens - 1; id >= 0; id -= id > 262'144 ? 41 : 1999) {
    logits[id] = static_cast<float>(random() % 1000) / 500;
  }
  logits.back() = 2;
  const std::vector<Row> rows = {{{}, 0},
                                 {{1, 0, 1, 1}, 1},
                                 {{1, 0, 1, 2}, 2},
                                 {{1, 100, 0.9F, 3}, 3},
                                 {{1, 0, 0.5F, 4}, 4}};
  EXPECT_EQ(Draws(logits, rows), ReferenceDraws(logits, rows));
}

LOCKSTEP_TEST_ON(TunedSampleTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
