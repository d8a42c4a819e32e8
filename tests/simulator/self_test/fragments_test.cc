// Checks which lane holds which value against CuTe, NVIDIA's own description of
// the tensor cores. A kernel and a simulator that shared a wrong layout would
// pass every other test.

#include <array>
#include <cstddef>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <random>
#include <vector>

#include "tests/simulator/self_test/gpu_fixture.h"
#include "tests/simulator/self_test/probes.h"

namespace lockstep::simulator {
namespace {

// Small whole numbers, so that no product or sum is rounded.
std::vector<float> RandomMatrix(int size, std::mt19937& random) {
  std::vector<float> matrix(size);
  for (float& value : matrix) value = static_cast<int>(random() % 255) - 127;
  return matrix;
}

// Gives a lane its values. CuTe's layouts index a matrix by columns.
template <typename Layout, size_t kCount>
std::array<float, kCount> FragmentOf(const std::vector<float>& matrix,
                                     int lane) {
  static_assert(cute::size(Layout()) == kWarpLanes * kCount);
  std::array<float, kCount> values = {};
  for (size_t i = 0; i < kCount; ++i) {
    values[i] = matrix.at(Layout()(lane, static_cast<int>(i)));
  }
  return values;
}

class FragmentLayoutTest : public GpuFixture {
 protected:
  template <typename Instruction>
  void CheckProduct(bool f16) {
    using Traits = cute::MMA_Traits<Instruction>;
    constexpr int kM = 16;
    constexpr int kN = 8;
    constexpr int kK = 16;
    std::mt19937 random(1);
    const std::vector<float> a = RandomMatrix(kM * kK, random);
    const std::vector<float> b = RandomMatrix(kN * kK, random);
    std::vector<float> sum = RandomMatrix(kM * kN, random);

    std::vector<Fragments> lanes(kWarpLanes);
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      lanes[lane] = {FragmentOf<typename Traits::ALayout, 8>(a, lane),
                     FragmentOf<typename Traits::BLayout, 4>(b, lane),
                     FragmentOf<typename Traits::CLayout, 4>(sum, lane)};
    }
    Fragments* const on_gpu = Put(lanes);
    ASSERT_CUDA_OK(LaunchMultiplyAdd(on_gpu, f16));
    lanes = Get(on_gpu, kWarpLanes);

    for (int i = 0; i < kM * kN; ++i) {
      for (int k = 0; k < kK; ++k) {
        sum[i] += a[i % kM + kM * k] * b[i / kM + kN * k];
      }
    }
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      EXPECT_EQ(lanes[lane].sum,
                (FragmentOf<typename Traits::CLayout, 4>(sum, lane)))
          << "lane " << lane;
    }
  }

  // CuTe numbers the bits on both sides of a copy. So each value is its number.
  template <typename Instruction>
  void CheckLoad(bool transposed) {
    constexpr int kBits = 16;
    using Source = cute::Copy_Traits<Instruction>::SrcLayout;
    using Target = cute::Copy_Traits<Instruction>::DstLayout;
    const int values = cute::size(Target()) / kWarpLanes / kBits;

    std::vector<MatrixRow> lanes(kWarpLanes);
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      for (int i = 0; i < 8; ++i) {
        lanes[lane].values[i] = Source()(lane, i * kBits);
      }
    }
    MatrixRow* const on_gpu = Put(lanes);
    ASSERT_CUDA_OK(LaunchLoadMatrices(on_gpu, values / 2, transposed));
    lanes = Get(on_gpu, kWarpLanes);

    for (int lane = 0; lane < kWarpLanes; ++lane) {
      MatrixRow expected = {};
      for (int i = 0; i < values; ++i) {
        expected.values[i] = Target()(lane, i * kBits);
      }
      EXPECT_EQ(lanes[lane].values, expected.values)
          << "lane " << lane << " of x" << values / 2;
    }
  }
};

TEST_F(FragmentLayoutTest, MmaOfBf16) {
  CheckProduct<cute::SM80_16x8x16_F32BF16BF16F32_TN>(/*f16=*/false);
}

TEST_F(FragmentLayoutTest, MmaOfF16) {
  CheckProduct<cute::SM80_16x8x16_F32F16F16F32_TN>(/*f16=*/true);
}

TEST_F(FragmentLayoutTest, Ldmatrix) {
  CheckLoad<cute::SM75_U32x1_LDSM_N>(/*transposed=*/false);
  CheckLoad<cute::SM75_U32x2_LDSM_N>(/*transposed=*/false);
  CheckLoad<cute::SM75_U32x4_LDSM_N>(/*transposed=*/false);
}

TEST_F(FragmentLayoutTest, TransposedLdmatrix) {
  CheckLoad<cute::SM75_U16x2_LDSM_T>(/*transposed=*/true);
  CheckLoad<cute::SM75_U16x4_LDSM_T>(/*transposed=*/true);
  CheckLoad<cute::SM75_U16x8_LDSM_T>(/*transposed=*/true);
}

}  // namespace
}  // namespace lockstep::simulator
