#ifndef LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_TILE_CUH_
#define LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_TILE_CUH_

#include <cmath>

#include "ops/native/cuda/kernels/attention.h"
#include "ops/native/cuda/kernels/attention_splits.cuh"
#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/ptx.cuh"
#include "ops/native/cuda/kernels/warp.cuh"

// How a block attends with a tile of queries that share a KV head. Each warp
// has 16 rows of it. As mma.sync lays them out, lane l works on rows l / 4 and
// l / 4 + 8, and on two of every eight columns.
namespace lockstep::ops::cuda {

inline constexpr int kWarpRows = 16;
inline constexpr int kTileWarps = 4;
inline constexpr int kTileRows = kTileWarps * kWarpRows;
inline constexpr int kTileThreads = kTileWarps * kWarpSize;

// Eight dimensions of one token.
using Piece = uint4;

struct TileRow {
  __device__ bool present() const { return token >= 0; }

  int token;  // Its row of the queries and of the result.
  int head;
  int first_seen;  // The position at which its window starts.
};

// For heads of up to `kKeyDims` dimensions. Where the sums of all their values
// would not fit in registers, blocks share them out in slices.
template <int kKeyDims, int kValueDims = kKeyDims>
struct TileShape {
  static constexpr int kKeyWidth = kKeyDims;
  static constexpr int kValueWidth = kValueDims;
  static constexpr int kSlices = kKeyWidth / kValueWidth;

  static constexpr int kKeyPieces = kTokensPerPage * kKeyWidth / 8;
  static constexpr int kValuePieces = kTokensPerPage * kValueWidth / 8;
  static constexpr int kStagePieces = kKeyPieces + kValuePieces;
  // Two pages are on their way while one is used. At a width of 128 that makes
  // 48 KB, so that two blocks fit on any SM and three on an A100's or H100's.
  static constexpr int kStages = 3;

  // A page in int8, whose pieces have 16 dimensions.
  struct Int8Stage {
    Piece keys[kKeyPieces / 2];
    Piece values[kValuePieces / 2];
    float scales[2][kTokensPerPage];  // Of the keys, and of the values.
  };
  struct Int8Stages {
    Piece widened[kStagePieces];  // The one in use, as f16.
    Int8Stage stages[kStages];
  };

  struct Shared {
    union {
      Piece stages[kStages][kStagePieces];
      Int8Stages int8;
    };
    TileRow rows[kTileRows];  // Registers are too scarce for them.
  };
};

__device__ inline int FirstColumnOfLane() { return threadIdx.x % 4 * 2; }

// Row 0 or 1 of this lane.
template <typename Shape>
__device__ const TileRow& OwnRow(int i) {
  return DynamicShared<typename Shape::Shared>()
      ->rows[Warp() * kWarpRows + Lane() / 4 + 8 * i];
}

// A lane's share of the attention of a warp's rows to some tokens.
template <typename Shape>
struct TileSums {
  static constexpr int kFragments = Shape::kValueWidth / 8;

  // Within a split each lane sums the weights of its own columns.
  __device__ void FinishSplit() {
#pragma unroll
    for (Softmax& row : rows) {
      row.weight += __shfl_xor_sync(kAllLanes, row.weight, 1);
      row.weight += __shfl_xor_sync(kAllLanes, row.weight, 2);
    }
  }

  __device__ void Add(const TileSums& split, float log2_scale) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const MergeFactors factors =
          Merge(split.rows[row], log2_scale, rows[row]);
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
#pragma unroll
        for (int j = 2 * row; j < 2 * row + 2; ++j) {
          values[i][j] = factors.Apply(values[i][j], split.values[i][j]);
        }
      }
    }
  }

  Softmax rows[2];
  float values[kFragments][4] = {};
};

// A lane's share of a warp's queries.
template <typename Shape>
class TileQueries {
 public:
  // `row` is 0 or 1. With no dimensions and no length it is an empty row.
  __device__ void Load(int row, const float* query, int dims, int length) {
    lengths_[row] = length;
    const float* const own = query + FirstColumnOfLane();
    const int dims_left = dims - FirstColumnOfLane();
    const auto at = [&](int dim) { return dim < dims_left ? own[dim] : 0; };
#pragma unroll
    for (int dim = 0; dim < Shape::kKeyWidth; dim += 8) {
      fragments_[dim / 16][dim / 8 % 2 * 2 + row] =
          PackSaturated<__half>(at(dim), at(dim + 1));
    }
  }

  // Adds a sequence's `page`, which is at `stage`, to `sums`.
  __device__ void Attend(const AttentionProblem& problem, const Piece* stage,
                         int page, TileSums<Shape>& sums) const {
    float scores[kScoreFragments][4] = {};
    Score(stage, scores);
    MaskLater(page, scores);
    if (problem.window != 0) MaskEarlier(page, scores);
    Weigh(problem.log2_scale, scores, sums);
    AddValues(stage + Shape::kKeyPieces, scores, sums);
  }

 private:
  static constexpr int kScoreFragments = kTokensPerPage / 8;
  using Scores = float[kScoreFragments][4];

  __device__ void Score(const Piece* keys, Scores& scores) const {
    // A load has 16 dimensions of 8 tokens, and then of the next 8.
    keys += Lane() / 8 % 2 * kTokensPerPage + Lane() / 16 * 8 + Lane() % 8;
#pragma unroll
    for (int step = 0; step < Shape::kKeyWidth / 16; ++step) {
#pragma unroll
      for (int i = 0; i < kScoreFragments; i += 2) {
        uint32_t b[4];
        LoadMatrices(&keys[2 * step * kTokensPerPage + 8 * i], b);
        MultiplyAdd<__half>(fragments_[step], b[0], b[1], scores[i]);
        MultiplyAdd<__half>(fragments_[step], b[2], b[3], scores[i + 1]);
      }
    }
  }

  __device__ void MaskLater(int page, Scores& scores) const {
    const int first = page * kTokensPerPage;
    if (first + kTokensPerPage <= min(lengths_[0], lengths_[1])) return;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int visible = lengths_[j / 2] - first - FirstColumnOfLane();
#pragma unroll
      for (int i = 0; i < kScoreFragments; ++i) {
        if (8 * i + j % 2 >= visible) scores[i][j] = -INFINITY;
      }
    }
  }

  static __device__ void MaskEarlier(int page, Scores& scores) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int hidden = OwnRow<Shape>(row).first_seen - page * kTokensPerPage -
                         FirstColumnOfLane();
      if (hidden <= 0) continue;
#pragma unroll
      for (int i = 0; i < 2 * kScoreFragments; ++i) {
        if (i / 2 * 8 + i % 2 < hidden) {
          scores[i / 2][2 * row + i % 2] = -INFINITY;
        }
      }
    }
  }

  // Turns the scores into weights, and rescales `sums` to match them.
  static __device__ void Weigh(float log2_scale, Scores& scores,
                               TileSums<Shape>& sums) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float max = -INFINITY;
#pragma unroll
      for (const auto& fragment : scores) {
        max = fmaxf(max, fmaxf(fragment[2 * row], fragment[2 * row + 1]));
      }
      max = fmaxf(max, __shfl_xor_sync(kAllLanes, max, 1));
      max = fmaxf(max, __shfl_xor_sync(kAllLanes, max, 2));

      Softmax& softmax = sums.rows[row];
      const float factor = softmax.Raise(max, log2_scale);
      softmax.weight *= factor;
#pragma unroll
      for (int j = 2 * row; j < 2 * row + 2; ++j) {
#pragma unroll
        for (auto& fragment : sums.values) fragment[j] *= factor;
#pragma unroll
        for (auto& fragment : scores) {
          fragment[j] = softmax.WeightOf(fragment[j], log2_scale);
          softmax.weight += fragment[j];
        }
      }
    }
  }

  static __device__ void AddValues(const Piece* values, const Scores& weights,
                                   TileSums<Shape>& sums) {
    // A load has 16 tokens of 8 dimensions, and then of the next 8.
    values += Lane() / 16 * kTokensPerPage + Lane() % 16;
#pragma unroll
    for (int i = 0; i < kScoreFragments; i += 2) {
      const uint32_t a[4] = {
          PackPair<__half>(weights[i][0], weights[i][1]),
          PackPair<__half>(weights[i][2], weights[i][3]),
          PackPair<__half>(weights[i + 1][0], weights[i + 1][1]),
          PackPair<__half>(weights[i + 1][2], weights[i + 1][3])};
#pragma unroll
      for (int j = 0; j < TileSums<Shape>::kFragments; j += 2) {
        uint32_t b[4];
        LoadMatricesTransposed(&values[j * kTokensPerPage + 8 * i], b);
        MultiplyAdd<__half>(a, b[0], b[1], sums.values[j]);
        MultiplyAdd<__half>(a, b[2], b[3], sums.values[j + 1]);
      }
    }
  }

  uint32_t fragments_[Shape::kKeyWidth / 16][4] = {};
  int lengths_[2] = {};
};

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_KERNELS_ATTENTION_TILE_CUH_
