#include "ops/base/write_kv.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/native/cpu/kv_stores.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/kv_pages.h"

namespace lockstep::ops {
namespace {

template <typename T>
void StorePlainly(std::span<const float> head, int part, int64_t token,
                  T* elements) {
  for (int64_t dim = 0; dim < std::ssize(head); ++dim) {
    elements[cpu::OffsetInPart(part, token, dim)] = FromFloat<T>(head[dim]);
  }
}

void StorePlainly(std::span<const float> head, int part, int64_t token,
                  int8_t* elements) {
  const auto saturated = [](float x) {
    return std::clamp(x, -kMaxF16, kMaxF16);
  };
  float largest = 0;
  for (const float x : head) {
    if (std::isnan(x) || std::abs(x) > largest) largest = std::abs(x);
  }
  const float scale = saturated(largest) / kMaxCachedInteger;
  cpu::ScalesOf(elements, std::ssize(head))[token] = scale;
  for (int64_t dim = 0; dim < std::ssize(head); ++dim) {
    elements[cpu::OffsetInPart(part, token, dim)] = static_cast<int8_t>(
        std::isnormal(scale) ? std::rint(saturated(head[dim]) / scale) : 0);
  }
}

}  // namespace

template <>
class Operator<WriteKv, DeviceType::kCpu, kReferenceSlot> final
    : public WriteKv {
  absl::Status Run(const Handle& /*handle*/, const ConstView& keys,
                   const ConstView& values, const ConstView& slots,
                   const View& cache) override {
    const auto head_dim = static_cast<size_t>(keys.size(2));
    cpu::VisitCacheType(cache.dtype(), [&]<typename T>(T) {
      for (int64_t row = 0; row < keys.size(0); ++row) {
        if (*slots.data<int32_t>(row) == kNoSlot) continue;
        const int64_t page = *slots.data<int32_t>(row) / kPageTokens;
        const int64_t token = *slots.data<int32_t>(row) % kPageTokens;
        for (int64_t head = 0; head < keys.size(1); ++head) {
          StorePlainly({keys.data<float>(row, head), head_dim}, cpu::kKeys,
                       token, cache.data<T>(page, head, cpu::kKeys));
          StorePlainly({values.data<float>(row, head), head_dim}, cpu::kValues,
                       token, cache.data<T>(page, head, cpu::kValues));
        }
      }
    });
    return absl::OkStatus();
  }
};

template <>
class Operator<WriteKv, DeviceType::kCpu, kTunedSlot> final : public WriteKv {
  absl::Status Run(const Handle& handle, const ConstView& keys,
                   const ConstView& values, const ConstView& slots,
                   const View& cache) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    const auto write = [&](Range rows, int64_t head) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        cpu::StoreHead(kernels, keys.data<float>(row, head),
                       values.data<float>(row, head), keys.size(2),
                       *slots.data<int32_t>(row), head, cache);
      }
    };
    cpu::ForEachPageOfRows(handle, keys.size(0), keys.size(1), keys.size(2),
                           write);
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kTunedSlot);

}  // namespace lockstep::ops
