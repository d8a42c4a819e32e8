// SelectBlocks is three kernels: the denominators from the coarse windows, the
// scores of the fine windows, and the choice. In the first two a thread takes a
// window through 16 heads at once, and runs of windows are dealt out to the
// blocks in turn, so the order of a sum depends on positions alone.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "ops/native/cuda/kernels/attention_splits.cuh"
#include "ops/native/cuda/kernels/block_search.cuh"
#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/quad.cuh"
#include "ops/native/cuda/kernels/sparse_blocks.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int kSparseWarps = 4;
constexpr int kSparseThreads = kSparseWarps * kWarpSize;
constexpr int kHeadsAtOnce = 16;
constexpr int kCoarseSplits = 16;
constexpr int kMostFineSplits = 64;
static_assert(kCoarseSplits * kSparseWarps * sizeof(Softmax) ==
              kDenominatorFloats * sizeof(float));

// Where a row stands in its sequence. A whole warp constructs it.
template <typename Float>
struct RowPlace {
  __device__ RowPlace(const PooledBatch<Float>& batch, int row) : batch(batch) {
    const int32_t* const ends = batch.query_starts + 1;
    const int index = CountInWarp(batch.page_table.rows,
                                  [&](int i) { return ends[i] <= row; });
    if (index == batch.page_table.rows) return;
    length = batch.lengths[index] - (ends[index] - 1 - row);
    pages = batch.page_table.Row(index);
  }

  // The mean key of a window, for the KV head of this block.
  __device__ Float* PooledKey(const KeyWindows& windows, int window) const {
    const int last = windows.LastToken(window);
    const int64_t head =
        int64_t{pages[last / kTokensPerPage]} * batch.kv_heads + blockIdx.y;
    return batch.pooled +
           (head * batch.sparsity.coarse().end_slot() + windows.SlotOf(last)) *
               batch.head_dim;
  }

  const PooledBatch<Float>& batch;
  int length = 0;  // 0 for a row that only pads.
  const int32_t* pages = nullptr;
};

// One dimension of a token's key, among the `keys` of a head in a page.
template <typename T>
__device__ float KeyAt(const KvPages<const std::byte>& cache, const T* keys,
                       int token, int dim) {
  if constexpr (std::is_same_v<T, int8_t>) {
    return keys[Int8OffsetInPage(token, dim)] *
           *reinterpret_cast<const float*>(keys + cache.ScaleOffset(token));
  } else {
    return static_cast<float>(keys[OffsetInPage(token, dim)]);
  }
}

// x counts rows, y KV heads, and z the two kinds of window.
template <typename T>
__global__ void __launch_bounds__(kMaxHeadDim)
    PoolKeysKernel(const __grid_constant__ KeyPooling pooling) {
  const RowPlace<float> place(pooling, blockIdx.x);
  const KeyWindows windows =
      blockIdx.z == 0 ? pooling.sparsity.fine() : pooling.sparsity.coarse();
  const int dim = threadIdx.x;
  if (!windows.OneEndsAt(place.length) || dim >= pooling.head_dim) return;
  float sum = 0;
#pragma unroll 4
  for (int token = place.length - windows.size; token < place.length; ++token) {
    const T* const keys =
        reinterpret_cast<const T*>(pooling.cache.data) +
        pooling.cache.KeysOf(place.pages[token / kTokensPerPage], blockIdx.y);
    sum += KeyAt(pooling.cache, keys, token % kTokensPerPage, dim);
  }
  place.PooledKey(windows, windows.CountIn(place.length) - 1)[dim] =
      sum / static_cast<float>(windows.size);
}

// What a block of the three kernels works on: x counts rows, and y KV heads.
struct OwnChoice : RowPlace<const float> {
  __device__ explicit OwnChoice(const BlockSelection& call)
      : RowPlace(call, call.first_row + blockIdx.x),
        call(call),
        row(call.first_row + blockIdx.x),
        group(call.queries.count / call.kv_heads),
        index(int64_t{blockIdx.x} * call.kv_heads + blockIdx.y) {}

  __device__ bool drops() const { return call.sparsity.Drops(length); }
  __device__ float* scores() const {
    return call.scores + index * call.most_windows;
  }
  // One for each warp of each split.
  __device__ Softmax* DenominatorParts(int head) const {
    return reinterpret_cast<Softmax*>(
        call.denominators + (index * group + head) * kDenominatorFloats);
  }

  const BlockSelection& call;
  int row;
  int group;
  int64_t index;
};

// Some heads of the group, in shared memory. The whole block constructs it.
class SharedHeads {
 public:
  __device__ SharedHeads(const OwnChoice& choice, int first)
      : count_(min(choice.group - first, kHeadsAtOnce)),
        head_dim_(choice.call.head_dim) {
    __syncthreads();
    for (int head = Warp(); head < count_; head += kSparseWarps) {
      const float* const query = choice.call.queries.At(
          choice.row, blockIdx.y * choice.group + first + head);
      for (int quad = Lane(); quad * kQuad < head_dim_; quad += kWarpSize) {
        *Quad(quad, head) = LoadQuad(query, quad * kQuad, head_dim_);
      }
    }
    __syncthreads();
  }

  static int Bytes(int head_dim) {
    return PartsToCover(head_dim, kQuad) * kHeadsAtOnce * sizeof(float4);
  }

  __device__ int count() const { return count_; }

  // Adds each head's product with `key` to `sums`.
  __device__ void Multiply(const float* key,
                           float (&sums)[kHeadsAtOnce]) const {
#pragma unroll 1
    for (int quad = 0; quad * kQuad < head_dim_; ++quad) {
      const float4 k = LoadQuad(key, quad * kQuad, head_dim_);
#pragma unroll
      for (int head = 0; head < kHeadsAtOnce; ++head) {
        if (head >= count_) break;
        const float4 q = *Quad(quad, head);
        sums[head] = fmaf(q.y, k.y, fmaf(q.x, k.x, sums[head]));
        sums[head] = fmaf(q.w, k.w, fmaf(q.z, k.z, sums[head]));
      }
    }
  }

 private:
  static __device__ float4* Quad(int quad, int head) {
    return DynamicShared<float4>() + quad * kHeadsAtOnce + head;
  }

  int count_;
  int head_dim_;
};

// z counts splits.
__global__ void __launch_bounds__(kSparseThreads, 2)
    SumCoarseWindowsKernel(const __grid_constant__ BlockSelection call) {
  const OwnChoice choice(call);
  const KeyWindows coarse = call.sparsity.coarse();
  const int count = coarse.CountIn(choice.length);
  const int first_window = blockIdx.z * kSparseThreads;
  if (!choice.drops() || first_window >= count) return;
  for (int first = 0; first < choice.group; first += kHeadsAtOnce) {
    const SharedHeads heads(choice, first);
    if (first_window + Warp() * kWarpSize >= count) continue;
    Softmax sums[kHeadsAtOnce];
    for (int window = first_window + threadIdx.x; window < count;
         window += kCoarseSplits * kSparseThreads) {
      float logits[kHeadsAtOnce] = {};
      heads.Multiply(choice.PooledKey(coarse, window), logits);
#pragma unroll
      for (int i = 0; i < kHeadsAtOnce; ++i) {
        if (i >= heads.count()) break;
        Merge({logits[i], 1}, call.log2_scale, sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kHeadsAtOnce; ++i) {
      if (i >= heads.count()) break;
      const float factor =
          sums[i].Raise(MaxInWarp(sums[i].max), call.log2_scale);
      sums[i].weight = SumInWarp(sums[i].weight * factor);
      if (Lane() != 0) continue;
      choice.DenominatorParts(first + i)[blockIdx.z * kSparseWarps + Warp()] =
          sums[i];
    }
  }
}

// The binary logarithm of a head's denominator, or NaN if it has none.
__device__ float Log2Denominator(const OwnChoice& choice, int head) {
  const int count = choice.call.sparsity.coarse().CountIn(choice.length);
  const int parts =
      min(PartsToCover(count, kWarpSize), kCoarseSplits * kSparseWarps);
  Softmax total;
  for (int i = 0; i < parts; ++i) {
    Merge(choice.DenominatorParts(head)[i], choice.call.log2_scale, total);
  }
  return count == 0
             ? NAN
             : fmaf(total.max, choice.call.log2_scale, __log2f(total.weight));
}

// z counts splits.
__global__ void __launch_bounds__(kSparseThreads, 2)
    ScoreFineWindowsKernel(const __grid_constant__ BlockSelection call) {
  constexpr float kMost =
      BlockSparsity::kMostExponent * std::numbers::log2e_v<float>;
  __shared__ float denominators[kHeadsAtOnce];
  const OwnChoice choice(call);
  const KeyWindows fine = call.sparsity.fine();
  const int count = fine.CountIn(choice.length);
  const int first_window = blockIdx.z * kSparseThreads;
  if (!choice.drops() || first_window >= count) return;
  for (int first = 0; first < choice.group; first += kHeadsAtOnce) {
    const SharedHeads heads(choice, first);
    if (threadIdx.x < heads.count()) {
      denominators[threadIdx.x] = Log2Denominator(choice, first + threadIdx.x);
    }
    __syncthreads();
    for (int window = first_window + threadIdx.x; window < count;
         window += gridDim.z * kSparseThreads) {
      float logits[kHeadsAtOnce] = {};
      heads.Multiply(choice.PooledKey(fine, window), logits);
      float score = first == 0 ? 0 : choice.scores()[window];
#pragma unroll
      for (int i = 0; i < kHeadsAtOnce; ++i) {
        if (i >= heads.count()) break;
        const float power = fmaf(logits[i], call.log2_scale, -denominators[i]);
        if (!isnan(power))
          score += FastExp2(fminf(fmaxf(power, -kMost), kMost));
      }
      choice.scores()[window] = score;
    }
  }
}

// Lists the pages of the best blocks, in their order.
__device__ void ListBestPages(const OwnChoice& choice, int32_t* pages) {
  __shared__ Histogram histogram;
  const BlockSparsity& sparsity = choice.call.sparsity;
  const int blocks = sparsity.BlocksIn(choice.length);
  const auto priority = [&](int block) {
    return sparsity.Priority(choice.scores(), block, choice.length);
  };
  const auto for_each = [&](uint64_t lowest, uint64_t highest,
                            const auto& visit) {
    for (int block = threadIdx.x; block < blocks; block += kSparseThreads) {
      const uint64_t key = priority(block);
      if (lowest <= key && key <= highest) visit(key);
    }
  };
  const uint64_t cut = FindCut(
      0, priority(blocks - 1) | ~uint32_t{0}, sparsity.kept_blocks, for_each,
      [](uint64_t) { return 1; }, histogram);

  const int per_block = sparsity.pages_per_block();
  int listed = 0;
  for (int first = 0; first < blocks; first += kSparseThreads) {
    const int block = first + threadIdx.x;
    const bool kept = block < blocks && priority(block) >= cut;
    const unsigned in_warp = __ballot_sync(kAllLanes, kept);
    const auto of_warp = static_cast<int>(ShareBetweenWarps(__popc(in_warp)));
    const int place = listed + SumInWarp(Lane() < Warp() ? of_warp : 0) +
                      __popc(in_warp & ((1U << Lane()) - 1));
    listed += SumInWarp(of_warp);
    if (!kept) continue;
    const int own = min(per_block, PagesFor(choice.length) - block * per_block);
    for (int i = 0; i < own; ++i) {
      pages[place * per_block + i] = choice.pages[block * per_block + i];
    }
  }
}

__global__ void __launch_bounds__(kSparseThreads, 2)
    ChooseBlocksKernel(const __grid_constant__ BlockSelection call) {
  const OwnChoice choice(call);
  const int entry =
      blockIdx.y * (call.kept_pages.rows / call.kv_heads) + choice.row;
  int32_t* const pages = call.kept_pages.Row(entry);
  const int kept = max(call.sparsity.KeptTokens(choice.length), 1);
  if (threadIdx.x == 0) call.kept_lengths[entry] = kept;
  if (choice.drops()) return ListBestPages(choice, pages);
  for (int i = threadIdx.x; i < PagesFor(kept); i += kSparseThreads) {
    pages[i] = choice.length > 0 ? choice.pages[i] : 0;
  }
}

}  // namespace

cudaError_t LaunchPoolKeys(const KeyPooling& pooling, cudaStream_t stream) {
  const KvFormat format = pooling.cache.format;
  const auto kernel = format == KvFormat::kInt8  ? PoolKeysKernel<int8_t>
                      : format == KvFormat::kF16 ? PoolKeysKernel<__half>
                                                 : PoolKeysKernel<float>;
  return Launch(kernel,
                {dim3(pooling.rows, pooling.kv_heads, 2),
                 ThreadsFor(pooling.head_dim, kMaxHeadDim)},
                stream, pooling);
}

cudaError_t LaunchSelectBlocks(const BlockSelection& selection,
                               cudaStream_t stream) {
  const int longest = selection.page_table.columns * kTokensPerPage;
  const auto scoring = [&](const KeyWindows& windows, int most_splits) {
    const int runs = PartsToCover(windows.CountIn(longest), kSparseThreads);
    return LaunchShape{
        dim3(selection.rows, selection.kv_heads, std::min(runs, most_splits)),
        kSparseThreads, SharedHeads::Bytes(selection.head_dim)};
  };
  cudaError_t result = Launch(
      SumCoarseWindowsKernel,
      scoring(selection.sparsity.coarse(), kCoarseSplits), stream, selection);
  if (result != cudaSuccess) return result;
  result = Launch(ScoreFineWindowsKernel,
                  scoring(selection.sparsity.fine(), kMostFineSplits), stream,
                  selection);
  if (result != cudaSuccess) return result;
  return Launch(ChooseBlocksKernel,
                {dim3(selection.rows, selection.kv_heads), kSparseThreads},
                stream, selection);
}

}  // namespace lockstep::ops::cuda
