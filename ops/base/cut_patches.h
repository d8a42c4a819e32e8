#ifndef LOCKSTEP_OPS_BASE_CUT_PATCHES_H_
#define LOCKSTEP_OPS_BASE_CUT_PATCHES_H_

#include <cstdint>

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Cuts `pixels` of i32[height, width] into squares of `side` pixels, row by
// row. Pixels that fill no square at the right or the bottom are left out.
//
// A pixel has red in its lowest byte, then green and blue. A row of `out` is
// one square as [channel, y, x], the order of a convolution's filter, and a
// value is byte * scales[channel] + offsets[channel].
class CutPatches : public OperatorBase<CutPatches, ConstView, int32_t,
                                       ConstView, ConstView, View> {
 public:
  static constexpr std::string_view kName = "CutPatches";
  static constexpr int kChannels = 3;

  static absl::Status Check(const ConstView& pixels, int32_t side,
                            const ConstView& scales, const ConstView& offsets,
                            const View& out) {
    Contract contract(pixels);
    if (side < 1) {
      return contract.Require(false, "`side` must be positive").status();
    }
    return contract
        .Rows("pixels", pixels, DType::kI32, {Contract::kAny, Contract::kAny})
        .Rows("scales", scales, DType::kF32, {kChannels})
        .Rows("offsets", offsets, DType::kF32, {kChannels})
        .Rows("out", out, DType::kF32,
              {(pixels.size(0) / side) * (pixels.size(1) / side),
               int64_t{kChannels} * side * side})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_CUT_PATCHES_H_
