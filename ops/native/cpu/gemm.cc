#include "ops/base/gemm.h"

#include <algorithm>

#include "ops/native/cpu/blocked_product.h"
#include "ops/native/cpu/quantized_product.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {

template <>
class Operator<Gemm, DeviceType::kCpu, kReferenceSlot> final : public Gemm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& a,
                   const ConstView& b, const View& out) override {
    for (int64_t row = 0; row < out.size(0); ++row) {
      for (int64_t output = 0; output < out.size(1); ++output) {
        double sum = 0;
        cpu::GroupOfFloats weights = {};
        for (int64_t k = 0; k < a.size(1); ++k) {
          if (k % kGroupInputs == 0) {
            weights = cpu::WeightsAt(b, output, k / kGroupInputs);
          }
          sum += double{*a.data<float>(row, k)} * weights[k % kGroupInputs];
        }
        *out.data<float>(row, output) = static_cast<float>(sum);
      }
    }
    return absl::OkStatus();
  }
};

template <bool kMayRound>
class ThreadedGemm : public Gemm {
  absl::Status Run(const Handle& handle, const ConstView& a, const ConstView& b,
                   const View& out) override {
    return IsQuantized(b.dtype())
               ? Multiply<cpu::QuantizedProduct>(handle, a, b, out)
               : Multiply<cpu::BlockedProduct<kMayRound>>(handle, a, b, out);
  }

  template <typename Product>
  static absl::Status Multiply(const Handle& handle, const ConstView& a,
                               const ConstView& b, const View& out) {
    ASSIGN_OR_RETURN(
        std::byte* const packed_a,
        cpu::ReserveBytes(handle, Product::PackedBytes(a.size(0), a.size(1))));
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    const Product product(a.size(1), b, out, packed_a);
    cpu::ForEachRow(handle, product.tiles(),
                    cpu::Kernels().tile_rows * a.size(1), [&](int64_t tile) {
                      product.PackTile(tile, [&](int64_t row) {
                        return a.data<float>(row);
                      });
                    });
    const int64_t panels = b.size(0);
    const int64_t row_blocks = DivideRoundingUp(a.size(0), cpu::kBlockRows);
    const int64_t per_task = product.tiles() == 1 ? cpu::kStreamedPanelsPerTask
                                                  : cpu::kPanelsPerTask;
    const int64_t panel_groups = std::min(
        panels, RoundUp(DivideRoundingUp(panels, per_task), pool.threads()));
    pool.Run(row_blocks * panel_groups, [&](int64_t task, int /*thread*/) {
      product.MultiplyBlock(
          EvenPart(product.tiles(), row_blocks, task / panel_groups),
          EvenPart(panels, panel_groups, task % panel_groups));
    });
    return absl::OkStatus();
  }
};

template <>
class Operator<Gemm, DeviceType::kCpu, kTunedSlot> final
    : public ThreadedGemm<true> {};

template <>
class Operator<Gemm, DeviceType::kCpu, kUnroundedSlot> final
    : public ThreadedGemm<false> {};

LOCKSTEP_REGISTER_OPERATOR(Gemm, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Gemm, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(Gemm, kCpu, kUnroundedSlot);

}  // namespace lockstep::ops
