// The operators over packed weights.

#include <limits>

#include "absl/strings/str_format.h"
#include "ops/base/embedding.h"
#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "ops/native/cpu/simd/kernels.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

constexpr auto kFloatTypes = {DType::kBf16, DType::kF16, DType::kF32};

struct Size {
  int64_t rows;
  int64_t outputs;
  int64_t inputs;
};

std::string Describe(DType dtype, const Size& size, const Config& config) {
  return absl::StrFormat("%s, %d by %d by %d, slot %d", Name(dtype), size.rows,
                         size.outputs, size.inputs,
                         config.implementation_index.value_or(kTunedSlot));
}

HostTensor RandomWeights(DType dtype, int64_t outputs, int64_t inputs) {
  return HostTensor::Random({outputs, inputs}, 1, dtype, 0.1F);
}

HostTensor PackOnCpu(const ConstView& weights, const Config& config) {
  HostTensor packed(PackedGeometry(weights.dtype(), weights.size(0),
                                   weights.size(1), DeviceType::kCpu));
  EXPECT_OK(PackWeights::Call({}, config, weights, packed.view()));
  return packed;
}

// A copy of `matrix` from column `first` of rows that are otherwise NaN.
HostTensor Surrounded(const ConstView& matrix, int64_t first, int64_t width) {
  HostTensor wide(Geometry(matrix.dtype(), {matrix.size(0), width}));
  for (int64_t row = 0; row < matrix.size(0); ++row) {
    std::memcpy(
        wide.view().Rows({row, row + 1}).Columns({first, width}).bytes(),
        matrix.Rows({row, row + 1}).bytes(),
        matrix.size(1) * SizeOf(matrix.dtype()));
  }
  return wide;
}

class MatrixTest : public DeviceTest {
 protected:
  // Puts `matrix` in rows `stride` apart, where a stray read gives NaN.
  View PutStrided(const ConstView& matrix, int64_t first, int64_t stride) {
    return Put(Surrounded(matrix, first, stride))
        .Columns({first, first + matrix.size(1)});
  }

  View Pack(const ConstView& weights) {
    const View packed = Fresh(PackedGeometry(weights.dtype(), weights.size(0),
                                             weights.size(1), device_type()));
    EXPECT_OK(PackWeights::Call(handle(), config(),
                                PutStrided(weights, 1, weights.size(1) + 3),
                                packed));
    return packed;
  }

  // The target's slot, and those that force a tile. Large tiles would otherwise
  // be chosen only for matrices that are too large for a test.
  static std::vector<Config> GemmConfigs(DType dtype) {
    std::vector<Config> configs = {config()};
    if (!on_gpu() || dtype == DType::kF32) return configs;
    for (const int slot : Gemm::ActiveImplementationIndices(device_type())) {
      if (slot >= kFirstTileSlot) configs.push_back({slot});
    }
    EXPECT_GT(configs.size(), 1);
    return configs;
  }

  // A GPU rounds activations to the weights' type, and some CPUs do for bf16.
  static float AsMultiplied(float activation, DType dtype, int64_t inputs) {
    const bool paired = cpu::Kernels().pairs.multiply != nullptr &&
                        dtype == DType::kBf16 && inputs % 2 == 0;
    const DType rounded = on_gpu() || paired ? dtype : DType::kF32;
    return VisitFloatType(rounded, [&]<typename T>(T) {
      return ToFloat(FromFloat<T>(activation));
    });
  }

  HostTensor Multiply(const Config& config, const ConstView& a,
                      const ConstView& b, int64_t outputs) {
    const View out = Fresh({a.size(0), outputs});
    EXPECT_OK(Gemm::Call(handle(), config, a, b, out));
    return Get(out);
  }
};

TEST_P(MatrixTest, GemmMultipliesByTheTransposedWeights) {
  const View a = Put(HostTensor::Of<float>({1, 2, 3, -1, 0, 4}, {2, 3}));
  const View b =
      Pack(HostTensor::Of<float>({1, 10, 100, 2, 0, -1}, {2, 3}).view());
  EXPECT_EQ(Values(Multiply(config(), a, b, 2).view()),
            (std::vector<float>{321, -1, 399, -6}));
}

TEST_P(MatrixTest, EmbeddingGivesHeldRowsAndZerosForTheRest) {
  const std::vector<int32_t> ids = {100, 144, 117, 99, 145, 133};
  constexpr Range kHeld = {100, 145};
  for (const DType dtype : kFloatTypes) {
    for (const int64_t width : {19, 1030}) {
      HostTensor weights = RandomWeights(dtype, kHeld.size(), width);
      HostTensor expected = HostTensor::Random({7, width + 2}, 2);
      const View actual = Put(expected);
      VisitFloatType(dtype, [&]<typename T>(T) {
        for (int row = 0; row < 6; ++row) {
          for (int i = 0; i < width; ++i) {
            *expected.view().data<float>(row, i) =
                kHeld.contains(ids[row])
                    ? ToFloat(*weights.view().data<T>(ids[row] - 100, i))
                    : 0;
          }
        }
      });
      ASSERT_OK(Embedding::Call(handle(), config(), Put(HostTensor::Of(ids)),
                                Pack(weights.view()), {kHeld},
                                actual.Rows({0, 6}).Columns({0, width})));
      EXPECT_TRUE(SameBits(Get(actual).view(), expected.view())) << Name(dtype);
    }
  }
}

TEST_P(MatrixTest, EmbeddingOfAnEmptyShardIsZero) {
  const View out = Fresh({1, 3});
  ASSERT_OK(Embedding::Call(
      handle(), config(), Put(HostTensor::Of<int32_t>({7})),
      Fresh(PackedGeometry(DType::kBf16, 0, 3, device_type())), {{7, 7}}, out));
  EXPECT_EQ(Values(Get(out).view()), std::vector<float>(3, 0));
}

LOCKSTEP_TEST_ON(MatrixTest, AllTargets());

class TunedMatrixTest : public MatrixTest {
 protected:
  // Both `a` and the result start at column `first` of wider rows, which are
  // aligned for any vector only if it is a multiple of 4.
  void ExpectReferenceProduct(DType dtype, const Size& size, int64_t first,
                              const std::vector<Config>& configs) {
    const auto [rows, outputs, inputs] = size;
    const auto stride = [&](int64_t width) {
      return RoundUp(width, 4) + 40 + first;
    };
    const auto result_in = [&](const View& wide) {
      return wide.Rows({1, 1 + size.rows})
          .Columns({first, first + size.outputs});
    };
    HostTensor a = HostTensor::Random({rows, inputs}, 2);
    HostTensor weights = RandomWeights(dtype, outputs, inputs);
    const View a_there = PutStrided(a.view(), first, stride(inputs));
    const View b = Pack(weights.view());

    // The values around the result must stay as they are.
    const HostTensor before =
        HostTensor::Random({rows + 9, stride(outputs)}, 3);
    HostTensor expected = before;
    for (float& value : std::span(a.view().data<float>(), rows * inputs)) {
      value = AsMultiplied(value, dtype, inputs);
    }
    ASSERT_OK(Gemm::Call({}, kReference, a.view(),
                         PackOnCpu(weights.view(), kReference).view(),
                         result_in(expected.view())));
    // Tensor cores truncate their sums.
    const float tolerance = on_gpu() ? 3e-4F : 3e-5F;
    for (const Config& config : configs) {
      const View actual = Put(before);
      ASSERT_OK(Gemm::Call(handle(), config, a_there, b, result_in(actual)));
      EXPECT_TRUE(Near(Get(actual).view(), expected.view(), tolerance))
          << Describe(dtype, size, config) << ", from column " << first;
    }
  }
};

// A GPU's layout is the padded matrix itself.
TEST_P(TunedMatrixTest, PackingGivesTheLayoutWithZerosForPadding) {
  for (const DType dtype : kFloatTypes) {
    for (const auto& [outputs, inputs] :
         {std::pair{1, 1}, {32, 2}, {64, 33}, {97, 70}, {2, 1030}}) {
      HostTensor weights = RandomWeights(dtype, outputs, inputs);
      std::vector<std::byte> expected;
      if (on_gpu()) {
        const int64_t line = RoundUp(inputs, 64) * SizeOf(dtype);
        expected.resize(RoundUp(outputs, 32) * line);
        for (int row = 0; row < outputs; ++row) {
          std::memcpy(&expected[row * line],
                      weights.view().Rows({row, row + 1}).bytes(),
                      inputs * SizeOf(dtype));
        }
      } else {
        expected = PackOnCpu(weights.view(), kReference).bytes();
      }
      const View dense =
          Fresh(PackedGeometry(dtype, outputs, inputs, device_type()));
      ASSERT_OK(PackWeights::Call(handle(), config(), Put(weights), dense));
      for (const View& packed : {dense, Pack(weights.view())}) {
        EXPECT_TRUE(Get(packed).bytes() == expected)
            << Name(dtype) << ", " << outputs << " by " << inputs;
      }
    }
  }
}

TEST_P(TunedMatrixTest, GemmMatchesTheReferenceForEachSmallBatch) {
  for (const DType dtype : kFloatTypes) {
    for (int rows = 1; rows <= 13; ++rows) {
      for (const int outputs : {32, 64, 96, 135}) {
        // The number of panels matters only to the CPU.
        if (on_gpu() && outputs != 32) continue;
        ExpectReferenceProduct(dtype, {rows, outputs, 36 + outputs % 2}, 5,
                               {config()});
      }
    }
    ExpectReferenceProduct(dtype, {2, 1100, 40}, 4, {config()});
  }
}

TEST_P(TunedMatrixTest, EveryTileMatchesTheReferenceAndStaysInItsPlace) {
  for (const DType dtype : kFloatTypes) {
    const std::vector<Config> configs = GemmConfigs(dtype);
    ExpectReferenceProduct(dtype, {0, 5, 3}, 1, configs);
    ExpectReferenceProduct(dtype, {3, 0, 5}, 1, configs);
    ExpectReferenceProduct(dtype, {1, 1, 1}, 1, configs);
    ExpectReferenceProduct(dtype, {3, 67, 68}, 4, configs);
    ExpectReferenceProduct(dtype, {21, 70, 68}, 1, configs);
  }
}

// More than one of the largest tiles each way, and more than a band of the
// smallest.
TEST_P(TunedMatrixTest, EveryTileCoversAMatrixOfManyTiles) {
  for (const DType dtype : {DType::kBf16, DType::kF32}) {
    ExpectReferenceProduct(dtype, {141, 261, 36}, 4, GemmConfigs(dtype));
  }
}

// Deep enough to go round the longest ring of stages and end within a stage.
TEST_P(TunedMatrixTest, EveryTileSumsDeepProducts) {
  for (const DType dtype : kFloatTypes) {
    const std::vector<Config> configs =
        dtype == DType::kBf16 ? GemmConfigs(dtype) : std::vector{config()};
    ExpectReferenceProduct(dtype, {on_gpu() ? 9 : 26, 17, 2700}, 4, configs);
  }
}

TEST_P(TunedMatrixTest, GemmBitsIgnoreOtherRowsOtherOutputsAndThreads) {
  // The CPU cuts sums at 1024 inputs. A simulated GPU is slow.
  const Size size = on_gpu() ? Size{160, 75, 140} : Size{160, 203, 1100};
  const View a = Put(HostTensor::Random({size.rows, size.inputs}, 2));
  for (const DType dtype : kFloatTypes) {
    HostTensor weights = RandomWeights(dtype, size.outputs, size.inputs);
    const View b = Pack(weights.view());
    const View whole_there = Fresh({size.rows, size.outputs});
    // On the CPU, no stream means one thread.
    ASSERT_OK(Gemm::Call(on_gpu() ? handle() : Handle{}, config(), a, b,
                         whole_there));
    HostTensor whole = Get(whole_there);

    const Range moved = {7, size.outputs * 2 / 3};
    for (const auto& [outputs, shard] :
         {std::pair{Range{32, size.outputs}, b.Rows({1, b.size(0)})},
          {moved, Pack(weights.view().Rows(moved))}}) {
      for (const int64_t count : {1, 2, 3, 4, 5, 7, 12, 13, 31, 150}) {
        const Range rows = {9, 9 + count};
        EXPECT_TRUE(SameBits(
            Multiply(config(), a.Rows(rows), shard, outputs.size()).view(),
            whole.view().Rows(rows).Columns(outputs)))
            << Name(dtype) << ", " << count << " rows";
      }
    }
  }
}

TEST_P(TunedMatrixTest, GemmBitsIgnoreTheTileAndTheAlignment) {
  constexpr Size kSize = {10, 19, 580};
  HostTensor a = HostTensor::Random({kSize.rows, kSize.inputs}, 2);
  const View aligned = Put(a);
  const View misaligned = PutStrided(a.view(), 1, kSize.inputs + 3);
  for (const DType dtype : kFloatTypes) {
    const View b =
        Pack(RandomWeights(dtype, kSize.outputs, kSize.inputs).view());
    HostTensor expected = Multiply(config(), misaligned, b, kSize.outputs);
    for (const Config& config : GemmConfigs(dtype)) {
      EXPECT_TRUE(SameBits(Multiply(config, aligned, b, kSize.outputs).view(),
                           expected.view()))
          << Describe(dtype, kSize, config);
    }
  }
}

TEST_P(TunedMatrixTest, GemmRoundsActivationsAndKeepsNanInItsRow) {
  const std::vector<float> values = {std::numeric_limits<float>::quiet_NaN(),
                                     1e6,
                                     -70000,
                                     2049,
                                     2051,
                                     257,
                                     259};
  const int64_t rows = std::ssize(values);
  // Only an even number of inputs is multiplied in pairs.
  std::vector<float> pairs;
  for (const float value : values) pairs.insert(pairs.end(), {value, 0});
  const View a = Put(HostTensor::Of(pairs, {rows, 2}));
  for (const DType dtype : kFloatTypes) {
    const View b = VisitFloatType(dtype, [&]<typename T>(T) {
      return Pack(
          HostTensor::Of<T>({FromFloat<T>(1), FromFloat<T>(0)}, {1, 2}).view());
    });
    for (const Config& config : GemmConfigs(dtype)) {
      SCOPED_TRACE(Describe(dtype, {rows, 1, 2}, config));
      const std::vector<float> out = Values(Multiply(config, a, b, 1).view());
      EXPECT_TRUE(std::isnan(out[0]));
      for (int row = 1; row < rows; ++row) {
        EXPECT_EQ(out[row], AsMultiplied(values[row], dtype, 2));
      }
    }
  }
}

LOCKSTEP_TEST_ON(TunedMatrixTest, TunedTargets());

}  // namespace
}  // namespace lockstep::ops
