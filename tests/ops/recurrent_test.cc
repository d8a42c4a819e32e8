// The operators that carry a state from step to step.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "ops/base/causal_convolution.h"
#include "ops/base/delta_gates.h"
#include "ops/base/recurrence.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr int32_t kNew = StateBatch::kZeroState;
constexpr int32_t kStateSlots = 3;
// More than a GPU's blocks take at a time.
constexpr int32_t kSequenceTokens = 37;
constexpr int64_t kStateHeads = 3;
constexpr std::array<int32_t, kStateHeads> kKeyHeadOf = {1, 0, 1};

// The inputs of one sequence to Recurrence, and what it must make of them.
struct RecurrenceCase {
  RecurrenceCase(int64_t key_dim, int64_t value_dim, bool delta_rule)
      : delta_rule(delta_rule),
        queries(HostTensor::Random({kSequenceTokens, 2, key_dim}, 1)),
        keys(HostTensor::Random({kSequenceTokens, 2, key_dim}, 2, DType::kF32,
                                1 / std::sqrt(static_cast<float>(key_dim)))),
        values(
            HostTensor::Random({kSequenceTokens, kStateHeads, value_dim}, 3)),
        decays(Shares(4)),
        rates(Shares(5)) {}

  // From 0.8 to 1.
  static HostTensor Shares(unsigned seed) {
    HostTensor shares =
        HostTensor::Random({kSequenceTokens, kStateHeads}, seed);
    for (float& x : std::span(shares.view().data<float>(),
                              kSequenceTokens * kStateHeads)) {
      x = 0.9F + std::sin(x) / 10;
    }
    return shares;
  }

  // With no state: as attention over what each token so far has written.
  HostTensor Expected(float scale) {
    HostTensor out(values.geometry());
    HostTensor written = values;
    const int64_t value_dim = values.view().size(2);
    for (int64_t i = 0; i < kSequenceTokens * kStateHeads; ++i) {
      const int64_t t = i / kStateHeads;
      const int64_t head = i % kStateHeads;
      const std::vector<double> recalled = Attend(keys, written, t, head, t);
      for (int64_t j = 0; delta_rule && j < value_dim; ++j) {
        float& v = *written.view().data<float>(t, head, j);
        v = *rates.view().data<float>(t, head) *
            static_cast<float>(v - recalled[j]);
      }
      const std::vector<double> read = Attend(queries, written, t, head, t + 1);
      for (int64_t j = 0; j < value_dim; ++j) {
        *out.view().data<float>(t, head, j) =
            static_cast<float>(scale * read[j]);
      }
    }
    return out;
  }

  // What the probe of token `t` finds in the tokens before `end`.
  std::vector<double> Attend(HostTensor& probes, HostTensor& written, int64_t t,
                             int64_t head, int64_t end) {
    const float* const probe = probes.view().data<float>(t, kKeyHeadOf[head]);
    std::vector<double> sum(values.view().size(2));
    double left = 1;
    for (int64_t s = t; s >= 0; --s) {
      const float* const key = keys.view().data<float>(s, kKeyHeadOf[head]);
      const float* const value = written.view().data<float>(s, head);
      const double score =
          std::inner_product(key, key + keys.view().size(2), probe, 0.0);
      for (size_t j = 0; s < end && j < sum.size(); ++j) {
        sum[j] += left * score * value[j];
      }
      left *= *decays.view().data<float>(delta_rule ? s : 0, head);
    }
    return sum;
  }

  bool delta_rule;  // Otherwise all tokens have the decays of the first.
  HostTensor queries;
  HostTensor keys;
  HostTensor values;
  HostTensor decays;
  HostTensor rates;
};

class RecurrentTest : public DeviceTest {
 protected:
  // Runs a batch over the rows of one fixed sequence.
  using Issue = std::function<absl::Status(const StateBatch&, const View& out)>;

  StateBatch Batch(const std::vector<int32_t>& starts,
                   const std::vector<int32_t>& sources,
                   const std::vector<int32_t>& targets) {
    return {Put(HostTensor::Of(starts)), Put(HostTensor::Of(sources)),
            Put(HostTensor::Of(targets))};
  }

  Issue Recurring(RecurrenceCase& given, float scale) {
    const View values = Put(given.values);
    const View decays = Put(given.decays);
    const RecurrenceInputs inputs = {
        .queries = Put(given.queries),
        .keys = Put(given.keys),
        .key_head_of = Put(HostTensor::Of(
            std::vector<int32_t>(kKeyHeadOf.begin(), kKeyHeadOf.end()))),
        .decays = given.delta_rule
                      ? decays
                      : View(decays.bytes(),
                             {DType::kF32, {kStateHeads}, device_type()}),
        .rates = given.delta_rule ? Put(given.rates) : View(),
        .scale = scale};
    const View states =
        Fresh(RecurrentStateGeometry(kStateSlots, kStateHeads, inputs.key_dim(),
                                     values.size(2), device_type()));
    return [=, this](const StateBatch& batch, const View& out) {
      return Recurrence::Call(handle(), config(), values, inputs, batch, states,
                              out);
    };
  }

  // The whole sequence in one step must give `expected`, and any other cut the
  // same bits.
  void ExpectInAnyCut(const Issue& issue, HostTensor expected) {
    const auto run = [&](const std::vector<StateBatch>& steps) {
      const View out = Fresh(expected.geometry());
      for (const StateBatch& step : steps) EXPECT_OK(issue(step, out));
      return Get(out);
    };
    constexpr int32_t kEnd = kSequenceTokens;
    HostTensor whole = run({Batch({0, kEnd}, {kNew}, {0})});
    EXPECT_TRUE(Near(whole.view(), expected.view(), 2e-5F));

    // Single tokens in place, then a snapshot in slot 1 that outlives a use.
    // Beside them run a stranger, whose rows are overwritten, and padding.
    HostTensor cut =
        run({Batch({0, 1, 1, 4}, {kNew, 99, kNew}, {1, 99, 0}),
             Batch({1, 2}, {1}, {1}), Batch({2, 4}, {1}, {1}),
             Batch({4, 9, 11}, {1, 1}, {2, 0}), Batch({4, 10}, {1}, {0}),
             Batch({10, kEnd}, {0}, {0})});
    EXPECT_TRUE(SameBits(cut.view(), whole.view()));

    HostTensor padded = run({Batch({0, 2, 2}, {kNew, 0}, {0, 0})});
    EXPECT_TRUE(std::ranges::all_of(Values(padded.view().Rows({2, kEnd})),
                                    [](float x) { return std::isnan(x); }));
  }
};

TEST_P(RecurrentTest, RecurrenceIsDecayedAttentionInAnyCut) {
  for (RecurrenceCase given :
       {RecurrenceCase(7, 53, true), RecurrenceCase(7, 5, false),
        RecurrenceCase(38, 3, true), RecurrenceCase(131, 3, false)}) {
    SCOPED_TRACE(given.keys.geometry().ToString());
    ExpectInAnyCut(Recurring(given, 0.3F), given.Expected(0.3F));
  }
}

// Only the first token writes, and the rest let that fade to nothing.
TEST_P(RecurrentTest, AFadingStateKeepsItsBitsInAnyCut) {
  RecurrenceCase given(7, 5, true);
  std::fill_n(given.decays.view().data<float>(), kSequenceTokens * kStateHeads,
              0.06F);
  std::fill_n(given.rates.view().data<float>(1),
              (kSequenceTokens - 1) * kStateHeads, 0.0F);
  const Issue issue = Recurring(given, 1);
  ExpectInAnyCut(issue, given.Expected(1));
  if (GetParam().name != "cpu") return;

  const View out = Fresh(given.values.geometry());
  ASSERT_OK(issue(Batch({0, kSequenceTokens}, {kNew}, {0}), out));
  EXPECT_TRUE(std::ranges::none_of(
      Values(out), [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; }));
  const volatile float least = std::numeric_limits<float>::min();
  EXPECT_EQ(std::fpclassify(least / 2), FP_SUBNORMAL) << "the mode leaks";
}

TEST_P(RecurrentTest, ConvolutionFiltersEachChannelInAnyCut) {
  for (const auto& [taps, channels] :
       {std::pair<int64_t, int64_t>{4, 275}, {1, 5}, {16, 19}}) {
    SCOPED_TRACE(taps);
    HostTensor x = HostTensor::Random({kSequenceTokens, channels}, 1);
    HostTensor filters = HostTensor::Random({channels * taps}, 2);
    HostTensor expected(x.geometry());
    for (int64_t i = 0; i < kSequenceTokens * channels; ++i) {
      const float* const last_tap =
          filters.view().data<float>(i % channels * taps + taps - 1);
      const float* const now = x.view().data<float>() + i;
      double sum = 0;
      for (int64_t ago = 0; ago < taps && ago <= i / channels; ++ago) {
        sum += double{last_tap[-ago]} * now[-ago * channels];
      }
      expected.view().data<float>()[i] =
          static_cast<float>(sum * (1 + std::tanh(sum / 2)) / 2);
    }
    ExpectInAnyCut(
        [this, x = Put(x), filters = Put(filters),
         states = Fresh({kStateSlots, taps - 1, channels})](
            const StateBatch& batch, const View& out) {
          return CausalConvolution::Call(handle(), config(), x, filters, batch,
                                         states, out);
        },
        expected);
  }
}

TEST_P(RecurrentTest, GatesFollowTheirFormulaAtAnyMagnitude) {
  constexpr int64_t kGates = 37;
  HostTensor given = HostTensor::Random({2, 2 * kGates}, 1, DType::kF32, 4);
  for (const int64_t column : {int64_t{0}, kGates}) {
    *given.view().data<float>(0, column) = 500;
    *given.view().data<float>(1, column) = -500;
  }
  std::vector<float> speeds;
  std::vector<float> biases;
  HostTensor expected = given;
  for (int64_t head = 0; head < kGates; ++head) {
    speeds.push_back(std::exp2(4 - static_cast<float>(head) / 2));
    biases.push_back(static_cast<float>(head % 5 - 2));
    for (const int64_t row : {0, 1}) {
      float& decay = *expected.view().data<float>(row, head);
      decay = static_cast<float>(std::pow(
          1 + std::exp(double{decay} + biases.back()), -speeds.back()));
      float& rate = *expected.view().data<float>(row, kGates + head);
      rate = (1 + std::tanh(rate / 2)) / 2;
    }
  }
  const View both = Put(given);
  ASSERT_OK(DeltaGates::Call(handle(), config(), Put(HostTensor::Of(speeds)),
                             Put(HostTensor::Of(biases)),
                             both.Columns({0, kGates}),
                             both.Columns({kGates, 2 * kGates})));
  EXPECT_TRUE(Near(Get(both).view(), expected.view(), 5e-7F));
}

TEST_P(RecurrentTest, RefusesStatesOfAnotherShape) {
  const View x = Fresh({1, 1, 4});
  const RecurrenceInputs inputs = {x, x, Put(HostTensor::Of<int32_t>({0})),
                                   Fresh({1})};
  EXPECT_THAT(Recurrence::Call(handle(), config(), x, inputs,
                               Batch({0, 1}, {kNew}, {0}), Fresh({1, 1, 4, 4}),
                               Fresh({1, 1, 4})),
              testing::FailsWith(absl::StatusCode::kInvalidArgument, "states"));
}

LOCKSTEP_TEST_ON(RecurrentTest, AllTargets());

}  // namespace
}  // namespace lockstep::ops
