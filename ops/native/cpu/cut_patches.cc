#include "ops/base/cut_patches.h"

#include <algorithm>
#include <cmath>

#include "core/status_macros.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {

template <>
class Operator<CutPatches, DeviceType::kCpu, kReferenceSlot> final
    : public CutPatches {
  absl::Status Run(const Handle& /*handle*/, const ConstView& pixels,
                   const int32_t& side, const ConstView& scales,
                   const ConstView& offsets, const View& out) override {
    const int64_t across = pixels.size(1) / side;
    for (int64_t patch = 0; patch < out.size(0); ++patch) {
      for (int64_t i = 0; i < out.size(1); ++i) {
        const int64_t channel = i / side / side;
        const uint32_t pixel =
            *pixels.data<uint32_t>(patch / across * side + i / side % side,
                                   patch % across * side + i % side);
        *out.data<float>(patch, i) = std::fma(
            static_cast<float>(pixel >> (8 * channel) & 0xFF),
            *scales.data<float>(channel), *offsets.data<float>(channel));
      }
    }
    return absl::OkStatus();
  }
};

// A patch is narrower than a vector, so a whole line of the image is converted
// and then dealt out. Each task takes one line of patches.
template <>
class Operator<CutPatches, DeviceType::kCpu, kTunedSlot> final
    : public CutPatches {
  absl::Status Run(const Handle& handle, const ConstView& pixels,
                   const int32_t& side, const ConstView& scales,
                   const ConstView& offsets, const View& out) override {
    const int64_t across = pixels.size(1) / side;
    const int64_t width = across * side;
    cpu::ThreadPool& pool = cpu::PoolOf(handle);
    ASSIGN_OR_RETURN(float* const lines,
                     cpu::Reserve<float>(handle, width * pool.threads()));
    pool.Run(pixels.size(0) / side, [&](int64_t down, int thread) {
      float* const line = lines + width * thread;
      for (int64_t run = 0; run < int64_t{kChannels} * side; ++run) {
        const int channel = static_cast<int>(run / side);
        cpu::Kernels().unpack_channel(
            pixels.data<uint32_t>(down * side + run % side), channel,
            *scales.data<float>(channel), *offsets.data<float>(channel), width,
            line);
        for (int64_t patch = 0; patch < across; ++patch) {
          std::copy_n(line + patch * side, side,
                      out.data<float>(down * across + patch, run * side));
        }
      }
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(CutPatches, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(CutPatches, kCpu, kTunedSlot);

}  // namespace lockstep::ops
