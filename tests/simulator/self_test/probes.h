#ifndef LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PROBES_H_
#define LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PROBES_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

// Correct kernels that show what the simulator does. Unless a stream is given,
// they are launched on the legacy one.
namespace lockstep::simulator {

inline constexpr int kWarpLanes = 32;

struct ProbeShape {
  cudaStream_t stream = nullptr;
  dim3 blocks = 1;
  dim3 threads = 1;
  size_t shared_bytes = 0;
};

// *out = *in + addend.
cudaError_t LaunchAdd(const int* in, int addend, int* out,
                      const ProbeShape& shape);

// Each block gives the last word of its dynamic shared memory in out[block],
// and then clears it.
cudaError_t LaunchReadShared(int* out, const ProbeShape& shape);
const void* ReadSharedKernel();

// The results of many operations on two numbers. The one source is compiled
// both for the host and for the GPU.
using Operands = std::array<uint64_t, 2>;
using Results = std::array<uint64_t, 72>;
Results CalculateOnHost(const Operands& operands);
cudaError_t LaunchCalculate(const Operands* in, Results* out, int count);

// What a thread gets from the operations that threads do together.
struct Exchanged {
  int loaded;  // in[0], but in[1] in the last lane of each warp.
  int from_lane_5;
  int from_lane_5_of_8;
  int up_3;
  int up_3_of_8;
  int down_3;
  int down_3_of_8;
  int xor_5;
  unsigned odd_in_warp;  // A ballot.
  int sum_in_warp;
  int odd_in_block;
  int atomic_sum_in_block;
};
// One block, with a thread for each value.
cudaError_t LaunchExchange(const int* in, Exchanged* out, int count);

// One lane's registers for mma.m16n8k16, with `a` and `b` not yet rounded.
struct Fragments {
  std::array<float, 8> a;
  std::array<float, 4> b;
  std::array<float, 4> sum;
};
// Updates `sum` in each of a warp's lanes, with f16 or else bf16 operands.
cudaError_t LaunchMultiplyAdd(Fragments* lanes, bool f16);

// Sixteen bytes: a row of one of ldmatrix's matrices, or four registers.
struct alignas(16) MatrixRow {
  std::array<uint16_t, 8> values;
};
// Each lane points ldmatrix at its own row, and gets its registers there.
cudaError_t LaunchLoadMatrices(MatrixRow* lanes, int matrices, bool transposed);

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_SELF_TEST_PROBES_H_
