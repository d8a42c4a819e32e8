#include "ops/base/rope.h"

#include <cmath>

#include "ops/base/rope_angles.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// A sine and a cosine cost about as much as this many plain values.
constexpr int64_t kAngleCost = 64;

// `Real` is the precision of the sines and cosines.
template <typename Real>
void FillAngles(int32_t position, const ConstView& frequencies, float scale,
                float* out) {
  const int64_t count = frequencies.size(0);
  for (int64_t i = 0; i < count; ++i) {
    const Real angle =
        static_cast<float>(position) * *frequencies.data<float>(i);
    out[i] = static_cast<float>(std::cos(angle)) * scale;
    out[count + i] = static_cast<float>(std::sin(angle)) * scale;
  }
}

}  // namespace

template <>
class Operator<RopeAngles, DeviceType::kCpu, kReferenceSlot> final
    : public RopeAngles {
  absl::Status Run(const Handle& /*handle*/, const ConstView& positions,
                   const ConstView& frequencies, const float& scale,
                   const View& out) override {
    for (int64_t row = 0; row < out.size(0); ++row) {
      FillAngles<double>(*positions.data<int32_t>(row), frequencies, scale,
                         out.data<float>(row));
    }
    return absl::OkStatus();
  }
};

// Scalar, because vector sines lose accuracy at the angles of a long context.
template <>
class Operator<RopeAngles, DeviceType::kCpu, kTunedSlot> final
    : public RopeAngles {
  absl::Status Run(const Handle& handle, const ConstView& positions,
                   const ConstView& frequencies, const float& scale,
                   const View& out) override {
    cpu::ForEachRow(handle, out.size(0), frequencies.size(0) * kAngleCost,
                    [&](int64_t row) {
                      FillAngles<float>(*positions.data<int32_t>(row),
                                        frequencies, scale,
                                        out.data<float>(row));
                    });
    return absl::OkStatus();
  }
};

template <>
class Operator<Rope, DeviceType::kCpu, kReferenceSlot> final : public Rope {
  absl::Status Run(const Handle& /*handle*/, const ConstView& angles,
                   const View& x) override {
    const int64_t count = angles.size(1) / 2;
    for (int64_t row = 0; row < x.size(0); ++row) {
      for (int64_t head = 0; head < x.size(1); ++head) {
        float* const v = x.data<float>(row, head);
        for (int64_t i = 0; i < count; ++i) {
          const double cos = *angles.data<float>(row, i);
          const double sin = *angles.data<float>(row, count + i);
          const double first = v[i];
          const double second = v[count + i];
          v[i] = static_cast<float>(first * cos - second * sin);
          v[count + i] = static_cast<float>(second * cos + first * sin);
        }
      }
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Rope, DeviceType::kCpu, kTunedSlot> final : public Rope {
  absl::Status Run(const Handle& handle, const ConstView& angles,
                   const View& x) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    cpu::ForEachRow(handle, x.size(0), x.size(1) * x.size(2), [&](int64_t row) {
      for (int64_t head = 0; head < x.size(1); ++head) {
        kernels.rotate(angles.data<float>(row), angles.size(1) / 2,
                       x.data<float>(row, head));
      }
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(RopeAngles, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(RopeAngles, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(Rope, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Rope, kCpu, kTunedSlot);

}  // namespace lockstep::ops
