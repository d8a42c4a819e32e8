// The first kernel reads the logits with the whole chip, and finds the leader
// of each slice of 256: its best token. The second has a block for each row.
// Greedy rows need only the leaders. For the others, a cut among the leaders
// is a floor for the real one, and slices whose leader is below it go unread.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <numbers>

#include "ops/native/cuda/kernels/block_search.cuh"
#include "ops/native/cuda/kernels/launch.cuh"
#include "ops/native/cuda/kernels/sample.h"
#include "ops/native/cuda/kernels/token_ranks.cuh"
#include "ops/philox.h"

namespace lockstep::ops::cuda {
namespace {

constexpr int kLeaderWarps = 4;

// As on the CPU: the likeliest token has 2^40.
using Mass = uint64_t;
constexpr int kMassBits = 40;

struct Arguments : SampleProblem {
  int slices;
  Rank* leaders;  // [rows, slices]
  Mass* masses;   // [rows, slices]
};

// x counts rows, and y slices, of which each warp takes one.
__global__ void __launch_bounds__(kLeaderWarps* kWarpSize)
    FindLeadersKernel(const Arguments args) {
  const int slice = blockIdx.y * kLeaderWarps + Warp();
  if (slice >= args.slices) return;
  const Rank leader = LeaderOf(args.logits, blockIdx.x, slice);
  if (Lane() == 0) args.leaders[blockIdx.x * args.slices + slice] = leader;
}

// The tokens of a row that may still be drawn. A whole block makes each call.
class Candidates {
 public:
  __device__ Candidates(const Arguments& args, Rank best, float temperature)
      : args_(args),
        leaders_(args.leaders + blockIdx.x * args.slices),
        masses_(args.masses + blockIdx.x * args.slices),
        best_(best),
        // Finite, or the best token's distance of 0 would give NaN.
        log2_scale_(
            fminf(std::numbers::log2e_v<float> / temperature, FLT_MAX)) {
    const float massless = LogitOf(best) - (kMassBits + 1) / log2_scale_;
    floor_ = RankOf(fmaxf(massless, -FLT_MAX), UINT32_MAX);
  }

  __device__ Mass MassOf(Rank rank) const {
    const float weight =
        FastExp2((LogitOf(rank) - LogitOf(best_)) * log2_scale_);
    // fmaxf() drops the NaN that an infinite temperature may bring.
    return static_cast<Mass>(fmaxf(weight, 0) * (Mass{1} << kMassBits));
  }

  // Keeps the fewest of the best that together weigh `needed`.
  template <typename Weigh>
  __device__ void Keep(uint64_t needed, const Weigh& weigh,
                       Histogram& histogram) {
    const auto each_leader = [&](Rank low, Rank high, const auto& visit) {
      for (int slice = threadIdx.x; slice < args_.slices; slice += blockDim.x) {
        const Rank rank = leaders_[slice];
        if (low <= rank && rank <= high) visit(rank);
      }
    };
    const auto each_token = [&](Rank low, Rank high, const auto& visit) {
      for (int slice = Warp(); slice < args_.slices; slice += WarpsInBlock()) {
        if (leaders_[slice] < low) continue;
        ForEachInSlice(args_.logits, blockIdx.x, slice, [&](Rank rank) {
          if (low <= rank && rank <= high) visit(rank);
        });
      }
    };
    floor_ = FindCut(floor_, best_, needed, each_leader, weigh, histogram);
    floor_ = FindCut(floor_, best_, needed, each_token, weigh, histogram);
  }

  // Drops those with less than `share` of the best one's mass.
  __device__ void DropBelow(float share) {
    const float least = LogitOf(best_) + fminf(log2f(share), 0) / log2_scale_;
    // fmaxf() drops the NaN that an infinite temperature may bring.
    floor_ = max(floor_, RankOf(fmaxf(least, -FLT_MAX), UINT32_MAX));
  }

  // Their total mass. Notes that of each slice too.
  __device__ Mass Sum() {
    Mass total = 0;
    for (int slice = Warp(); slice < args_.slices; slice += WarpsInBlock()) {
      Mass mass = 0;
      if (leaders_[slice] >= floor_) {
        ForEachInSlice(args_.logits, blockIdx.x, slice,
                       [&](Rank rank) { mass += KeptMass(rank); });
        mass = SumInWarp(mass);
      }
      if (Lane() == 0) masses_[slice] = mass;
      total += mass;
    }
    return SumInWarp(ShareBetweenWarps(total));
  }

  // The one at `point`, in the order of ids. Call Sum() first.
  __device__ int32_t At(Mass point) const {
    const Place slice =
        Locate(args_.slices, point, [&](int i) { return masses_[i]; });
    const int first = slice.index * kSliceTokens;
    const float* const logits = args_.logits.Row(blockIdx.x) + first;
    const Place token =
        Locate(min(args_.logits.columns - first, kSliceTokens), slice.offset,
               [&](int i) { return KeptMass(RankOf(logits[i], first + i)); });
    return first + token.index;
  }

 private:
  __device__ Mass KeptMass(Rank rank) const {
    return rank >= floor_ ? MassOf(rank) : 0;
  }

  const Arguments& args_;
  const Rank* const leaders_;
  Mass* const masses_;
  const Rank best_;
  const float log2_scale_;
  Rank floor_;  // Those that rank below it are out.
};

__device__ Rank BestOfRow(const Arguments& args) {
  Rank best = 0;
  for (int slice = threadIdx.x; slice < args.slices; slice += blockDim.x) {
    best = max(best, args.leaders[blockIdx.x * args.slices + slice]);
  }
  return MaxInWarp(ShareBetweenWarps(MaxInWarp(best)));
}

__device__ int32_t Draw(const Arguments& args) {
  const int row = blockIdx.x;
  const float temperature = args.temperatures[row];
  const Rank best = BestOfRow(args);
  if (!isfinite(LogitOf(best))) return args.no_token;
  if (temperature <= 0) return IdOf(best);

  __shared__ Histogram histogram;
  Candidates candidates(args, best, temperature);
  const int top_k = args.top_k[row];
  const float top_p = args.top_p[row];
  if (top_k > 0 && top_k < args.logits.columns) {
    candidates.Keep(top_k, [](Rank) { return uint64_t{1}; }, histogram);
  }
  if (top_p > 0 && top_p < 1) {
    const double nucleus = ceil(static_cast<double>(candidates.Sum()) * top_p);
    candidates.Keep(
        static_cast<Mass>(nucleus),
        [&](Rank rank) { return candidates.MassOf(rank); }, histogram);
  }
  if (args.min_p[row] > 0) candidates.DropBelow(args.min_p[row]);
  const uint32_t* const seed = args.seeds.Row(row);
  const uint64_t random_bits =
      Philox(uint64_t{seed[1]} << 32 | seed[0], args.positions[row]);
  return candidates.At(__umul64hi(random_bits, candidates.Sum()));
}

__global__ void __launch_bounds__(kMostBlockThreads, 1)
    DrawKernel(const Arguments args) {
  const int32_t id = Draw(args);
  if (threadIdx.x == 0) args.out[blockIdx.x] = id;
}

}  // namespace

int64_t SampleScratchBytes(const SampleProblem& problem) {
  return int64_t{problem.logits.rows} * SlicesOf(problem.logits) *
         (sizeof(Rank) + sizeof(Mass));
}

cudaError_t LaunchSample(const SampleProblem& problem, std::byte* scratch,
                         cudaStream_t stream) {
  const int rows = problem.logits.rows;
  const int slices = SlicesOf(problem.logits);
  auto* const leaders = reinterpret_cast<Rank*>(scratch);
  const Arguments args = {problem, slices, leaders, leaders + rows * slices};
  const cudaError_t result =
      Launch(FindLeadersKernel,
             {dim3(rows, PartsToCover(slices, kLeaderWarps)),
              kLeaderWarps * kWarpSize},
             stream, args);
  if (result != cudaSuccess) return result;

  const int warps = static_cast<int>(std::bit_floor<unsigned>(slices));
  return Launch(DrawKernel,
                {dim3(rows), std::min(warps * kWarpSize, kMostBlockThreads)},
                stream, args);
}

}  // namespace lockstep::ops::cuda
