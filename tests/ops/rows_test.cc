// The operators that work row by row, and the float formats.

#include <functional>
#include <limits>

#include "ops/base/activation.h"
#include "ops/base/add_bias.h"
#include "ops/base/add_norm.h"
#include "ops/base/rope.h"
#include "ops/base/rope_angles.h"
#include "ops/base/select_rows.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr int64_t kRows = 9;

// Runs `call` in both slots on copies of one random matrix, which it changes.
void ExpectSlotsAgree(int64_t width, float tolerance,
                      const std::function<absl::Status(
                          const Handle&, const Config&, const View&)>& call) {
  const Threads threads(2);
  HostTensor before = HostTensor::Random({kRows, width}, 1, DType::kF32, 3);
  HostTensor expected = before;
  HostTensor actual = before;
  ASSERT_OK(call({}, kReference, expected.view()));
  ASSERT_OK(call(threads.handle(), kTuned, actual.view()));
  EXPECT_TRUE(Near(actual.view(), expected.view(), tolerance));
  EXPECT_FALSE(SameBits(actual.view(), before.view()));
}

class RowsTest : public ::testing::TestWithParam<int64_t> {
 protected:
  const int64_t width_ = GetParam();
};

TEST_P(RowsTest, Norms) {
  HostTensor weight = HostTensor::Random({width_}, 2);
  HostTensor bias = HostTensor::Random({width_}, 3);
  for (const NormParams& params :
       {NormParams{NormKind::kRms, 1e-2F, weight.view()},
        NormParams{NormKind::kLayer, 1e-2F, weight.view(), bias.view()}}) {
    ExpectSlotsAgree(width_, 1e-5F, [&](auto& handle, auto& config, auto& x) {
      return Norm::Call(handle, config, x, params, x);
    });
    ExpectSlotsAgree(3 * width_, 1e-5F,
                     [&](auto& handle, auto& config, const View& x) {
                       const View heads = x.SplitHeads(width_).Slice(1, {1, 3});
                       return Norm::Call(handle, config, heads, params, heads);
                     });
    ExpectSlotsAgree(
        2 * width_, 1e-5F, [&](auto& handle, auto& config, const View& x) {
          const View delta = x.Columns({0, width_});
          return AddNorm::Call(handle, config, delta, params,
                               x.Columns({width_, 2 * width_}), delta);
        });
  }
}

TEST_P(RowsTest, Activations) {
  HostTensor gate = HostTensor::Random({kRows, width_}, 2);
  for (const ActivationKind kind :
       {ActivationKind::kSilu, ActivationKind::kGelu, ActivationKind::kGeluTanh,
        ActivationKind::kRelu}) {
    for (const ConstView multiplier : {View(), gate.view()}) {
      ExpectSlotsAgree(width_, 2e-6F, [&](auto& handle, auto& config, auto& x) {
        *x.template data<float>(0) = -1e6F;
        *x.template data<float>(1) = 1e6F;
        return Activation::Call(handle, config, x, multiplier, kind, x);
      });
    }
  }
}

// Sharding moves a column between a row's full vectors and its tail.
TEST_P(RowsTest, ActivationBitsIgnoreTheColumn) {
  HostTensor x = HostTensor::Random({1, width_ + 40}, 1);
  HostTensor part = x;
  const View tail = part.view().Columns({3, 3 + width_});
  ASSERT_OK(Activation::Call(x.view(), {}, ActivationKind::kSilu, x.view()));
  ASSERT_OK(Activation::Call(tail, {}, ActivationKind::kSilu, tail));
  EXPECT_TRUE(SameBits(tail, x.view().Columns({3, 3 + width_})));
}

TEST_P(RowsTest, RopeAnglesAndRope) {
  auto positions =
      HostTensor::Of<int32_t>({0, 1, 2, 31, 500, 4095, 40959, 131071, 1000000});
  HostTensor frequencies = HostTensor::Random({width_}, 2, DType::kF32, 0.3F);
  ExpectSlotsAgree(2 * width_, 3e-7F, [&](auto& handle, auto& config, auto& x) {
    return RopeAngles::Call(handle, config, positions.view(),
                            frequencies.view(), 1.25F, x);
  });

  HostTensor angles = HostTensor::Random({kRows, 2 * width_}, 3);
  const int64_t head_dim = 2 * width_ + 3;
  ExpectSlotsAgree(2 * head_dim, 3e-6F,
                   [&](auto& handle, auto& config, const View& x) {
                     return Rope::Call(handle, config, angles.view(),
                                       x.SplitHeads(head_dim));
                   });
}

TEST_P(RowsTest, AddBiasAndSelectRows) {
  HostTensor bias = HostTensor::Random({width_}, 2);
  ExpectSlotsAgree(width_, 0, [&](auto& handle, auto& config, auto& x) {
    return AddBias::Call(handle, config, bias.view(), x);
  });
  auto rows = HostTensor::Of<int32_t>({4, 0, 4, 2});
  ExpectSlotsAgree(width_, 0, [&](auto& handle, auto& config, const View& x) {
    return SelectRows::Call(handle, config, x.Rows({0, 5}), rows.view(),
                            x.Rows({5, 9}));
  });
}

INSTANTIATE_TEST_SUITE_P(Widths, RowsTest, ::testing::Values(3, 16, 37, 2051));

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
