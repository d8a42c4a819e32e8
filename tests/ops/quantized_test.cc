// The operators over quantized weights. Their layout is each device's own, so
// these tests see the weights through Embedding.

#include <numeric>

#include "ops/base/embedding.h"
#include "ops/base/experts.h"
#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr auto kQuantizedTypes = {DType::kInt8, DType::kInt4};

// The size of the error as a share of the size of what is `expected`.
double RelativeError(const std::vector<float>& actual,
                     const std::vector<float>& expected) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(double{actual.at(i)} - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / squares);
}

std::vector<float> TimesTransposed(const ConstView& a, const ConstView& b) {
  std::vector<float> product;
  for (int64_t row = 0; row < a.size(0); ++row) {
    const auto* const x = a.data<float>(row);
    for (int64_t output = 0; output < b.size(0); ++output) {
      product.push_back(static_cast<float>(
          std::inner_product(x, x + a.size(1), b.data<float>(output), 0.0)));
    }
  }
  return product;
}

class QuantizedTest : public DeviceTest {
 protected:
  View Quantize(const HostTensor& weights, DType dtype) {
    const auto& shape = weights.geometry().shape;
    const View packed =
        Fresh(PackedGeometry(dtype, shape[0], shape[1], device_type()));
    EXPECT_OK(PackWeights::Call(handle(), config(), Put(weights), packed));
    return packed;
  }

  HostTensor ReadBack(const ConstView& packed, int64_t outputs,
                      int64_t inputs) {
    std::vector<int32_t> ids(outputs);
    std::iota(ids.begin(), ids.end(), 0);
    const View out = Fresh({outputs, inputs});
    EXPECT_OK(Embedding::Call(handle(), config(), Put(HostTensor::Of(ids)),
                              packed, {{0, outputs}}, out));
    return Get(out);
  }

  HostTensor Multiply(const ConstView& a, const ConstView& b, int64_t outputs) {
    const View out = Fresh({a.size(0), outputs});
    EXPECT_OK(Gemm::Call(handle(), config(), a, b, out));
    return Get(out);
  }
};

TEST_P(QuantizedTest, WeightsKeepWhatTheirBitsAllow) {
  for (const DType stored : {DType::kF32, DType::kBf16, DType::kF16}) {
    // The same draws, but for the rounding to `stored`.
    HostTensor exact = HostTensor::Random({37, 166}, 1, DType::kF32, 0.1F);
    const HostTensor weights = HostTensor::Random({37, 166}, 1, stored, 0.1F);
    // Scaling each group by its peak alone gives 0.0054 and 0.086.
    for (const auto& [dtype, most] :
         {std::pair{DType::kInt8, 0.0053}, {DType::kInt4, 0.084}}) {
      HostTensor kept = ReadBack(Quantize(weights, dtype), 37, 166);
      EXPECT_LT(RelativeError(Values(kept.view()), Values(exact.view())), most)
          << Name(dtype) << " from " << Name(stored);
    }
  }
}

TEST_P(QuantizedTest, AGroupKeepsItsOwnScaleZerosAndNan) {
  for (const DType dtype : kQuantizedTypes) {
    HostTensor weights = HostTensor::Random({3, 96}, 1);
    const View view = weights.view();
    for (int i = 0; i < 32; ++i) {
      *view.data<float>(0, i) *= 1000;
      *view.data<float>(0, 32 + i) = 0;
    }
    *view.data<float>(1, 70) = std::nanf("");
    *view.data<float>(2, 3) = kInfinity;
    const View packed = Quantize(weights, dtype);
    HostTensor kept = ReadBack(packed, 3, 96);
    const auto group = [](const View& all, int64_t index) {
      return Values(all.Rows({0, 1}).Columns({32 * index, 32 * index + 32}));
    };
    EXPECT_LT(RelativeError(group(kept.view(), 0), group(view, 0)), 0.15);
    EXPECT_EQ(group(kept.view(), 1), std::vector<float>(32, 0));
    EXPECT_LT(RelativeError(group(kept.view(), 2), group(view, 2)), 0.15);
    const std::vector<float> out =
        Values(Multiply(Put(HostTensor::Random({1, 96}, 2)), packed, 3).view());
    EXPECT_TRUE(std::isfinite(out[0]));
    EXPECT_TRUE(std::isnan(out[1]));
    EXPECT_TRUE(std::isnan(out[2]));
  }
}

TEST_P(QuantizedTest, GemmMultipliesByTheWeightsThatWereKept) {
  for (const DType dtype : kQuantizedTypes) {
    for (const auto& [rows, outputs, inputs] :
         {std::tuple{1, 170, 33},
          {5, 19, 200},
          {on_gpu() ? 20 : 101, 40, 70}}) {
      HostTensor a = HostTensor::Random({rows, inputs}, 2);
      const View b = Quantize(HostTensor::Random({outputs, inputs}, 1), dtype);
      // The values around the result must stay as they are.
      HostTensor before = HostTensor::Random({rows, outputs + 40}, 3);
      const View wide = Put(before);
      const View out = wide.Columns({0, outputs});
      ASSERT_OK(Gemm::Call(handle(), config(), Put(a), b, out));
      EXPECT_LT(
          RelativeError(
              Values(Get(out).view()),
              TimesTransposed(a.view(), ReadBack(b, outputs, inputs).view())),
          0.012)
          << Name(dtype) << ", " << rows << " rows";
      const Range after = {outputs, outputs + 40};
      EXPECT_TRUE(SameBits(Get(wide.Columns(after)).view(),
                           before.view().Columns(after)));
    }
  }
}

LOCKSTEP_TEST_ON(QuantizedTest, AllTargets());

using TunedQuantizedTest = QuantizedTest;

// Rounding the activations as they stand would give an error of 0.45.
TEST_P(TunedQuantizedTest, Int8KeepsTheNeighboursOfALargeActivation) {
  HostTensor a = HostTensor::Random({16, 32}, 2);
  HostTensor weights = HostTensor::Random({32, 32}, 1);
  for (int i = 0; i < 32; ++i) {
    *a.view().data<float>(i / 2, 5) = 200;
    *weights.view().data<float>(i, 5) = 0;
  }
  const View b = Quantize(weights, DType::kInt8);
  EXPECT_LT(
      RelativeError(Values(Multiply(Put(a), b, 32).view()),
                    TimesTransposed(a.view(), ReadBack(b, 32, 32).view())),
      0.25);
}

TEST_P(TunedQuantizedTest, ZerosLargeValuesAndNanStayInTheirRows) {
  HostTensor a = HostTensor::Random({4, 40}, 2);
  for (int i = 0; i < 40; ++i) {
    *a.view().data<float>(0, i) = 0;
    *a.view().data<float>(1, i) = *a.view().data<float>(2, i) * 0x1p20F;
  }
  *a.view().data<float>(3, 35) = std::nanf("");
  for (const DType dtype : kQuantizedTypes) {
    const std::vector<float> out = Values(
        Multiply(Put(a), Quantize(HostTensor::Random({1, 40}, 1), dtype), 1)
            .view());
    EXPECT_EQ(out[0], 0);
    EXPECT_FLOAT_EQ(out[1], out[2] * 0x1p20F);
    EXPECT_TRUE(std::isnan(out[3]));
  }
}

TEST_P(TunedQuantizedTest, BitsIgnoreOtherRowsOtherOutputsAndThreads) {
  const int64_t rows = on_gpu() ? 40 : 210;
  const int64_t outputs = on_gpu() ? 70 : 330;
  constexpr int64_t kInputs = 140;
  const View a = Put(HostTensor::Random({rows, kInputs}, 2));
  const View weights = Put(HostTensor::Random({outputs, kInputs}, 1));
  for (const DType dtype : kQuantizedTypes) {
    const View whole_there = Fresh({rows, outputs});
    // On the CPU, no stream means one thread.
    ASSERT_OK(Gemm::Call(on_gpu() ? handle() : Handle{}, config(), a,
                         Quantize(Get(weights), dtype), whole_there));
    HostTensor whole = Get(whole_there);
    const Range moved = {7, outputs - 20};
    const View shard = Quantize(Get(weights.Rows(moved)), dtype);
    for (const int64_t count : {int64_t{1}, int64_t{4}, int64_t{7}, rows - 9}) {
      const Range some = {9, 9 + count};
      EXPECT_TRUE(SameBits(Multiply(a.Rows(some), shard, moved.size()).view(),
                           whole.view().Rows(some).Columns(moved)))
          << Name(dtype) << ", " << count << " rows";
    }
  }
}

TEST_P(TunedQuantizedTest, AnExpertHasTheBitsOfAPlainProduct) {
  const View a = Put(HostTensor::Random({3, 70}, 2));
  const ExpertRows rows = {
      .offsets = Put(HostTensor::Of<int32_t>({0, 1, 1, 3})),
      .tokens = Put(HostTensor::Of<int32_t>({2, 0, 1}))};
  for (const DType dtype : kQuantizedTypes) {
    const View b = Quantize(HostTensor::Random({96, 70}, 1), dtype);
    const View out = Fresh({3, 20});
    ASSERT_OK(ExpertGemm::Call(handle(), config(), a, rows, b, out));
    EXPECT_TRUE(SameBits(Get(out.Rows({0, 1})).view(),
                         Multiply(a.Rows({2, 3}), b.Rows({0, 1}), 20).view()));
    EXPECT_TRUE(SameBits(Get(out.Rows({1, 3})).view(),
                         Multiply(a.Rows({0, 2}), b.Rows({2, 3}), 20).view()));
  }
}

LOCKSTEP_TEST_ON(TunedQuantizedTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
