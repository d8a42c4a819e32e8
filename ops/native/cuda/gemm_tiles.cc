#include "ops/native/cuda/gemm_tiles.h"

#include <algorithm>

#include "ops/layouts.h"
#include "ops/partition.h"

namespace lockstep::ops::cuda {
namespace {

// Estimates for one SM of an A100 or H100, not measurements.
constexpr double kProductsPerCycle = 1024;
constexpr double kL2BytesPerCycle = 28;
// An mma takes 16 inputs, and ptxas puts 24 cycles between two of one chain.
// Barriers add the rest.
constexpr double kChainCyclesPerInput = 1.9;
// Quantized groups overlap, so the instructions that widen them set the pace.
constexpr double kWideningCyclesPerInput = 1;
constexpr double kNarrowingLaunchCycles = 3000;

// The time of the SM that gets the most tiles.
double EstimateCycles(const GemmTile& tile, DType weights, const GemmSize& size,
                      int multiprocessors) {
  const int64_t tiles = DivideRoundingUp(size.rows, tile.rows) *
                        DivideRoundingUp(size.outputs, tile.outputs);
  const bool quantized = IsQuantized(weights);
  const int64_t panel_bytes_per_input =
      quantized ? QuantizedBlockBytes(weights) / kGroupInputs
                : kPanelWidth * SizeOf(weights);
  const int64_t bytes_per_input =
      panel_bytes_per_input * tile.outputs / kPanelWidth +
      (tile.reads_f32() ? 4 * std::min<int64_t>(size.rows, tile.rows)
                        : 2 * tile.rows);
  const double cycles_per_input =
      std::max({tile.rows * tile.outputs / kProductsPerCycle,
                bytes_per_input / kL2BytesPerCycle,
                quantized ? kWideningCyclesPerInput : kChainCyclesPerInput});
  return DivideRoundingUp(tiles, multiprocessors) * size.inputs *
             cycles_per_input +
         (tile.reads_f32() ? 0 : kNarrowingLaunchCycles);
}

}  // namespace

std::span<const GemmTile> GemmTilesFor(DType weights) {
  if (weights == DType::kF32) return {};
  if (IsQuantized(weights)) return kQuantizedGemmTiles;
  return kGemmTiles;
}

const GemmTile& ChooseGemmTile(DType weights, const GemmSize& size,
                               int multiprocessors) {
  return *std::ranges::min_element(
      GemmTilesFor(weights), {}, [&](const GemmTile& tile) {
        return EstimateCycles(tile, weights, size, multiprocessors);
      });
}

const GemmTile& ChooseExpertTile(DType weights, int64_t rows) {
  // Several experts fill the chip without the narrowest tile.
  static constexpr int kLeastOutputs = 32;
  const int64_t wanted = std::min<int64_t>(rows, kMostExpertTileRows);
  return *std::ranges::find_if(
      GemmTilesFor(weights), [wanted](const GemmTile& tile) {
        return tile.rows >= wanted &&
               tile.outputs >= std::max(kLeastOutputs, tile.rows);
      });
}

}  // namespace lockstep::ops::cuda
