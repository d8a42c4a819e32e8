#include "ops/base/write_kv.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "ops/native/cpu/cpu_stream.h"
#include "ops/native/cpu/panels.h"
#include "ops/native/cpu/simd/kernels.h"

namespace lockstep::ops {
namespace {

// Converts `count` values, but no more than a line.
template <typename T>
void ConvertLine(const float* from, int64_t count, T* to) {
  if constexpr (std::is_same_v<T, F16>) {
    cpu::Kernels().to_f16(from, std::min(count, kPanelWidth), to);
  } else {
    cpu::CopyLine(from, count, to);
  }
}

template <typename T>
void WriteHead(const ConstView& keys, const ConstView& values,
               const ConstView& slots, int64_t head, const View& cache) {
  const int64_t head_dim = keys.size(2);
  for (int64_t row = 0; row < keys.size(0); ++row) {
    if (*slots.data<int32_t>(row) == WriteKv::kNoSlot) continue;
    const int64_t page = *slots.data<int32_t>(row) / kPageTokens;
    const int64_t token = *slots.data<int32_t>(row) % kPageTokens;
    T* const page_keys = cache.data<T>(page, head, cpu::kKeys);
    T* const page_values = cache.data<T>(page, head, cpu::kValues);
    for (int64_t dim = 0; dim < head_dim; dim += kPanelWidth) {
      const int64_t count = std::min(head_dim - dim, kPanelWidth);
      std::array<T, kPanelWidth> line;
      ConvertLine(keys.data<float>(row, head, dim), count, line.data());
      for (int64_t i = 0; i < count; ++i) {
        page_keys[cpu::KeyOffset(token, dim + i)] = line[i];
      }
      ConvertLine(values.data<float>(row, head, dim), count,
                  page_values + cpu::ValueOffset(token, dim));
    }
  }
}

}  // namespace

template <>
class Operator<WriteKv, DeviceType::kCpu, kReferenceSlot> final
    : public WriteKv {
  absl::Status Run(const Handle& /*handle*/, const ConstView& keys,
                   const ConstView& values, const ConstView& slots,
                   const View& cache) override {
    VisitFloatType(cache.dtype(), [&]<typename T>(T) {
      for (int64_t row = 0; row < keys.size(0); ++row) {
        if (*slots.data<int32_t>(row) == kNoSlot) continue;
        const int64_t page = *slots.data<int32_t>(row) / kPageTokens;
        const int64_t token = *slots.data<int32_t>(row) % kPageTokens;
        for (int64_t head = 0; head < keys.size(1); ++head) {
          for (int64_t dim = 0; dim < keys.size(2); ++dim) {
            *cache.data<T>(page, head, cpu::kKeys, cpu::KeyOffset(token, dim)) =
                FromFloat<T>(*keys.data<float>(row, head, dim));
            *cache.data<T>(page, head, cpu::kValues,
                           cpu::ValueOffset(token, dim)) =
                FromFloat<T>(*values.data<float>(row, head, dim));
          }
        }
      }
    });
    return absl::OkStatus();
  }
};

// Threads take whole heads, since a head's tokens share cache lines.
template <>
class Operator<WriteKv, DeviceType::kCpu, kTunedSlot> final : public WriteKv {
  absl::Status Run(const Handle& handle, const ConstView& keys,
                   const ConstView& values, const ConstView& slots,
                   const View& cache) override {
    const auto write =
        cache.dtype() == DType::kF16 ? WriteHead<F16> : WriteHead<float>;
    // Each value of a key touches a whole line.
    const int64_t touched = keys.size(0) * keys.size(2) * kPanelWidth;
    cpu::ForEachRow(handle, keys.size(1), touched, [&](int64_t head) {
      write(keys, values, slots, head, cache);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kTunedSlot);

}  // namespace lockstep::ops
