// The operators that work row by row, and the float formats.

#include <deque>
#include <functional>
#include <limits>

#include "ops/base/activation.h"
#include "ops/base/add_bias.h"
#include "ops/base/add_norm.h"
#include "ops/base/feed_tokens.h"
#include "ops/base/rope.h"
#include "ops/base/rope_angles.h"
#include "ops/base/scale.h"
#include "ops/base/select_rows.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

// With an odd stride, these rows have every alignment.
constexpr int64_t kRows = 5;
constexpr auto kWidths = {3, 16, 37, 2051};
// More than a GPU's norm keeps in registers.
constexpr int kVeryWide = 12301;

constexpr auto kActivations = {ActivationKind::kSilu, ActivationKind::kGelu,
                               ActivationKind::kGeluTanh, ActivationKind::kRelu,
                               ActivationKind::kSigmoid};

// Where a call runs.
struct Side {
  Handle handle;
  Config config;
  std::function<View(const HostTensor&)> put;

  NormParams RandomNorm(NormKind kind, int64_t width) const {
    return {kind, 1e-2F, put(HostTensor::Random({width}, 2)),
            kind == NormKind::kLayer ? put(HostTensor::Random({width}, 3))
                                     : View()};
  }
};

// Normal around 1, so that a mean which is not subtracted shows.
HostTensor RandomRows(int64_t rows, int64_t width) {
  HostTensor x = HostTensor::Random({rows, width}, 1, DType::kF32, 3);
  for (float& value : std::span(x.view().data<float>(), rows * width)) ++value;
  return x;
}

class RowsTest : public DeviceTest {
 protected:
  Side Tested() {
    return {handle(), config(), [this](const auto& t) { return Put(t); }};
  }

  // Runs `call` here and in the reference slot, each time on a copy of `x`,
  // which it changes. The values around the copy must stay as they are.
  void ExpectAsReference(
      HostTensor x, float tolerance,
      const std::function<absl::Status(const Side&, const View&)>& call) {
    const int64_t rows = x.view().size(0);
    const int64_t width = x.view().size(1);
    SCOPED_TRACE(x.geometry().ToString());
    const auto inside = [&](const View& wide) {
      return wide.Rows({0, rows}).Columns({4, 4 + width});
    };
    HostTensor before = RandomRows(rows + 1, RoundUp(width, 4) + 9);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(x.view().data<float>(row), width,
                  inside(before.view()).data<float>(row));
    }

    HostTensor expected = before;
    std::deque<HostTensor> kept;
    const Side reference = {{}, kReference, [&](const HostTensor& tensor) {
                              return kept.emplace_back(tensor).view();
                            }};
    ASSERT_OK(call(reference, inside(expected.view())));
    const View actual = Put(before);
    ASSERT_OK(call(Tested(), inside(actual)));
    EXPECT_TRUE(Near(Get(actual).view(), expected.view(), tolerance));
    EXPECT_FALSE(SameBits(expected.view(), before.view()));
  }

  void ExpectNormsAsReference(NormKind kind, int64_t rows, int64_t width) {
    ExpectAsReference(RandomRows(rows, width), 1e-5F,
                      [&](const Side& on, const View& x) {
                        return Norm::Call(on.handle, on.config, x,
                                          on.RandomNorm(kind, width), x);
                      });
    ExpectAsReference(
        RandomRows(rows, 2 * width), 1e-5F, [&](const Side& on, const View& x) {
          const View delta = x.Columns({0, width});
          return AddNorm::Call(on.handle, on.config, delta,
                               on.RandomNorm(kind, width),
                               x.Columns({width, 2 * width}), delta);
        });
  }
};

TEST_P(RowsTest, NormsInPlace) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    for (const int width : kWidths) ExpectNormsAsReference(kind, kRows, width);
    ExpectNormsAsReference(kind, 2, kVeryWide);
  }
}

TEST_P(RowsTest, NormOfHeadsIntoOtherRows) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    for (const int width : {3, 16, 37}) {
      ExpectAsReference(RandomRows(kRows, 3 * width), 1e-5F,
                        [&](const Side& on, const View& out) {
                          const View x = on.put(RandomRows(kRows, 2 * width));
                          return Norm::Call(
                              on.handle, on.config, x.SplitHeads(width),
                              on.RandomNorm(kind, width),
                              out.SplitHeads(width).Slice(1, {1, 3}));
                        });
    }
  }
}

TEST_P(RowsTest, NormBitsIgnoreOtherRowsAndTheAlignment) {
  for (const int width : {37, 2051}) {
    const NormParams params = Tested().RandomNorm(NormKind::kLayer, width);
    HostTensor x = RandomRows(kRows, width);
    const View batch = Put(x);
    ASSERT_OK(Norm::Call(handle(), config(), batch, params, batch));
    for (int64_t row = 0; row < kRows; ++row) {
      const View alone = Put(
          HostTensor::Of(Values(x.view().Rows({row, row + 1})), {1, width}));
      ASSERT_OK(Norm::Call(handle(), config(), alone, params, alone));
      EXPECT_TRUE(
          SameBits(Get(alone).view(), Get(batch.Rows({row, row + 1})).view()))
          << "row " << row << " of width " << width;
    }
  }
}

TEST_P(RowsTest, Activations) {
  for (const int width : kWidths) {
    HostTensor x = RandomRows(kRows, width);
    *x.view().data<float>(0) = -1e6F;
    *x.view().data<float>(1) = 1e6F;
    const HostTensor gate = HostTensor::Random({kRows, width}, 2);
    for (const ActivationKind kind : kActivations) {
      SCOPED_TRACE(static_cast<int>(kind));
      for (const bool gated : {false, true}) {
        ExpectAsReference(x, 2e-6F, [&](const Side& on, const View& in_out) {
          return Activation::Call(on.handle, on.config, in_out,
                                  gated ? on.put(gate) : View(), kind, in_out);
        });
      }
    }
  }
}

// Sharding moves a column between a row's full vectors and its tail.
TEST_P(RowsTest, ActivationBitsIgnoreTheColumn) {
  for (const ActivationKind kind : kActivations) {
    const View x = Put(RandomRows(1, 80));
    const View whole = Fresh({1, 80});
    ASSERT_OK(Activation::Call(handle(), config(), x, {}, kind, whole));
    for (const Range columns : {Range{3, 6}, {3, 19}, {4, 41}}) {
      const View part = Fresh({1, columns.size()});
      ASSERT_OK(Activation::Call(handle(), config(), x.Columns(columns), {},
                                 kind, part));
      EXPECT_TRUE(
          SameBits(Get(part).view(), Get(whole.Columns(columns)).view()));
    }
  }
}

TEST_P(RowsTest, RopeAnglesStayAccurateAtAnyPosition) {
  const HostTensor positions = HostTensor::Of<int32_t>(
      {0, 1, 2, 31, 500, 4095, 40959, 131'071, 10'000'000});
  for (const int count : {3, 64, 67}) {
    const HostTensor frequencies =
        HostTensor::Random({count}, 2, DType::kF32, 0.3F);
    ExpectAsReference(
        RandomRows(9, 2 * count), 3e-7F, [&](const Side& on, const View& out) {
          return RopeAngles::Call(on.handle, on.config, on.put(positions),
                                  on.put(frequencies), 1.25F, out);
        });
  }
}

TEST_P(RowsTest, RopeOfWholeHeadsAndOfTheirStarts) {
  struct Case {
    int64_t head_dim;
    int64_t pairs;
  };
  for (const Case& one : {Case{9, 3}, {64, 32}, {77, 37}, {256, 128}}) {
    const HostTensor angles = HostTensor::Random({kRows, 2 * one.pairs}, 3);
    ExpectAsReference(RandomRows(kRows, 5 * one.head_dim), 3e-6F,
                      [&](const Side& on, const View& x) {
                        return Rope::Call(on.handle, on.config, on.put(angles),
                                          x.SplitHeads(one.head_dim));
                      });
  }
}

TEST_P(RowsTest, AddBias) {
  for (const int width : kWidths) {
    ExpectAsReference(
        RandomRows(kRows, width), 0, [&](const Side& on, const View& x) {
          return AddBias::Call(on.handle, on.config,
                               on.put(HostTensor::Random({width}, 2)), x);
        });
  }
}

TEST_P(RowsTest, Scale) {
  for (const int width : kWidths) {
    ExpectAsReference(RandomRows(kRows, width), 0,
                      [&](const Side& on, const View& x) {
                        return Scale::Call(on.handle, on.config, x, -1.7F);
                      });
  }
}

TEST_P(RowsTest, SelectRows) {
  for (const int width : kWidths) {
    ExpectAsReference(
        RandomRows(9, width), 0, [&](const Side& on, const View& x) {
          return SelectRows::Call(on.handle, on.config, x.Rows({0, 5}),
                                  on.put(HostTensor::Of<int32_t>({4, 0, 4, 2})),
                                  x.Rows({5, 9}));
        });
  }
}

TEST_P(RowsTest, FeedTokensReplacesTheNegativeOnesInItsView) {
  std::vector<int32_t> tokens(128, 0);
  std::vector<int32_t> expected = tokens;
  tokens.insert(tokens.end(), {5, -3, -1, -2, -1});
  expected.insert(expected.end(), {5, 90, 70, 0, -1});
  tokens[0] = -3;
  expected[0] = 90;
  const View there = Put(HostTensor::Of(tokens));
  ASSERT_OK(FeedTokens::Call(handle(), config(),
                             Put(HostTensor::Of<int32_t>({70, -1, 90})),
                             there.Rows({0, there.size(0) - 1})));
  EXPECT_TRUE(Get(there).bytes() == HostTensor::Of(expected).bytes());
}

// A rank's shard may be empty, and a step may need no logits.
TEST_P(RowsTest, EmptyViewsAreLeftAlone) {
  HostTensor before = RandomRows(2, 8);
  const View x = Put(before);
  const View no_ids = Put(HostTensor::Of<int32_t>({0})).Rows({0, 0});
  for (const View& empty : {x.Rows({0, 0}), x.Columns({4, 4})}) {
    const NormParams norm = {
        .weight = Put(HostTensor::Random({8}, 2)).Rows({0, empty.size(1)})};
    EXPECT_OK(Norm::Call(handle(), config(), empty, norm, empty));
    EXPECT_OK(AddNorm::Call(handle(), config(), empty, norm, empty, empty));
    EXPECT_OK(AddBias::Call(handle(), config(), norm.weight, empty));
    EXPECT_OK(Activation::Call(handle(), config(), empty, empty,
                               ActivationKind::kSilu, empty));
  }
  EXPECT_OK(SelectRows::Call(handle(), config(), x, no_ids, x.Rows({0, 0})));
  EXPECT_OK(FeedTokens::Call(handle(), config(), no_ids, no_ids));
  EXPECT_TRUE(SameBits(Get(x).view(), before.view()));
}

LOCKSTEP_TEST_ON(RowsTest, TunedTargets());

TEST(DTypeTest, EveryFiniteF16SurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float value = ToFloat(F16{static_cast<uint16_t>(bits)});
    if (std::isfinite(value)) {
      ASSERT_EQ(FromFloat<F16>(value).bits, bits);
    }
  }
  EXPECT_EQ(ToFloat(F16{0x0001}), 0x1p-24F);
  EXPECT_EQ(ToFloat(F16{0xFC00}), -std::numeric_limits<float>::infinity());
}

TEST(DTypeTest, RoundsTiesToEvenAndSaturates) {
  EXPECT_EQ(ToFloat(FromFloat<F16>(2049)), 2048);
  EXPECT_EQ(ToFloat(FromFloat<F16>(2051)), 2052);
  EXPECT_EQ(ToFloat(FromFloat<F16>(-1e9F)), -65504);
  EXPECT_EQ(ToFloat(FromFloat<Bf16>(257)), 256);
  EXPECT_EQ(ToFloat(FromFloat<Bf16>(259)), 260);
}

}  // namespace
}  // namespace lockstep::ops
