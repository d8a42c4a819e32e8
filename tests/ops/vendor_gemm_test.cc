// Gemm's vendor slot, and the chooser that gives it products.

#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include "ops/base/gemm.h"
#include "ops/base/pack_weights.h"
#include "ops/vendor/gemm_chooser.h"
#include "tests/ops/device_fixture.h"
#include "tests/support/status_matchers.h"

namespace lockstep::ops {
namespace {

using testing::FailsWith;
using Weights = GemmChooser::Weights;

constexpr Config kVendor = {kVendorSlot};
constexpr GemmChooser::Worthwhile kLeast = {.rows = 4, .weights = 1000};

// Small integers, whose sums are exact in every type and order.
HostTensor Integers(int64_t rows, int64_t columns, unsigned seed,
                    DType dtype = DType::kF32) {
  HostTensor tensor(Geometry(dtype, {rows, columns}));
  std::minstd_rand random(seed);
  VisitFloatType(dtype, [&]<typename T>(T) {
    std::generate_n(tensor.view().data<T>(), rows * columns, [&] {
      return FromFloat<T>(static_cast<float>(random() % 15) - 7);
    });
  });
  return tensor;
}

HostTensor TimesTransposed(HostTensor a, HostTensor b) {
  HostTensor out({a.view().size(0), b.view().size(0)});
  const int64_t depth = a.view().size(1);
  for (int64_t i = 0; i < out.view().size(0); ++i) {
    const float* const row = a.view().data<float>(i);
    for (int64_t j = 0; j < out.view().size(1); ++j) {
      *out.view().data<float>(i, j) =
          std::inner_product(row, row + depth, b.view().data<float>(j), 0.0F);
    }
  }
  return out;
}

class VendorGemmTest : public DeviceTest {
 protected:
  View Pack(const HostTensor& weights) {
    return PackAs(weights.geometry().dtype, weights);
  }

  View PackAs(DType dtype, const HostTensor& weights) {
    const View plain = Put(weights);
    const View packed = Fresh(
        PackedGeometry(dtype, plain.size(0), plain.size(1), device_type()));
    EXPECT_OK(PackWeights::Call(handle(), {}, plain, packed));
    return packed;
  }

  absl::Status AllowWhereBitsMatch(const std::vector<Weights>& shapes,
                                   const GemmChooser::Worthwhile& least) {
    std::vector<GemmChooser::Use> uses;
    uses.reserve(shapes.size());
    for (const Weights& shape : shapes) uses.push_back({shape, least.rows});
    return chooser_.AllowVendorWhereBitsMatch(device(), uses, least);
  }

  // For each row of a product that starts at `column`, '=' if the chooser gives
  // it the bits of our own Gemm, and otherwise 'x'.
  std::string Compare(const Weights& shape, int64_t rows, int64_t column = 0) {
    const View a = Put(HostTensor::Random({rows, shape.inputs}, 1));
    const View b = PackAs(
        shape.dtype,
        HostTensor::Random({shape.outputs, shape.inputs}, 2,
                           IsFloat(shape.dtype) ? shape.dtype : DType::kF32));
    const View chosen = Fresh({rows, shape.outputs + 16})
                            .Columns({column, column + shape.outputs});
    const View own = Fresh({rows, shape.outputs});
    EXPECT_OK(chooser_.Multiply(handle(), a, b, chosen));
    EXPECT_OK(Gemm::Call(handle(), {}, a, b, own));
    HostTensor actual = Get(chosen);
    HostTensor expected = Get(own);
    std::string marks;
    for (int64_t row = 0; row < rows; ++row) {
      marks += SameBits(actual.view().Rows({row, row + 1}),
                        expected.view().Rows({row, row + 1}))
                   ? '='
                   : 'x';
    }
    return marks;
  }

  GemmChooser chooser_;
};

TEST_P(VendorGemmTest, FillsItsColumnsAtAnyAlignment) {
  constexpr int64_t kRows = 5;
  constexpr int64_t kOutputs = 37;
  constexpr int64_t kInputs = 70;
  const View a = Put(Integers(kRows, kInputs, 1));
  HostTensor expected = TimesTransposed(Integers(kRows, kInputs, 1),
                                        Integers(kOutputs, kInputs, 2));
  for (const DType dtype : {DType::kBf16, DType::kF16, DType::kF32}) {
    const View b = Pack(Integers(kOutputs, kInputs, 2, dtype));
    // With one stride, all but the first find an instance in the cache.
    for (const auto [stride, first] :
         {Range{48, 0}, {48, 2}, {48, 1}, {48, 4}, {42, 0}, {41, 0}}) {
      SCOPED_TRACE(
          absl::StrFormat("%s, from %d of %d", Name(dtype), first, stride));
      const View all = Fresh({kRows, stride});
      const View out = all.Columns({first, first + kOutputs});
      ASSERT_OK(Gemm::Call(handle(), kVendor, a, b, out));
      EXPECT_TRUE(SameBits(Get(out).view(), expected.view()));
      EXPECT_EQ(std::ranges::count_if(Values(Get(all).view()),
                                      [](float x) { return !std::isnan(x); }),
                kRows * kOutputs);
    }
  }
}

TEST_P(VendorGemmTest, ReplaysInAGraph) {
  const View a = Put(Integers(2, 200, 1));
  const View b = Pack(Integers(8, 200, 2, DType::kBf16));
  const View out = Fresh({2, 8});
  const auto issue = [&] { return Gemm::Call(handle(), kVendor, a, b, out); };
  ASSERT_OK(issue());
  Stream& stream = *handle().stream;
  ASSERT_OK_AND_ASSIGN(const auto graph, stream.Capture(issue));
  // The graph must not need the instance's descriptors.
  Gemm::ClearCache();
  ASSERT_OK(Gemm::Call(handle(), {}, a, b, out));

  const HostTensor next = Integers(2, 200, 3);
  ASSERT_OK(stream.CopyToDevice(next.bytes(), a));
  ASSERT_OK(graph->Launch());
  EXPECT_TRUE(SameBits(Get(out).view(),
                       TimesTransposed(next, Integers(8, 200, 2)).view()));
}

TEST_P(VendorGemmTest, TheChooserKeepsOurBitsWhateverItFinds) {
  const std::vector<Weights> shapes = {{DType::kBf16, 256, 64},
                                       {DType::kF16, 32, 200}};
  ASSERT_OK(AllowWhereBitsMatch(shapes, {.rows = 16, .weights = 1}));
  for (const Weights& shape : shapes) {
    EXPECT_EQ(Compare(shape, 35), std::string(35, '='));
  }
}

TEST_P(VendorGemmTest, NeverGetsQuantizedWeights) {
  for (const DType format : {DType::kInt8, DType::kInt4}) {
    const Weights shape = {format, 32, 64};
    ASSERT_OK(AllowWhereBitsMatch({shape}, kLeast));
    EXPECT_EQ(Compare(shape, 4), "====");
    EXPECT_THAT(Gemm::Call(handle(), kVendor, Fresh({1, 1}),
                           PackAs(format, Integers(1, 1, 1)), Fresh({1, 1})),
                FailsWith(absl::StatusCode::kUnimplemented, Name(format)));
  }
  ASSERT_OK(chooser_.AllowVendorEverywhere(device()));
  EXPECT_EQ(Compare({DType::kInt4, 32, 64}, 4), "====");
}

// These steer the stand-in for cuBLASLt. Making it "wrong" once the chooser has
// decided marks the rows that it gets.
class SimulatedVendorTest : public VendorGemmTest {
 protected:
  // By default it gives our bits for the first, and splits the second's sums.
  static constexpr Weights kWide = {DType::kBf16, 72, 60};
  static constexpr Weights kDeep = {DType::kBf16, 24, 100};
  static constexpr const char* kVariable = "LOCKSTEP_SIMULATED_CUBLAS_LT";

  SimulatedVendorTest() { Gemm::ClearCache(); }
  ~SimulatedVendorTest() override {
    unsetenv(kVariable);
    Gemm::ClearCache();
  }

  static void MakeVendor(const char* behavior) {
    setenv(kVariable, behavior, /*replace=*/1);
  }
};

TEST_P(SimulatedVendorTest, GetsOnlyPiecesOfTheSizeThatMatched) {
  constexpr Weights kHalves = {DType::kF16, 72, 60};
  ASSERT_OK(AllowWhereBitsMatch({kWide, kDeep, kHalves}, kLeast));
  EXPECT_EQ(Compare(kWide, 10), "==========");
  MakeVendor("wrong");
  EXPECT_EQ(Compare(kWide, 10), "xxxxxxxx==");
  EXPECT_EQ(Compare(kHalves, 4), "xxxx");
  EXPECT_EQ(Compare(kWide, 3), "===");
  EXPECT_EQ(Compare(kDeep, 4), "====");
  // With other sizes or alignment it might pick another algorithm.
  EXPECT_EQ(Compare({DType::kBf16, 76, 60}, 4), "====");
  EXPECT_EQ(Compare(kWide, 4, /*column=*/2), "====");
}

TEST_P(SimulatedVendorTest, GetsNothingIfAnyRowHasOtherBits) {
  for (const char* const behavior :
       {"split", "split-last", "wrong", "unsupported"}) {
    Gemm::ClearCache();
    MakeVendor(behavior);
    ASSERT_OK(AllowWhereBitsMatch({kWide}, kLeast));
    MakeVendor("wrong");
    EXPECT_EQ(Compare(kWide, 4), "====") << behavior;
  }
}

TEST_P(SimulatedVendorTest, GetsNoProductThatIsTooSmallToGain) {
  constexpr Weights kSmall = {DType::kBf16, 64, 15};
  constexpr Weights kSingles = {DType::kF32, 72, 60};
  const std::vector<GemmChooser::Use> uses = {
      {kSmall, 4}, {kSingles, 4}, {kWide, 3}};
  ASSERT_OK(chooser_.AllowVendorWhereBitsMatch(device(), uses, kLeast));
  MakeVendor("wrong");
  for (const GemmChooser::Use& use : uses) {
    EXPECT_EQ(Compare(use.weights, 4), "====");
  }
}

TEST_P(SimulatedVendorTest, GetsEverythingUnderFastNumerics) {
  EXPECT_EQ(Compare(kDeep, 2), "==");
  ASSERT_OK(chooser_.AllowVendorEverywhere(device()));
  EXPECT_EQ(Compare(kDeep, 2), "xx");
  EXPECT_EQ(Compare(kDeep, 1, /*column=*/1), "x");
}

TEST_P(SimulatedVendorTest, LeavesUsWhatItTurnsDown) {
  ASSERT_OK(AllowWhereBitsMatch({kWide}, kLeast));
  MakeVendor("unsupported");
  EXPECT_EQ(Compare(kWide, 5), "=====");
  ASSERT_OK(chooser_.AllowVendorEverywhere(device()));
  EXPECT_EQ(Compare(kDeep, 2), "==");
}

TEST_P(SimulatedVendorTest, IsRefusedEvenUnderFastNumericsIfItIsWrong) {
  MakeVendor("wrong");
  EXPECT_THAT(chooser_.AllowVendorEverywhere(device()),
              FailsWith(absl::StatusCode::kInternal, "Gemm by cuBLASLt"));
  EXPECT_EQ(Compare(kDeep, 2), "==");
}

LOCKSTEP_TEST_ON(VendorGemmTest, GpuTargets());
LOCKSTEP_TEST_ON(SimulatedVendorTest, GpuTargets());
// A build without CUDA has no target for them.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(VendorGemmTest);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SimulatedVendorTest);

}  // namespace
}  // namespace lockstep::ops
