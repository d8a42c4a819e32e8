// What is particular to quantized weights on a GPU: its tiles, its order of a
// block, and its bf16 activations.

#include <array>
#include <numeric>

#include "absl/strings/str_format.h"
#include "ops/base/embedding.h"
#include "ops/base/experts.h"
#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "ops/quantization.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

// Appends what ops/quantization.h makes of one row of weights.
void AppendRounded(DType format, const ConstView& row,
                   std::vector<float>& rounded) {
  for (int64_t first = 0; first < row.size(1); first += kGroupInputs) {
    std::vector<float> group(std::min(kGroupInputs, row.size(1) - first));
    VisitFloatType(row.dtype(), [&]<typename T>(T) {
      const T* next = row.data<T>(0, first);
      for (float& weight : group) weight = ToFloat(*next++);
    });
    const float scale = ToFloat(FromFloat<F16>(
        BestScale(format, group.data(), static_cast<int>(group.size()))));
    for (const float weight : group) {
      rounded.push_back(
          scale * static_cast<float>(QuantizedWeight(format, weight, scale)));
    }
  }
}

class QuantizedTilesTest : public DeviceTest {
 protected:
  static constexpr std::array kFormats = {DType::kInt8, DType::kInt4};
  static constexpr int kTiles = 4;

  View Quantize(DType format, const HostTensor& weights) {
    const View plain = Put(weights);
    const View packed = Fresh(
        PackedGeometry(format, plain.size(0), plain.size(1), device_type()));
    EXPECT_OK(PackWeights::Call(handle(), {}, plain, packed));
    return packed;
  }

  View QuantizeRandom(DType format, int64_t outputs, int64_t inputs) {
    return Quantize(
        format, HostTensor::Random({outputs, inputs}, 1, DType::kBf16, 0.1F));
  }

  HostTensor ReadBack(const ConstView& packed, int64_t outputs,
                      int64_t inputs) {
    std::vector<int32_t> ids(outputs);
    std::iota(ids.begin(), ids.end(), 0);
    const View out = Fresh({outputs, inputs});
    EXPECT_OK(Embedding::Call(handle(), {}, Put(HostTensor::Of(ids)), packed,
                              {{0, outputs}}, out));
    return Get(out);
  }

  HostTensor Multiply(int tile, const ConstView& a, const ConstView& b,
                      int64_t outputs) {
    const View out = Fresh({a.size(0), outputs});
    EXPECT_OK(Gemm::Call(handle(), {kFirstTileSlot + tile}, a, b, out));
    return Get(out);
  }

  // The result starts at column `first` of rows that must otherwise stay.
  void ExpectOneProductFromEachTile(DType format, int64_t rows, int64_t outputs,
                                    int64_t inputs, int64_t first) {
    SCOPED_TRACE(absl::StrFormat("%s, %d by %d by %d", Name(format), rows,
                                 outputs, inputs));
    const auto result_in = [&](const View& wide) {
      return wide.Rows({1, 1 + rows}).Columns({first, first + outputs});
    };
    HostTensor a = HostTensor::Random({rows, inputs}, 2);
    const View b = QuantizeRandom(format, outputs, inputs);
    HostTensor weights = ReadBack(b, outputs, inputs);
    const HostTensor before =
        HostTensor::Random({rows + 2, RoundUp(outputs, 4) + 8}, 3);
    HostTensor expected = before;
    const View product = result_in(expected.view());
    for (int64_t row = 0; row < rows; ++row) {
      float* const x = a.view().data<float>(row);
      std::vector<double> rounded(inputs);
      std::transform(x, x + inputs, rounded.begin(), [](float value) {
        return ToFloat(FromFloat<Bf16>(value));
      });
      for (int64_t output = 0; output < outputs; ++output) {
        *product.data<float>(row, output) = static_cast<float>(
            std::inner_product(rounded.begin(), rounded.end(),
                               weights.view().data<float>(output), 0.0));
      }
    }

    const View a_there = Put(a);
    for (int tile = 0; tile < kTiles; ++tile) {
      const View wide = Put(before);
      ASSERT_OK(Gemm::Call(handle(), {kFirstTileSlot + tile}, a_there, b,
                           result_in(wide)));
      HostTensor actual = Get(wide);
      // Tensor cores truncate their sums, but in every tile alike.
      EXPECT_TRUE(Near(actual.view(), expected.view(), tile == 0 ? 1e-4F : 0))
          << "tile " << tile;
      if (tile == 0) expected = actual;
    }
  }
};

TEST_P(QuantizedTilesTest, WeightsAreRoundedAsTheHostWouldByTheRule) {
  constexpr int64_t kOutputs = 33;
  constexpr int64_t kInputs = 35;
  std::vector<int32_t> ids(kOutputs + 2);
  std::iota(ids.begin(), ids.end(), 0);
  // The first and the last id are not held.
  constexpr HeldIds kHeld = {{1, 1 + kOutputs}};
  const View ids_there = Put(HostTensor::Of(ids));
  // The scales of the f16 weights are subnormal, and those of the f32 saturate.
  for (const auto& [stored, deviation] : {std::pair{DType::kBf16, 0.1F},
                                          {DType::kF16, 1e-4F},
                                          {DType::kF32, 1e7F}}) {
    HostTensor wide =
        HostTensor::Random({kOutputs, kInputs + 2}, 1, stored, deviation);
    constexpr Range kColumns = {1, 1 + kInputs};
    for (const DType format : kFormats) {
      std::vector<float> expected(kInputs);
      for (int64_t output = 0; output < kOutputs; ++output) {
        AppendRounded(format,
                      wide.view().Rows({output, output + 1}).Columns(kColumns),
                      expected);
      }
      expected.resize(ids.size() * kInputs);
      const View packed =
          Fresh(PackedGeometry(format, kOutputs, kInputs, device_type()));
      const View out = Fresh({kOutputs + 2, kInputs});
      ASSERT_OK(
          PackWeights::Call(handle(), {}, Put(wide).Columns(kColumns), packed));
      ASSERT_OK(Embedding::Call(handle(), {}, ids_there, packed, kHeld, out));
      EXPECT_EQ(Values(Get(out).view()), expected)
          << Name(format) << " from " << Name(stored);
    }
  }
}

TEST_P(QuantizedTilesTest, EachHandlesRaggedSizes) {
  for (const DType format : kFormats) {
    ExpectOneProductFromEachTile(format, 1, 1, 1, 1);
    ExpectOneProductFromEachTile(format, 3, 67, 68, 4);
    ExpectOneProductFromEachTile(format, 21, 35, 33, 1);
  }
}

// More than one of the largest each way, and more than a band of the smallest.
TEST_P(QuantizedTilesTest, EachCoversAMatrixOfManyTiles) {
  ExpectOneProductFromEachTile(DType::kInt4, 131, 131, 36, 4);
}

// Deep enough to go round the longest ring of stages and end within a stage.
TEST_P(QuantizedTilesTest, EachSumsDeepProducts) {
  ExpectOneProductFromEachTile(DType::kInt8, 3, 5, 1450, 4);
  ExpectOneProductFromEachTile(DType::kInt4, 3, 5, 1900, 4);
}

// Row i of `a` picks input i, by a factor that f16 could not hold.
TEST_P(QuantizedTilesTest, EachWidensEveryIntegerExactly) {
  constexpr int64_t kOutputs = 9;
  constexpr float kFactor = 0x1p40F;
  std::vector<float> picks(kGroupInputs * kGroupInputs);
  for (int i = 0; i < kGroupInputs; ++i) picks[i * kGroupInputs + i] = kFactor;
  const View a = Put(HostTensor::Of(picks, {kGroupInputs, kGroupInputs}));
  for (const DType format : kFormats) {
    const int count = 1 << QuantizedBits(format);
    const int lowest = -count / 2;
    std::vector<float> weights;
    std::vector<float> expected(kGroupInputs * kOutputs);
    for (int output = 0, turn = 0; output < kOutputs; ++output) {
      for (int i = 0; i < kGroupInputs; ++i) {
        // The lowest integer makes the group's scale 1.
        const int integer = lowest + (i == output ? 0 : 37 * turn++ % count);
        weights.push_back(static_cast<float>(integer));
        expected[i * kOutputs + output] = weights.back() * kFactor;
      }
    }
    const View b =
        Quantize(format, HostTensor::Of(weights, {kOutputs, kGroupInputs}));
    EXPECT_EQ(Values(ReadBack(b, kOutputs, kGroupInputs).view()), weights);
    for (int tile = 0; tile < kTiles; ++tile) {
      EXPECT_EQ(Values(Multiply(tile, a, b, kOutputs).view()), expected)
          << Name(format) << ", tile " << tile;
    }
  }
}

TEST_P(QuantizedTilesTest, EachThatExpertsUseGivesTheBitsOfGemm) {
  constexpr int64_t kExperts = 3;
  constexpr int64_t kOutputs = 37;
  constexpr int64_t kPanels = 2;
  constexpr int64_t kInputs = 70;
  for (const DType format : kFormats) {
    const View b =
        QuantizeRandom(format, kExperts * kPanels * kPanelWidth, kInputs);
    // Each count has another tile, and needs two of them.
    for (const int32_t count : {9, 33, 65}) {
      const std::vector<int32_t> offsets = {0, 1, 1, 1 + count};
      const View a = Put(HostTensor::Random({1 + count, kInputs}, 2));
      const View out = Fresh({1 + count, kOutputs});
      ASSERT_OK(ExpertGemm::Call(handle(), {}, a,
                                 {Put(HostTensor::Of(offsets))}, b, out));
      for (const int64_t expert : {0, 2}) {
        const Range own = {offsets[expert], offsets[expert + 1]};
        const View weights = b.Rows(Range{expert, expert + 1}.Scaled(kPanels));
        EXPECT_TRUE(
            SameBits(Get(out.Rows(own)).view(),
                     Multiply(1, a.Rows(own), weights, kOutputs).view()))
            << Name(format) << ", " << count << " rows";
      }
    }
  }
}

TEST_P(QuantizedTilesTest, MisalignedBlocksAreRefused) {
  const View two = QuantizeRandom(DType::kInt8, 2 * kPanelWidth, 1);
  const View b(two.bytes() + 4, two.Rows({0, 1}).geometry());
  const View x = Fresh({1, 1});
  const View ids = Put(HostTensor::Of<int32_t>({0}));
  for (const absl::Status& status :
       {PackWeights::Call(handle(), {}, x, b),
        Embedding::Call(handle(), {}, ids, b, {{0, 1}}, x),
        Gemm::Call(handle(), {}, x, b, Fresh({1, 1}))}) {
    EXPECT_THAT(status, testing::FailsWith(absl::StatusCode::kInvalidArgument,
                                           "aligned to 16 bytes"));
  }
}

TEST_P(QuantizedTilesTest, ASlotWithoutATileSaysSo) {
  EXPECT_THAT(
      Gemm::Call(handle(), {kFirstTileSlot + kTiles}, Fresh({1, 1}),
                 QuantizeRandom(DType::kInt4, 1, 1), Fresh({1, 1})),
      testing::FailsWith(absl::StatusCode::kUnimplemented, "no tile for int4"));
}

LOCKSTEP_TEST_ON(QuantizedTilesTest, GpuTargets());
// A build without CUDA has no target for it.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(QuantizedTilesTest);

}  // namespace
}  // namespace lockstep::ops
