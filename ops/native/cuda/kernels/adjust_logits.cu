// A block takes one tile of a row's vocabulary. It reads the row's spans whole,
// and acts on the tokens that are its own. Their counts then fit in shared
// memory, and no two blocks meet.

#include "ops/logit_adjustments.h"
#include "ops/native/cuda/kernels/adjust_logits.h"
#include "ops/native/cuda/kernels/quad.cuh"

namespace lockstep::ops::cuda {
namespace {

constexpr int kTileTokens = 8192;
constexpr int kMostTileThreads = 512;

// Has some thread call `visit(entry, column)` for each entry of the row whose
// token is a column of the tile.
template <typename Visit>
__device__ void ForEachInTile(const TokenSpans& table, const Visit& visit) {
  const int32_t* const span = table.spans.Row(blockIdx.x);
  for (int entry = span[0] + threadIdx.x; entry < span[1];
       entry += blockDim.x) {
    const int32_t token = table.tokens[entry];
    if (token / kTileTokens == blockIdx.y) visit(entry, token % kTileTokens);
  }
}

// x counts rows, and y tiles.
__global__ void __launch_bounds__(kMostTileThreads)
    AdjustLogitsKernel(const AdjustLogitsArguments args) {
  const int row = blockIdx.x;
  const int first = blockIdx.y * kTileTokens;
  const int width = min(args.logits.columns - first, kTileTokens);
  const float* const logits = args.logits.Row(row) + first;
  float* const out = args.out.Row(row) + first;
  for (int column = threadIdx.x * kQuad; column < width;
       column += blockDim.x * kQuad) {
    StoreQuad(LoadQuad(logits, column, width), out, column, width);
  }
  __syncthreads();
  ForEachInTile(args.biased, [&](int entry, int column) {
    out[column] = Biased(logits[column], args.biases[entry]);
  });

  const int32_t* const span = args.penalized.spans.Row(row);
  if (span[0] == span[1]) return;
  __shared__ int32_t counts[kTileTokens];
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    counts[column] = 0;
  }
  __syncthreads();
  ForEachInTile(args.penalized, [&](int /*entry*/, int column) {
    atomicAdd(&counts[column], 1);
  });
  __syncthreads();
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    if (counts[column] == 0) continue;
    out[column] =
        Penalized(out[column], counts[column], args.penalties.Row(row));
  }
}

}  // namespace

cudaError_t LaunchAdjustLogits(const AdjustLogitsArguments& arguments,
                               cudaStream_t stream) {
  const Matrix<float>& out = arguments.out;
  return Launch(
      AdjustLogitsKernel,
      {dim3(out.rows, PartsToCover(out.columns, kTileTokens)),
       ThreadsFor(PartsToCover(out.columns, kQuad), kMostTileThreads)},
      stream, arguments);
}

}  // namespace lockstep::ops::cuda
