#ifndef LOCKSTEP_OPS_BASE_GEMM_H_
#define LOCKSTEP_OPS_BASE_GEMM_H_

#include <bit>
#include <cstdint>

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Gemm from the library of the device's maker: cuBLASLt on CUDA. Its bits may
// depend on every size of a call. It fails with FailedPrecondition where the
// library is absent, and with Unimplemented where that has no algorithm.
inline constexpr int kVendorSlot = 2;

// Its algorithm depends on the shapes and on this alone: the largest power of
// two, up to kFullRowAlignment, that divides the address of each row of `out`.
inline constexpr uint32_t kFullRowAlignment = 16;
inline uint32_t RowAlignment(const View& out) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(out.bytes()) |
                         out.stride(0) * SizeOf(out.dtype()) |
                         kFullRowAlignment;
  return uint32_t{1} << std::countr_zero(bits);
}

// A GPU picks its tile by the sizes. From this slot on, each runs one tile
// whatever the sizes, so that checks reach every tile with small matrices.
inline constexpr int kFirstTileSlot = 16;

// On the CPU, as the tuned slot, but `a` stays f32 unless `b` is quantized.
inline constexpr int kUnroundedSlot = 3;

// out = a * transpose(weights), where `b` holds the packed `weights`.
//
// An output's bits depend on its row of `a` and its row of `weights` alone: not
// on the other rows, the other outputs or the number of threads.
//
// An implementation may round `a` to the weights' precision: to 16 bits for
// 16-bit weights, and to 8 bits in groups for quantized ones.
class Gemm : public OperatorBase<Gemm, ConstView, ConstView, View> {
 public:
  static constexpr std::string_view kName = "Gemm";

  static absl::Status Check(const ConstView& a, const ConstView& b,
                            const View& out) {
    return Contract(a)
        .Rows("a", a, DType::kF32, {Contract::kAny, Contract::kAny})
        .Require(a.size(1) > 0, "`a` must have columns")
        .Rows("out", out, DType::kF32, {a.size(0), Contract::kAny})
        .Packed("b", b, out.size(1), a.size(1))
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_GEMM_H_
