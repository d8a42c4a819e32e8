// The operators over packed weights.

#include <tuple>

#include "ops/base/embedding.h"
#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "tests/ops/host_tensor.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

HostTensor Pack(const ConstView& weights, const Config& config = {}) {
  HostTensor packed(PackedGeometry(weights.dtype(), weights.size(0),
                                   weights.size(1), DeviceType::kCpu));
  EXPECT_OK(PackWeights::Call({}, config, weights, packed.view()));
  return packed;
}

class MatrixTest : public ::testing::TestWithParam<DType> {
 protected:
  static HostTensor Weights(int64_t outputs, int64_t inputs) {
    return HostTensor::Random({outputs, inputs}, 1, GetParam(), 0.1F);
  }
};

TEST(GemmTest, MultipliesByTheTransposedWeights) {
  auto a = HostTensor::Of<float>({1, 2, 3, -1, 0, 4}, {2, 3});
  auto weights = HostTensor::Of<float>({1, 10, 100, 2, 0, -1}, {2, 3});
  for (const Config& config : {kReference, kTuned}) {
    HostTensor out({2, 2});
    ASSERT_OK(Gemm::Call({}, config, a.view(), Pack(weights.view()).view(),
                         out.view()));
    EXPECT_EQ(Values(out.view()), (std::vector<float>{321, -1, 399, -6}));
  }
}

TEST_P(MatrixTest, TunedPackingEqualsTheReference) {
  for (const auto& [outputs, inputs] :
       {std::pair{1, 1}, {32, 2}, {64, 33}, {97, 70}}) {
    HostTensor weights = Weights(outputs, inputs);
    EXPECT_TRUE(Pack(weights.view(), kTuned).bytes() ==
                Pack(weights.view(), kReference).bytes())
        << outputs << " by " << inputs;
  }
}

TEST_P(MatrixTest, TunedGemmMatchesTheReferenceAndStaysInItsColumns) {
  std::vector<std::tuple<int, int, int>> shapes = {
      {0, 5, 3},     {3, 0, 5},     {1, 1, 1},
      {2, 1100, 40}, {150, 70, 33}, {26, 45, 2100}};
  for (int rows = 1; rows <= 13; ++rows) {
    for (const int outputs : {32, 64, 96, 135}) {
      shapes.emplace_back(rows, outputs, 37);
    }
  }
  const Threads threads(1);
  for (const auto& [rows, outputs, inputs] : shapes) {
    HostTensor a = HostTensor::Random({rows, inputs + 3}, 2);
    HostTensor b = Pack(Weights(outputs, inputs).view());
    // The values around the result must stay as they are.
    HostTensor expected = HostTensor::Random({rows, outputs + 40}, 3);
    HostTensor actual = expected;
    for (const auto& [config, out] :
         {std::pair{kReference, &expected}, {kTuned, &actual}}) {
      ASSERT_OK(Gemm::Call(threads.handle(), config,
                           a.view().Columns({1, inputs + 1}), b.view(),
                           out->view().Columns({5, 5 + outputs})));
    }
    EXPECT_TRUE(Near(actual.view(), expected.view(), 3e-5F))
        << rows << " by " << outputs << " by " << inputs;
  }
}

TEST_P(MatrixTest, GemmBitsIgnoreOtherRowsOtherOutputsAndThreads) {
  constexpr int64_t kRows = 160;
  constexpr int64_t kOutputs = 203;
  HostTensor a = HostTensor::Random({kRows, 1100}, 2);
  HostTensor weights = Weights(kOutputs, 1100);
  HostTensor whole({kRows, kOutputs});
  ASSERT_OK(Gemm::Call(a.view(), Pack(weights.view()).view(), whole.view()));

  const Threads threads(3);
  for (const Range outputs : {Range{0, kOutputs}, {7, 140}}) {
    HostTensor b = Pack(weights.view().Rows(outputs));
    for (const int64_t count : {1, 2, 3, 4, 5, 7, 12, 13, 31, 150}) {
      const Range rows = {9, 9 + count};
      HostTensor part({count, outputs.size()});
      ASSERT_OK(Gemm::Call(threads.handle(), {}, a.view().Rows(rows), b.view(),
                           part.view()));
      EXPECT_TRUE(
          SameBits(part.view(), whole.view().Rows(rows).Columns(outputs)))
          << count << " rows";
    }
  }
}

TEST_P(MatrixTest, EmbeddingGivesHeldRowsAndZerosForTheRest) {
  HostTensor weights = Weights(45, 19);
  HostTensor table = Pack(weights.view());
  const std::vector<int32_t> ids = {100, 144, 117, 99, 145, 133};
  const Range held = {100, 145};
  HostTensor expected({6, 19});
  VisitFloatType(GetParam(), [&]<typename T>(T) {
    for (int row = 0; row < 6; ++row) {
      for (int i = 0; i < 19; ++i) {
        *expected.view().data<float>(row, i) =
            held.contains(ids[row])
                ? ToFloat(*weights.view().data<T>(ids[row] - 100, i))
                : 0;
      }
    }
  });
  for (const Config& config : {kReference, kTuned}) {
    HostTensor out({6, 19});
    ASSERT_OK(Embedding::Call({}, config, HostTensor::Of(ids).view(),
                              table.view(), {held}, out.view()));
    EXPECT_TRUE(SameBits(out.view(), expected.view()));
  }
}

INSTANTIATE_TEST_SUITE_P(Types, MatrixTest,
                         ::testing::Values(DType::kBf16, DType::kF16,
                                           DType::kF32),
                         [](const auto& test) {
                           return std::string(Name(test.param));
                         });

}  // namespace
}  // namespace lockstep::ops
