#include "ops/native/cuda/gemm_tiles.h"

#include <algorithm>

#include "ops/partition.h"

namespace lockstep::ops::cuda {
namespace {

// Estimates for one SM of an A100 or H100, not measurements.
constexpr double kProductsPerCycle = 1024;
constexpr double kL2BytesPerCycle = 28;
// An mma takes 16 inputs, and ptxas puts 24 cycles between two of one chain.
// Barriers add the rest.
constexpr double kChainCyclesPerInput = 1.9;
constexpr double kNarrowingLaunchCycles = 3000;

// The time of the SM that gets the most tiles.
double EstimateCycles(const GemmTile& tile, const GemmSize& size,
                      int multiprocessors) {
  const int64_t tiles = DivideRoundingUp(size.rows, tile.rows) *
                        DivideRoundingUp(size.outputs, tile.outputs);
  const int64_t bytes_per_input =
      2 * tile.outputs + (tile.reads_f32()
                              ? 4 * std::min<int64_t>(size.rows, tile.rows)
                              : 2 * tile.rows);
  const double cycles_per_input =
      std::max({tile.rows * tile.outputs / kProductsPerCycle,
                bytes_per_input / kL2BytesPerCycle, kChainCyclesPerInput});
  return DivideRoundingUp(tiles, multiprocessors) * size.inputs *
             cycles_per_input +
         (tile.reads_f32() ? 0 : kNarrowingLaunchCycles);
}

}  // namespace

const GemmTile& ChooseGemmTile(const GemmSize& size, int multiprocessors) {
  return *std::ranges::min_element(kGemmTiles, {}, [&](const GemmTile& tile) {
    return EstimateCycles(tile, size, multiprocessors);
  });
}

const GemmTile& ChooseExpertTile(int64_t rows) {
  // Several experts fill the chip without the narrowest tile.
  static constexpr int kLeastOutputs = 32;
  const int64_t wanted = std::min<int64_t>(rows, kMostExpertTileRows);
  return *std::ranges::find_if(kGemmTiles, [wanted](const GemmTile& tile) {
    return tile.rows >= wanted &&
           tile.outputs >= std::max(kLeastOutputs, tile.rows);
  });
}

}  // namespace lockstep::ops::cuda
