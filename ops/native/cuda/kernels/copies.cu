#include "ops/native/cuda/kernels/copies.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

__global__ void SelectRowsKernel(SelectRowsArguments arguments) {
  const auto& [x, rows, out] = arguments;
  const int column = OwnColumn();
  StoreQuad(LoadQuad(x.Row(rows[OwnRow()]), column, x.columns),
            out.Row(OwnRow()), column, out.columns);
}

__global__ void FeedTokensKernel(FeedTokensArguments arguments) {
  const auto& [sampled, tokens, count] = arguments;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count && tokens[i] < 0) tokens[i] = max(sampled[-1 - tokens[i]], 0);
}

}  // namespace

cudaError_t LaunchSelectRows(const SelectRowsArguments& arguments,
                             cudaStream_t stream) {
  return Launch(SelectRowsKernel,
                ThreadPerQuad(arguments.out.rows, arguments.out.columns),
                stream, arguments);
}

cudaError_t LaunchFeedTokens(const FeedTokensArguments& arguments,
                             cudaStream_t stream) {
  constexpr int kThreads = 128;
  return Launch(FeedTokensKernel,
                {dim3(PartsToCover(arguments.count, kThreads)), kThreads},
                stream, arguments);
}

}  // namespace lockstep::ops::cuda
