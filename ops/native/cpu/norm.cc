#include "ops/base/norm.h"

#include <cmath>

#include "ops/base/add_norm.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

void NormalizePlainly(const float* x, const NormParams& params, int64_t n,
                      float* out) {
  const auto count = static_cast<double>(n);
  double mean = 0;
  if (params.kind == NormKind::kLayer) {
    for (int64_t i = 0; i < n; ++i) mean += x[i] / count;
  }
  double variance = 0;
  for (int64_t i = 0; i < n; ++i) {
    variance += (x[i] - mean) * (x[i] - mean) / count;
  }
  for (int64_t i = 0; i < n; ++i) {
    const double bias = params.bias.present() ? *params.bias.data<float>(i) : 0;
    const double unit = (x[i] - mean) / std::sqrt(variance + params.epsilon);
    out[i] = static_cast<float>(unit * *params.weight.data<float>(i) + bias);
  }
}

// Applies `normalize` to each head of `row`. A matrix has one head.
void NormalizeHeads(decltype(NormalizePlainly) normalize, const ConstView& x,
                    const NormParams& params, int64_t row, const View& out) {
  const int64_t heads = x.rank() == 3 ? x.size(1) : 1;
  for (int64_t head = 0; head < heads; ++head) {
    normalize(x.data<float>(row, head), params, params.weight.size(0),
              out.data<float>(row, head));
  }
}

}  // namespace

template <>
class Operator<Norm, DeviceType::kCpu, kReferenceSlot> final : public Norm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& x,
                   const NormParams& params, const View& out) override {
    for (int64_t row = 0; row < x.size(0); ++row) {
      NormalizeHeads(NormalizePlainly, x, params, row, out);
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<Norm, DeviceType::kCpu, kTunedSlot> final : public Norm {
  absl::Status Run(const Handle& handle, const ConstView& x,
                   const NormParams& params, const View& out) override {
    cpu::ForEachRow(handle, x.size(0), out.stride(0), [&](int64_t row) {
      NormalizeHeads(cpu::Kernels().normalize, x, params, row, out);
    });
    return absl::OkStatus();
  }
};

template <>
class Operator<AddNorm, DeviceType::kCpu, kReferenceSlot> final
    : public AddNorm {
  absl::Status Run(const Handle& /*handle*/, const ConstView& delta,
                   const NormParams& params, const View& residual,
                   const View& out) override {
    for (int64_t row = 0; row < delta.size(0); ++row) {
      for (int64_t i = 0; i < delta.size(1); ++i) {
        *residual.data<float>(row, i) += *delta.data<float>(row, i);
      }
      NormalizeHeads(NormalizePlainly, residual, params, row, out);
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<AddNorm, DeviceType::kCpu, kTunedSlot> final : public AddNorm {
  absl::Status Run(const Handle& handle, const ConstView& delta,
                   const NormParams& params, const View& residual,
                   const View& out) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    const int64_t width = delta.size(1);
    cpu::ForEachRow(handle, delta.size(0), width, [&](int64_t row) {
      float* const sum = residual.data<float>(row);
      kernels.add(sum, delta.data<float>(row), width, sum);
      kernels.normalize(sum, params, width, out.data<float>(row));
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(Norm, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(Norm, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(AddNorm, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(AddNorm, kCpu, kTunedSlot);

}  // namespace lockstep::ops
