#include "ops/base/average_pool.h"

#include <algorithm>

#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// The row of the grid that holds `cell` of `square`.
int64_t PooledRow(int64_t across, int64_t side, int64_t square, int64_t cell) {
  const int64_t squares_across = across / side;
  return (square / squares_across * side + cell / side) * across +
         square % squares_across * side + cell % side;
}

}  // namespace

template <>
class Operator<AveragePool, DeviceType::kCpu, kReferenceSlot> final
    : public AveragePool {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const int32_t& across, const int32_t& side,
                   const View& out) override {
    const int64_t cells = int64_t{side} * side;
    for (int64_t square = 0; square < out.size(0); ++square) {
      for (int64_t i = 0; i < out.size(1); ++i) {
        double sum = 0;
        for (int64_t cell = 0; cell < cells; ++cell) {
          sum += *x.data<float>(PooledRow(across, side, square, cell), i);
        }
        *out.data<float>(square, i) =
            static_cast<float>(sum / static_cast<double>(cells));
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<AveragePool, DeviceType::kCpu, kTunedSlot> final
    : public AveragePool {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const int32_t& across, const int32_t& side,
                   const View& out) override {
    const int64_t cells = int64_t{side} * side;
    const int64_t width = x.size(1);
    cpu::ForEachRow(handle, out.size(0), cells * width, [&](int64_t square) {
      float* const sum = out.data<float>(square);
      std::fill_n(sum, width, 0.0F);
      for (int64_t cell = 0; cell < cells; ++cell) {
        cpu::Kernels().add(sum,
                           x.data<float>(PooledRow(across, side, square, cell)),
                           width, sum);
      }
      cpu::Kernels().scale(sum, 1 / static_cast<float>(cells), width, sum);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(AveragePool, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(AveragePool, kCpu, kTunedSlot);

}  // namespace lockstep::ops
