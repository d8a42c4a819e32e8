#include "ops/native/cpu/simd/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/status_macros.h"
#include "ops/native/cpu/panels.h"

// Highway includes this file again for each instruction set that is left.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/native/cpu/simd/kernels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// These must follow foreach_target.h.
#include "ops/native/cpu/simd/attention-inl.h"
#include "ops/native/cpu/simd/multiply-inl.h"
#include "ops/native/cpu/simd/pack-inl.h"
#include "ops/native/cpu/simd/pixels-inl.h"
#include "ops/native/cpu/simd/pooled_keys-inl.h"
#include "ops/native/cpu/simd/recurrent-inl.h"
#include "ops/native/cpu/simd/rows-inl.h"

namespace lockstep::ops::cpu::HWY_NAMESPACE {

const KernelTable* Table() {
  static constexpr KernelTable kTable = {
      .isa = kIsa,
      .tile_rows = kTileRows,
      .multiply = MultiplyAnyType,
      .pack_panel = PackPanel,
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
      .to_f16 = ToF16,
      .unpack_channel = UnpackChannel,
      .max = MaxOrNan,
      .softmax_weights = SoftmaxWeights,
      .softmax_sum = SoftmaxSum,
  };
  return &kTable;
}

}  // namespace lockstep::ops::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace lockstep::ops::cpu {
namespace {

// Best first.
std::vector<const KernelTable*> RunnableKernels() {
  using TableFunction = const KernelTable* (*)();
  const std::array<std::pair<int64_t, TableFunction>, 3> candidates = {{
      {HWY_AVX3, HWY_CHOOSE_AVX3(Table)},
      {HWY_AVX2, HWY_CHOOSE_AVX2(Table)},
      {HWY_NEON, HWY_CHOOSE_NEON(Table)},
  }};
  std::vector<const KernelTable*> tables;
  for (const auto& [target, table] : candidates) {
    if (table != nullptr && (hwy::SupportedTargets() & target) != 0) {
      tables.push_back(table());
    }
  }
  tables.push_back(HWY_STATIC_DISPATCH(Table)());
  return tables;
}

absl::StatusOr<const KernelTable*> SelectKernels() {
  const std::vector<const KernelTable*> tables = RunnableKernels();
  const char* const wanted = std::getenv("LOCKSTEP_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return tables.front();

  std::vector<std::string> names;
  for (const KernelTable* table : tables) {
    if (table->isa == absl::AsciiStrToLower(wanted)) return table;
    names.emplace_back(table->isa);
  }
  return Invalid("LOCKSTEP_CPU_ISA is \"%s\", but this processor runs only: %s",
                 wanted, absl::StrJoin(names, ", "));
}

}  // namespace

const absl::StatusOr<const KernelTable*>& SelectedKernels() {
  static auto& selected = *new auto(SelectKernels());
  return selected;
}

const KernelTable& Kernels() { return *SelectedKernels().value(); }

}  // namespace lockstep::ops::cpu
#endif  // HWY_ONCE
