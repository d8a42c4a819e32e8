// What the interpreter computes, and which bugs it finds.

#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "tests/simulator/self_test/gpu_fixture.h"
#include "tests/simulator/self_test/planted_bugs.h"
#include "tests/simulator/self_test/probes.h"

namespace lockstep::simulator {

void PrintTo(const PlantedBug& bug, std::ostream* out) { *out << bug.name; }

namespace {

class PlantedBugTest : public GpuFixture,
                       public testing::WithParamInterface<PlantedBug> {};

TEST_P(PlantedBugTest, IsFoundAndItsTwinPasses) {
  const PlantedBug& bug = GetParam();
  std::vector<int> values(kReversedValues);
  std::iota(values.begin(), values.end(), 1);
  const int* const in = Put(values);

  ASSERT_CUDA_OK(bug.Launch(in, Fresh<int>(values.size()), /*with_bug=*/true));
  EXPECT_EQ(cudaDeviceSynchronize(), bug.error);
  const std::string fault = TakeFault();
  EXPECT_MENTIONS(fault, bug.cause);
  EXPECT_MENTIONS(fault, bug.name);

  int* const out = Fresh<int>(values.size());
  ASSERT_CUDA_OK(bug.Launch(in, out, /*with_bug=*/false));
  EXPECT_EQ(Get(out, values.size()),
            std::vector<int>(values.rbegin(), values.rend()));
}

INSTANTIATE_TEST_SUITE_P(Simulator, PlantedBugTest,
                         testing::ValuesIn(PlantedBugs()),
                         testing::PrintToStringParamName());

using SimulatedKernelTest = GpuFixture;

// Every pair of awkward numbers, then random ones.
std::vector<Operands> OperandsToTry() {
  std::vector<uint64_t> edges = {
      0, 1, 2, 31, 32, 63, 0x7C00, 0x7C01, 0x7FFFFFFF, 0xFFFFFFFF, ~0ULL >> 1};
  for (const double value :
       {0.0, 0.5, 1.0, 2.5, 3.5, 0x1p-25, 0x1.8p-24, 0x1.002p0, 0x1.006p0,
        0x1.01p0, 0x1.03p0, 65504.0, 65520.0, 0x1p31, 0x1p63, 0x1p-140,
        0x1.FFFFFEp127, std::numeric_limits<double>::infinity()}) {
    for (const double with_sign : {value, -value}) {
      edges.push_back(std::bit_cast<uint64_t>(with_sign));
      edges.push_back(std::bit_cast<uint32_t>(static_cast<float>(with_sign)));
    }
  }
  edges.push_back(~0ULL);
  std::vector<Operands> operands;
  for (const uint64_t a : edges) {
    for (const uint64_t b : edges) operands.push_back({a, b});
  }
  std::mt19937_64 random(1);
  for (int i = 0; i < 4000; ++i) {
    operands.push_back({random(), random() >> i % 64});
  }
  return operands;
}

TEST_F(SimulatedKernelTest, ArithmeticGivesTheHostsBits) {
  const std::vector<Operands> operands = OperandsToTry();
  auto* const out = Fresh<Results>(operands.size());
  ASSERT_CUDA_OK(LaunchCalculate(Put(operands), out, operands.size()));
  const std::vector<Results> results = Get(out, operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Results expected = CalculateOnHost(operands[i]);
    for (size_t result = 0; result < expected.size(); ++result) {
      ASSERT_EQ(results[i][result], expected[result])
          << "result " << result << " of " << std::hex << operands[i][0]
          << " and " << operands[i][1];
    }
  }
}

TEST_F(SimulatedKernelTest, ThreadsExchangeValuesAsTheManualSays) {
  constexpr int kThreads = 3 * kWarpLanes;
  std::vector<int> values(kThreads);
  std::vector<unsigned> ballots(kThreads / kWarpLanes);
  std::vector<int> sums(ballots.size());
  std::mt19937_64 random(2);
  int odd = 0;
  for (int i = 0; i < kThreads; ++i) {
    values[i] = random() % 1'000'000;
    ballots[i / kWarpLanes] |= (values[i] & 1U) << i % kWarpLanes;
    sums[i / kWarpLanes] += values[i];
    odd += values[i] & 1;
  }
  auto* const out = Fresh<Exchanged>(kThreads);
  ASSERT_CUDA_OK(LaunchExchange(Put(values), out, kThreads));

  const std::vector<Exchanged> all = Get(out, kThreads);
  for (int i = 0; i < kThreads; ++i) {
    // A lane keeps its own value if the source is outside its group.
    const auto from = [&](int source, int width) {
      return values[source >= 0 && source / width == i / width ? source : i];
    };
    SCOPED_TRACE(i);
    const Exchanged& got = all[i];
    EXPECT_EQ(got.loaded, values[(i + 1) % kWarpLanes == 0 ? 1 : 0]);
    EXPECT_EQ(got.from_lane_5, values[i / kWarpLanes * kWarpLanes + 5]);
    EXPECT_EQ(got.from_lane_5_of_8, values[i / 8 * 8 + 5]);
    EXPECT_EQ(got.up_3, from(i - 3, kWarpLanes));
    EXPECT_EQ(got.up_3_of_8, from(i - 3, 8));
    EXPECT_EQ(got.down_3, from(i + 3, kWarpLanes));
    EXPECT_EQ(got.down_3_of_8, from(i + 3, 8));
    EXPECT_EQ(got.xor_5, values[i ^ 5]);
    EXPECT_EQ(got.odd_in_warp, ballots[i / kWarpLanes]);
    EXPECT_EQ(got.sum_in_warp, sums[i / kWarpLanes]);
    EXPECT_EQ(got.odd_in_block, odd);
    EXPECT_EQ(got.atomic_sum_in_block, sums[0] + sums[1] + sums[2]);
  }
}

TEST_F(SimulatedKernelTest, SharedMemoryStartsAsNanInEveryBlock) {
  int* const out = Put(std::vector<int>(2));
  ASSERT_CUDA_OK(LaunchReadShared(out, {.blocks = 2, .shared_bytes = 64}));
  EXPECT_EQ(Get(out, 2), std::vector<int>(2, ~0));
}

TEST_F(SimulatedKernelTest, SharedMemoryBeyond48KbNeedsAnOptIn) {
  int* const out = Put(std::vector<int>(1));
  const auto launch = [&](size_t bytes) {
    return LaunchReadShared(out, {.shared_bytes = bytes});
  };
  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(
        ReadSharedKernel(), cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  EXPECT_EQ(launch((48 << 10) + 4), cudaErrorInvalidValue);
  EXPECT_EQ(Get(out, 1)[0], 0);
  EXPECT_CUDA_OK(launch(48 << 10));

  EXPECT_EQ(allow((99 << 10) + 4), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(allow(99 << 10));
  EXPECT_CUDA_OK(launch(99 << 10));
  EXPECT_EQ(Get(out, 1)[0], ~0);

  // Each GPU needs its own.
  ASSERT_CUDA_OK(cudaSetDevice(1));
  EXPECT_EQ(launch(99 << 10), cudaErrorInvalidValue);
  ASSERT_CUDA_OK(cudaSetDevice(0));

  EXPECT_CUDA_OK(allow(48 << 10));
  EXPECT_EQ(launch(99 << 10), cudaErrorInvalidValue);
}

TEST_F(SimulatedKernelTest, MayUseOnlyMemoryOfItsOwnGpuOrPinnedMemory) {
  int* const out = Fresh<int>(1);
  const auto fault_on_reading = [&](const void* in) {
    EXPECT_CUDA_OK(LaunchAdd(static_cast<const int*>(in), 1, out, {}));
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    return TakeFault();
  };
  const int pageable = 0;
  EXPECT_MENTIONS(fault_on_reading(&pageable), "outside every allocation");

  void* memory = nullptr;
  ASSERT_CUDA_OK(cudaMalloc(&memory, sizeof(int)));
  ASSERT_CUDA_OK(cudaFree(memory));
  EXPECT_MENTIONS(fault_on_reading(memory), "outside every allocation");

  ASSERT_CUDA_OK(cudaSetDevice(1));
  const int* const foreign = Fresh<int>(1);
  ASSERT_CUDA_OK(cudaSetDevice(0));
  EXPECT_MENTIONS(fault_on_reading(foreign), "the memory of GPU 1");

  ASSERT_CUDA_OK(cudaMallocHost(&memory, sizeof(int)));
  *static_cast<int*>(memory) = 6;
  EXPECT_CUDA_OK(LaunchAdd(static_cast<int*>(memory), 1, out, {}));
  EXPECT_EQ(Get(out, 1)[0], 7);
  EXPECT_CUDA_OK(cudaFreeHost(memory));
}

}  // namespace
}  // namespace lockstep::simulator
