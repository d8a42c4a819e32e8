#include <numbers>

#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/rope_angles.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int kThreads = 64;

__global__ void __launch_bounds__(kThreads)
    RopeAnglesKernel(const AngleRows rows) {
  const int count = rows.out.columns / 2;
  const int i = blockIdx.y * kThreads + threadIdx.x;
  if (i >= count) return;
  const float angle =
      static_cast<float>(rows.positions[blockIdx.x]) * rows.frequencies[i];
  // sincosf() takes whole turns off a large angle in local memory. An f64 has
  // bits enough to do that at any position.
  const double turns = angle * (std::numbers::inv_pi / 2);
  float sine;
  float cosine;
  sincospif(2 * static_cast<float>(turns - rint(turns)), &sine, &cosine);
  float* const out = rows.out.Row(blockIdx.x);
  out[i] = cosine * rows.scale;
  out[count + i] = sine * rows.scale;
}

}  // namespace

cudaError_t LaunchRopeAngles(const AngleRows& rows, cudaStream_t stream) {
  const dim3 blocks(rows.out.rows,
                    PartsToCover(rows.out.columns / 2, kThreads));
  return Launch(RopeAnglesKernel, {blocks, kThreads}, stream, rows);
}

}  // namespace lockstep::ops::cuda
