// A tile's rows are the pairs of a query and a head of one KV group, query by
// query. Prefill has enough tiles to fill the chip, so one block walks all the
// splits of a tile and merges them in its registers. For decode, blocks share
// out the splits, and a second kernel merges them by the same arithmetic.

#include <algorithm>

#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/kernels/attention_pages.cuh"
#include "ops/native/cuda/kernels/attention_plan.cuh"
#include "ops/native/cuda/kernels/attention_tile.cuh"
#include "ops/native/cuda/kernels/matrix.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int kMostBlocksInY = 65535;

// What a block works on.
struct Tile {
  __device__ int rows() const { return sequence.queries * group.size(); }

  // What any of `count` rows from `first` on sees. There may be none.
  __device__ TokenSpan SeenBy(const AttentionPlan& plan, int first,
                              int count) const {
    if (first >= rows()) return {0, 0};
    return sequence.SeenBy(plan, first / group.size(),
                           (min(first + count, rows()) - 1) / group.size());
  }

  const Sequence& sequence;
  const HeadGroup& group;
  int first_row;
  int slice;
};

// Notes the rows of this warp for OwnRow().
template <typename Shape>
__device__ void NoteRows(const AttentionPlan& plan, const Tile& tile) {
  const int index = Warp() * kWarpRows + Lane() % kWarpRows;
  const int row = tile.first_row + index;
  const int query = row / tile.group.size();
  const int head = tile.group.Member(row % tile.group.size());
  if (Lane() < kWarpRows) {
    DynamicShared<typename Shape::Shared>()->rows[index] = {
        row < tile.rows() ? tile.sequence.first_row + query : -1, head,
        tile.sequence.FirstSeenBy(plan, query)};
  }
  __syncwarp();
}

template <typename Shape>
__device__ void LoadQueries(const AttentionPlan& plan, const Sequence& sequence,
                            TileQueries<Shape>& queries) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const TileRow row = OwnRow<Shape>(i);
    queries.Load(i, plan.queries.At(row.token, row.head),
                 row.present() ? plan.head_dim : 0,
                 row.present()
                     ? sequence.SeenBy(plan, row.token - sequence.first_row).end
                     : 0);
  }
}

template <typename Shape>
__device__ void StoreSplit(const AttentionPlan& plan, const Tile& tile,
                           int split, const TileSums<Shape>& sums) {
  const int first_dim = tile.slice * Shape::kValueWidth;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const TileRow row = OwnRow<Shape>(i);
    if (!row.present()) continue;
    const int64_t index =
        plan.FirstSplit(tile.sequence, row.token, row.head) + split;
    const int dim = first_dim + FirstColumnOfLane();
    if (dim == 0) plan.split_softmaxes()[index] = sums.rows[i];
    float* const to = plan.split_values + index * plan.cache.width + dim;
#pragma unroll
    for (int j = 0; j < sums.kFragments; ++j) {
      if (first_dim + 8 * j / 32 * 32 >= plan.cache.width) continue;
      *reinterpret_cast<float2*>(to + 8 * j) = {sums.values[j][2 * i],
                                                sums.values[j][2 * i + 1]};
    }
  }
}

template <typename Shape>
__device__ void StoreResult(const AttentionPlan& plan, int slice,
                            const TileSums<Shape>& sums) {
  const int first_dim = slice * Shape::kValueWidth + FirstColumnOfLane();
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const TileRow row = OwnRow<Shape>(i);
    if (!row.present()) continue;
    float* const to = plan.out.At(row.token, row.head) + first_dim;
    const Normalizer normalize(sums.rows[i]);
#pragma unroll
    for (int j = 0; j < 2 * sums.kFragments; ++j) {
      const int dim = j / 2 * 8 + j % 2;
      const float value = normalize(sums.values[j / 2][2 * i + j % 2]);
      if (dim < plan.head_dim - first_dim) to[dim] = value;
    }
  }
}

template <typename Shape, bool kSpread>
__device__ void AttendTile(const AttentionPlan& plan, const Tile& tile) {
  const SplitWalk walk = {
      .first = kSpread ? static_cast<int>(blockIdx.z) : 0,
      .step = kSpread ? static_cast<int>(gridDim.z) : 1,
      .tokens = tile.SeenBy(plan, tile.first_row, kTileRows)};
  if (walk.FirstPageFrom(walk.first) >= walk.pages()) return;
  PageStream<Shape, kSpread> stream(plan, tile.sequence, tile.group.kv_head(),
                                    tile.slice, walk);

  // A warp without rows, as in decode, only helps to fetch.
  const int own_pages =
      tile.SeenBy(plan, tile.first_row + Warp() * kWarpRows, kWarpRows)
          .end_page();
  TileQueries<Shape> queries;
  if (own_pages > 0) {
    NoteRows<Shape>(plan, tile);
    LoadQueries(plan, tile.sequence, queries);
  }

  TileSums<Shape> total;
  for (int split = walk.first; split < walk.end(); split += walk.step) {
    TileSums<Shape> sums;
    for (int page = walk.tokens.FirstPageIn(split); page < walk.pages();
         page = NextPageInSplit(page)) {
      const Piece* const stage = stream.Next();
      if (page < own_pages) queries.Attend(plan, stage, page, sums);
    }
    if (walk.tokens.FirstPageIn(split) >= own_pages) continue;
    sums.FinishSplit();
    if constexpr (kSpread) {
      StoreSplit(plan, tile, split, sums);
    } else {
      total.Add(sums, plan.log2_scale);
    }
  }
  if (!kSpread && own_pages > 0) StoreResult(plan, tile.slice, total);
  __syncthreads();  // The block's next tile takes over the shared memory.
}

// x counts KV heads and slices, and y tiles.
template <typename Shape>
__global__ void __launch_bounds__(kTileThreads, 2)
    AttendWholeKernel(const __grid_constant__ AttentionPlan plan) {
  const HeadGroup group(plan, blockIdx.x / Shape::kSlices);
  const int slice = blockIdx.x % Shape::kSlices;
  // A spare tile for each sequence saves summing over those before it.
  const auto first_tile = [&](int sequence) {
    return plan.query_starts[sequence] * group.size() / kTileRows + sequence;
  };
  // Later tiles are longer, so they start first.
  for (int tile = first_tile(plan.sequences) - 1 - blockIdx.y; tile >= 0;
       tile -= gridDim.y) {
    const int index = CountInWarp(
        plan.sequences, [&](int i) { return first_tile(i + 1) <= tile; });
    const Sequence sequence(plan, index);
    if (plan.Spreads(sequence)) continue;
    AttendTile<Shape, false>(
        plan, {sequence, group, (tile - first_tile(index)) * kTileRows, slice});
  }
}

// x counts sequences, KV heads and slices, y tiles and z splits.
template <typename Shape>
__global__ void __launch_bounds__(kTileThreads, Shape::kSlices == 1 ? 3 : 2)
    AttendSplitsKernel(const __grid_constant__ AttentionPlan plan) {
  const int pair = blockIdx.x / Shape::kSlices;
  const int slice = blockIdx.x % Shape::kSlices;
  const Sequence sequence(plan, pair / plan.cache.heads);
  const HeadGroup group(plan, pair % plan.cache.heads);
  if (!plan.Spreads(sequence)) return;
  for (Tile tile = {sequence, group, static_cast<int>(blockIdx.y) * kTileRows,
                    slice};
       tile.first_row < tile.rows(); tile.first_row += gridDim.y * kTileRows) {
    AttendTile<Shape, true>(plan, tile);
  }
}

template <typename Shape>
cudaError_t LaunchWhole(const AttentionPlan& plan, cudaStream_t stream) {
  const int tiles =
      plan.tokens * plan.expected_group() / kTileRows + plan.sequences;
  const dim3 blocks(plan.cache.heads * Shape::kSlices,
                    std::min(tiles, kMostBlocksInY));
  return Launch(AttendWholeKernel<Shape>,
                {blocks, kTileThreads, sizeof(typename Shape::Shared)}, stream,
                plan);
}

template <typename Shape>
cudaError_t LaunchSplits(const AttentionPlan& plan, cudaStream_t stream) {
  // Blocks past a sequence's length end at once, but are not free. Several
  // waves of blocks are enough to even out long and short sequences.
  constexpr int kEnoughBlocks = 2048;
  dim3 blocks(
      plan.sequences * plan.cache.heads * Shape::kSlices,
      PartsToCover(plan.expected_queries() * plan.expected_group(), kTileRows));
  blocks.z =
      std::min(plan.splits,
               std::max(2, PartsToCover(kEnoughBlocks, blocks.x * blocks.y)));
  return Launch(AttendSplitsKernel<Shape>,
                {blocks, kTileThreads, sizeof(typename Shape::Shared)}, stream,
                plan);
}

template <typename WholeShape, typename SplitShape = WholeShape>
cudaError_t LaunchAll(const AttentionPlan& plan, cudaStream_t stream) {
  cudaError_t result =
      plan.spreads_all ? cudaSuccess : LaunchWhole<WholeShape>(plan, stream);
  if (result == cudaSuccess) result = LaunchSplits<SplitShape>(plan, stream);
  return result == cudaSuccess ? LaunchMergeSplits(plan, stream) : result;
}

}  // namespace

int64_t F16AttentionScratchBytes(const AttentionProblem& problem) {
  return AttentionPlan(problem, nullptr).stored_splits() *
         (problem.cache.width * sizeof(float) + sizeof(Softmax));
}

int64_t MostAttentionScratchBytes(int sequences, int heads, int width,
                                  int most_pages) {
  return F16AttentionScratchBytes(
      {.queries = {.count = heads},
       .cache = {.width = width},
       .tokens = std::max(sequences, int{AttentionPlan::kFewTokens}),
       .sequences = sequences,
       .most_pages = most_pages});
}

cudaError_t LaunchF16Attention(const AttentionProblem& problem,
                               std::byte* scratch, cudaStream_t stream) {
  const AttentionPlan plan(problem, scratch);
  if (problem.head_dim <= 32) return LaunchAll<TileShape<32>>(plan, stream);
  if (problem.head_dim <= 64) return LaunchAll<TileShape<64>>(plan, stream);
  if (problem.head_dim <= 96) return LaunchAll<TileShape<96>>(plan, stream);
  if (problem.head_dim <= 128) return LaunchAll<TileShape<128>>(plan, stream);
  return LaunchAll<TileShape<kMaxHeadDim, 64>, TileShape<kMaxHeadDim, 128>>(
      plan, stream);
}

}  // namespace lockstep::ops::cuda
