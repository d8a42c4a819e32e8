#ifndef LOCKSTEP_OPS_NATIVE_CUDA_GEMM_TILES_H_
#define LOCKSTEP_OPS_NATIVE_CUDA_GEMM_TILES_H_

#include <array>
#include <cstdint>
#include <span>

#include "ops/native/cuda/kernels/gemm.h"

// The tiles that multiply on tensor cores. Those of a format all give the same
// bits, so the choice among them is about speed alone.
namespace lockstep::ops::cuda {

struct GemmTile {
  int rows;
  int outputs;
  cudaError_t (*launch)(const GemmArguments&, cudaStream_t);

  bool reads_f32() const { return rows == kRoundingTileRows; }
};

// For 16-bit weights.
inline constexpr auto kGemmTiles = std::to_array<GemmTile>({
    {8, 8, LaunchSkinnyGemm<8, 8>},
    {8, 32, LaunchSkinnyGemm<8, 32>},
    {16, 32, LaunchSkinnyGemm<16, 32>},
    {32, 32, LaunchSkinnyGemm<32, 32>},
    {64, 32, LaunchSkinnyGemm<64, 32>},
    {64, 64, LaunchTallGemm<64, 64>},
    {64, 128, LaunchTallGemm<64, 128>},
    {128, 128, LaunchTallGemm<128, 128>},
    {128, 256, LaunchTallGemm<128, 256>},
});

inline constexpr auto kQuantizedGemmTiles = std::to_array<GemmTile>({
    {8, 32, LaunchQuantizedGemm<8, 32>},
    {32, 32, LaunchQuantizedGemm<32, 32>},
    {64, 64, LaunchQuantizedGemm<64, 64>},
    {64, 128, LaunchQuantizedGemm<64, 128>},
});

// Gemm's slot kFirstTileSlot + i always uses the one at i. F32 has none.
std::span<const GemmTile> GemmTilesFor(DType weights);

struct GemmSize {
  int64_t rows;
  int64_t outputs;
  int64_t inputs;
};

// The tile that is estimated to finish first on a GPU with this many SMs.
const GemmTile& ChooseGemmTile(DType weights, const GemmSize& size,
                               int multiprocessors);

// The tile for experts that have up to about this many rows each.
const GemmTile& ChooseExpertTile(DType weights, int64_t rows);

}  // namespace lockstep::ops::cuda

#endif  // LOCKSTEP_OPS_NATIVE_CUDA_GEMM_TILES_H_
