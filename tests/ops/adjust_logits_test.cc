#include "ops/base/adjust_logits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>

#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using ::testing::ElementsAre;

// What one row asks for.
struct Adjustment {
  std::map<int32_t, float> biases;
  std::vector<int32_t> generated;
  float repeat = 1;
  float presence = 0;
  float frequency = 0;
};

// The definition, for finite results.
void AdjustPlainly(const Adjustment& row, float* logits) {
  std::map<int32_t, double> changed;
  for (const auto& [token, bias] : row.biases) {
    changed[token] = double{logits[token]} + bias;
  }
  std::map<int32_t, double> occurrences;
  for (const int32_t token : row.generated) ++occurrences[token];
  for (const auto& [token, count] : occurrences) {
    double& logit = changed.try_emplace(token, logits[token]).first->second;
    logit *= logit > 0 ? 1. / row.repeat : row.repeat;
    logit -= row.presence + count * row.frequency;
  }
  for (const auto& [token, logit] : changed) {
    logits[token] = static_cast<float>(logit);
  }
}

// The fields of BiasRows, then of PenaltyRows. Around each span stands an entry
// for token 0, which must not be read.
std::array<HostTensor, 6> TablesOf(const std::vector<Adjustment>& rows) {
  std::vector<int32_t> bias_spans;
  std::vector<int32_t> biased = {0};
  std::vector<float> biases = {NAN};
  std::vector<int32_t> penalty_spans;
  std::vector<int32_t> penalized = {0};
  std::vector<float> penalties;
  for (const Adjustment& row : rows) {
    bias_spans.push_back(static_cast<int32_t>(biased.size()));
    for (const auto& [token, bias] : row.biases) {
      biased.push_back(token);
      biases.push_back(bias);
    }
    bias_spans.push_back(static_cast<int32_t>(biased.size()));
    biased.push_back(0);
    biases.push_back(NAN);

    penalty_spans.push_back(static_cast<int32_t>(penalized.size()));
    penalized.insert(penalized.end(), row.generated.begin(),
                     row.generated.end());
    penalty_spans.push_back(static_cast<int32_t>(penalized.size()));
    penalized.push_back(0);
    penalties.insert(penalties.end(),
                     {row.repeat, row.presence, row.frequency});
  }
  const int64_t count = std::ssize(rows);
  return {HostTensor::Of(bias_spans, {count, 2}),
          HostTensor::Of(biased),
          HostTensor::Of(biases),
          HostTensor::Of(penalty_spans, {count, 2}),
          HostTensor::Of(penalized),
          HostTensor::Of(penalties, {count, 3})};
}

class AdjustLogitsTest : public DeviceTest {
 protected:
  using Tables = std::vector<View>;

  Tables PutTables(const std::vector<Adjustment>& rows) {
    Tables tables;
    for (const HostTensor& table : TablesOf(rows)) tables.push_back(Put(table));
    return tables;
  }

  static absl::Status Call(const Handle& on, const View& logits,
                           const Tables& tables, const View& out) {
    return AdjustLogits::Call(on, config(), logits,
                              {tables[0], tables[1], tables[2]},
                              {tables[3], tables[4], tables[5]}, out);
  }

  // Also checks that `logits`, and the gaps between rows of the result, stay.
  HostTensor Adjust(const View& logits, const std::vector<Adjustment>& rows) {
    const int64_t width = logits.size(1);
    const HostTensor before = Get(logits);
    const View out = Fresh({logits.size(0), width + 2});
    EXPECT_OK(Call(handle(), logits, PutTables(rows), out.Columns({0, width})));
    EXPECT_TRUE(Get(logits).bytes() == before.bytes());
    EXPECT_TRUE(Get(out.Columns({width, width + 2})).bytes() ==
                HostTensor({logits.size(0), 2}).bytes());
    return Get(out.Columns({0, width}));
  }

  std::vector<float> AdjustRow(const std::vector<float>& logits,
                               const Adjustment& row) {
    return Values(
        Adjust(Put(HostTensor::Of(logits, {1, std::ssize(logits)})), {row})
            .view());
  }
};

TEST_P(AdjustLogitsTest, AddsTheBiasThenDividesThenSubtracts) {
  EXPECT_THAT(AdjustRow({8, -8, 8, 8, 8, 5}, {.biases = {{2, -10}, {3, 1}},
                                              .generated = {0, 1, 4, 2, 4, 4},
                                              .repeat = 2,
                                              .presence = 0.5F,
                                              .frequency = 0.25F}),
              ElementsAre(3.25, -16.75, -4.75, 9, 2.75, 5));
}

// A GPU's tiles have 8192 tokens. With an odd width, rows have every alignment.
TEST_P(AdjustLogitsTest, MatchesTheDefinition) {
  std::mt19937 random(1);
  for (const int32_t vocabulary : {1, 37, 2 * 8192 + 3}) {
    // Half of them fall at the edge of a tile or of the row.
    const auto some_token = [&] {
      const auto token =
          random() % 2 == 0 ? random() : random() % 3 * 8191 + random() % 5;
      return static_cast<int32_t>(token % vocabulary);
    };
    std::vector<Adjustment> rows = {
        {.repeat = 1.3F},
        {.presence = 2, .frequency = -0.01F},
        {.repeat = 9, .presence = 9},
        {.repeat = 0.7F, .presence = -1, .frequency = 0.3F},
        {}};
    for (const auto& [row, count] : {std::pair{0, 40}, {1, 1500}, {3, 9}}) {
      std::generate_n(std::back_inserter(rows[row].generated), count,
                      some_token);
    }
    for (const auto& [row, count] : {std::pair{0, 3}, {3, 30}, {4, 1300}}) {
      for (int i = 0; i < count; ++i)
        rows[row].biases[some_token()] = i % 9 - 4.5F;
    }
    HostTensor logits = HostTensor::Random({5, vocabulary}, 1, DType::kF32, 4);
    HostTensor adjusted = Adjust(Put(logits), rows);
    for (int row = 0; row < 5; ++row) {
      AdjustPlainly(rows[row], logits.view().data<float>(row));
    }
    EXPECT_TRUE(Near(adjusted.view(), logits.view(), 1e-6F)) << vocabulary;
  }
}

TEST_P(AdjustLogitsTest, OtherLogitsKeepTheirBits) {
  const auto odd_nan = std::bit_cast<float>(0xFFA12345);
  const std::vector<float> row = {-0.F,      odd_nan,    1e-44F,
                                  kInfinity, -kInfinity, 1};
  std::vector<float> logits = row;
  logits.insert(logits.end(), row.begin(), row.end());
  const HostTensor adjusted =
      Adjust(Put(HostTensor::Of(logits, {2, 6})),
             {{.repeat = 2, .presence = 1}, {{{5, 3}}, {5}, 2, 1, 2}});
  logits.back() = -1;
  EXPECT_TRUE(adjusted.bytes() == HostTensor::Of(logits).bytes());
}

TEST_P(AdjustLogitsTest, OnlyABanMakesALogitInfinite) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  EXPECT_THAT(
      AdjustRow({3e38F, -3e38F, 1, 1},
                {{{0, 3e38F}, {1, -3e38F}, {2, kInfinity}, {3, -kInfinity}}}),
      ElementsAre(kLargest, -kLargest, kLargest, -kInfinity));
  EXPECT_THAT(AdjustRow({5, -5}, {.generated = {0}, .repeat = 1e-40F}),
              ElementsAre(kLargest, -5));
  EXPECT_THAT(AdjustRow({0, -5}, {{}, {0, 0, 1}, 3e38F, 3e38F, 3e38F}),
              ElementsAre(-kLargest, -kLargest));
}

TEST_P(AdjustLogitsTest, NoPenaltyLiftsABanOrHidesABrokenLogit) {
  EXPECT_THAT(
      AdjustRow({1, -kInfinity, NAN, kInfinity},
                {{{0, -kInfinity}, {1, 100}, {2, 1}, {3, -1}},
                 {0, 0, 1, 1, 2, 3},
                 2,
                 -3e38F,
                 -3e38F}),
      ElementsAre(-kInfinity, -kInfinity, ::testing::IsNan(), kInfinity));
}

TEST_P(AdjustLogitsTest, AReplayReadsItsArgumentsAnew) {
  const View logits = Put(HostTensor::Of<float>({1, 2, 3, 4}, {2, 2}));
  const View out = Fresh({2, 2});
  const Tables tables = PutTables({{{{0, 9}}, {1, 1}, 5}, {}});
  const auto replay =
      Record([&](const Handle& on) { return Call(on, logits, tables, out); });
  const auto next = TablesOf({{}, {{{1, 6}}, {0, 1}, 2}});
  for (size_t i = 0; i < next.size(); ++i) Overwrite(tables[i], next[i]);
  ASSERT_OK(replay());
  EXPECT_THAT(Values(Get(out).view()), ElementsAre(1, 2, 1.5, 5));
}

LOCKSTEP_TEST_ON(AdjustLogitsTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
