#include "ops/native/cpu/simd/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "ops/native/cpu/simd/panels.h"

// Highway includes this file again for each instruction set that is left.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/native/cpu/simd/kernels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// These must follow foreach_target.h.
#include "ops/native/cpu/simd/attention-inl.h"
#include "ops/native/cpu/simd/multiply-inl.h"
#include "ops/native/cpu/simd/multiply_quantized-inl.h"
#include "ops/native/cpu/simd/pack-inl.h"
#include "ops/native/cpu/simd/pixels-inl.h"
#include "ops/native/cpu/simd/pooled_keys-inl.h"
#include "ops/native/cpu/simd/quantize-inl.h"
#include "ops/native/cpu/simd/recurrent-inl.h"
#include "ops/native/cpu/simd/rows-inl.h"
#include "ops/native/cpu/simd/sampling-inl.h"

namespace lockstep::ops::cpu::HWY_NAMESPACE {

CompiledKernels Compiled() {
  static constexpr KernelTable kTable = {
      .isa = kIsa,
      .tile_rows = kTileRows,
      .multiply = MultiplyAnyType,
      .pack_panel = PackPanel,
      .quantize_panel = QuantizePanel,
      .quantize_activations = QuantizeActivations,
      .multiply_quantized = MultiplyQuantized<false>,
      .store_token = StoreToken,
      .query_rows = kQueryRows,
      .attend_split = AttendSplit,
      .merge_split = MergeSplit,
      .recur = Recur,
      .convolve = Convolve,
      .delta_gates = OpenDeltaGates,
      .add_keys = AddKeys,
      .log_sum_windows = LogSumWindows,
      .score_windows = ScoreWindows,
      .add = AddRows,
      .scale = ScaleRow,
      .normalize = Normalize,
      .activate = Activate,
      .rotate = Rotate,
      .unpack_channel = UnpackChannel,
      .max = MaxOrNan,
      .softmax_weights = SoftmaxWeights,
      .softmax_sum = SoftmaxSum,
      .sum_masses = SumMasses,
      .keep_logits = KeepLogits,
  };
  CompiledKernels compiled = {
      .basic = kTable,
      .dot_products = MultiplyQuantized < kIsa != "portable" > };
#if HWY_TARGET <= HWY_AVX3
  compiled.bf16_products = {PackPairs, Multiply<Bf16Pair>};
#endif
  return compiled;
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace lockstep::ops::cpu {

std::vector<CompiledKernels> CompiledKernelsThatRun() {
  using Function = CompiledKernels (*)();
  const std::array<std::pair<int64_t, Function>, 3> candidates = {{
      {HWY_AVX3, HWY_CHOOSE_AVX3(Compiled)},
      {HWY_AVX2, HWY_CHOOSE_AVX2(Compiled)},
      {HWY_NEON, HWY_CHOOSE_NEON(Compiled)},
  }};
  std::vector<CompiledKernels> all;
  for (const auto& [target, compiled] : candidates) {
    if (compiled != nullptr && (hwy::SupportedTargets() & target) != 0) {
      all.push_back(compiled());
    }
  }
  all.push_back(HWY_STATIC_DISPATCH(Compiled)());
  return all;
}

}  // namespace lockstep::ops::cpu
#endif  // HWY_ONCE
