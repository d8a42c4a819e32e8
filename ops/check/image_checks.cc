// Checks of the kernels that only a vision tower calls.

#include <cstdint>
#include <vector>

#include "ops/base/average_pool.h"
#include "ops/base/cut_patches.h"
#include "ops/check/kernel_check.h"

namespace lockstep::ops {
namespace {

void TryCutPatches(Trial& trial) {
  constexpr int32_t kSide = 5;
  constexpr int64_t kHeight = 11;
  constexpr int64_t kWidth = 17;
  constexpr int64_t kChannels = CutPatches::kChannels;
  std::vector<int32_t> pixels(kHeight * kWidth);
  for (uint32_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = static_cast<int32_t>(i * 0x9E3779B1);
  }
  const View scales = trial.Random({kChannels}, DType::kF32, 0.01F);
  const View offsets = trial.Random({kChannels});
  const View out = trial.Blank(
      {(kHeight / kSide) * (kWidth / kSide), kChannels * kSide * kSide});
  trial.Run<CutPatches>(trial.Of(pixels, kWidth), kSide, scales, offsets, out);
  trial.Keep(out);
}

void TryAveragePool(Trial& trial) {
  constexpr int32_t kAcross = 5;
  constexpr int32_t kSide = 2;
  constexpr int64_t kWidth = 37;
  const View x = trial.Random({int64_t{kAcross} * kAcross, kWidth});
  const View out = trial.Blank({4, kWidth});
  trial.Run<AveragePool>(x, kAcross, kSide, out);
  trial.Keep(out);
}

}  // namespace

std::vector<KernelCheck> ImageChecks() {
  return {{.kernel = CutPatches::kName,
           .variant = "5 by 5 pixels",
           .quick = true,
           .run = TryCutPatches},
          {.kernel = AveragePool::kName,
           .variant = "2 by 2 cells",
           .quick = true,
           .run = TryAveragePool}};
}

}  // namespace lockstep::ops
