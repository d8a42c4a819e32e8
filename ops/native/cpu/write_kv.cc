// WriteKv, and PrepareAttention, which ends with it.

#include "ops/base/write_kv.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/base/prepare_attention.h"
#include "ops/base/rope.h"
#include "ops/native/cpu/kv_pages.h"
#include "ops/native/cpu/prefetch.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"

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

void StoreHead(const cpu::KernelTable& kernels, const float* key,
               const float* value, int64_t head_dim, int32_t slot, int64_t head,
               const View& cache) {
  if (slot == WriteKv::kNoSlot) return;
  const int64_t page = slot / kPageTokens;
  kernels.store_token(cache.dtype(), key, value, head_dim, slot % kPageTokens,
                      cpu::PartOf(cache, page, head, cpu::kKeys),
                      cpu::PartOf(cache, page, head, cpu::kValues));
}

// A key touches every line of its page's keys, and the stores alone would ask
// for too few at a time.
void PrefetchKeys(const ConstView& slots, Range rows, int64_t row, int64_t head,
                  const View& cache) {
  const int32_t* const slot = slots.data<int32_t>(row);
  if (*slot == WriteKv::kNoSlot) return;
  if (row > rows.begin && *slot / kPageTokens == slot[-1] / kPageTokens) return;
  cpu::PrefetchBytes(cpu::PartOf(cache, *slot / kPageTokens, head, cpu::kKeys),
                     cache.size(3) * SizeOf(cache.dtype()));
}

// Calls `visit(rows, kv_head)` for a page's worth of rows at a time, since the
// keys of a head in a page share their cache lines.
void ForEachPageOfRows(const Handle& handle, int64_t rows, int64_t kv_heads,
                       int64_t head_dim,
                       absl::FunctionRef<void(Range, int64_t)> visit) {
  const int64_t parts = DivideRoundingUp(rows, kPageTokens);
  // Each value of a key touches a whole line.
  const int64_t touched = std::min(rows, kPageTokens) * head_dim * kPanelWidth;
  cpu::ForEachRow(handle, parts * kv_heads, touched, [&](int64_t index) {
    visit(EvenPart(rows, parts, index / kv_heads), index % kv_heads);
  });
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
        StoreHead(kernels, keys.data<float>(row, head),
                  values.data<float>(row, head), keys.size(2),
                  *slots.data<int32_t>(row), head, cache);
      }
    };
    ForEachPageOfRows(handle, keys.size(0), keys.size(1), keys.size(2), write);
    return absl::OkStatus();
  }
};

template <>
class Operator<PrepareAttention, DeviceType::kCpu, kReferenceSlot> final
    : public PrepareAttention {
  static absl::Status Normalize(const Handle& handle, const NormParams& norm,
                                const View& x) {
    if (!norm.weight.present()) return absl::OkStatus();
    return Norm::Call(handle, {kReferenceSlot}, x, norm, x);
  }

  absl::Status Run(const Handle& handle, const View& heads,
                   const HeadTransforms& transforms, const ConstView& slots,
                   const View& cache) override {
    const Range values = {heads.size(1) - cache.size(1), heads.size(1)};
    const Range keys = values.Shifted(-values.size());
    RETURN_IF_ERROR(Normalize(handle, transforms.query_norm,
                              heads.Slice(1, {0, keys.begin})));
    RETURN_IF_ERROR(
        Normalize(handle, transforms.key_norm, heads.Slice(1, keys)));
    if (transforms.angles.present()) {
      RETURN_IF_ERROR(Rope::Call(handle, {kReferenceSlot}, transforms.angles,
                                 heads.Slice(1, {0, keys.end})));
    }
    return WriteKv::Call(handle, {kReferenceSlot}, heads.Slice(1, keys),
                         heads.Slice(1, values), slots, cache);
  }
};

// One pass, in which each KV head takes a share of the queries along.
template <>
class Operator<PrepareAttention, DeviceType::kCpu, kTunedSlot> final
    : public PrepareAttention {
  absl::Status Run(const Handle& handle, const View& heads,
                   const HeadTransforms& transforms, const ConstView& slots,
                   const View& cache) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    const int64_t head_dim = heads.size(2);
    const int64_t kv_heads = cache.size(1);
    const int64_t query_heads = heads.size(1) - 2 * kv_heads;
    const int64_t shares = std::max<int64_t>(kv_heads, 1);
    const auto transform = [&](const NormParams& norm, int64_t row,
                               int64_t head) {
      float* const x = heads.data<float>(row, head);
      if (norm.weight.present()) kernels.normalize(x, norm, head_dim, x);
      if (const ConstView& angles = transforms.angles; angles.present()) {
        kernels.rotate(angles.data<float>(row), angles.size(1) / 2, x);
      }
    };
    const auto prepare = [&](Range rows, int64_t share) {
      const Range queries = EvenPart(query_heads, shares, share);
      const int64_t key = query_heads + share;
      const auto prefetch = [&](int64_t row) {
        if (row >= rows.end || kv_heads == 0) return;
        const int64_t bytes = head_dim * int64_t{sizeof(float)};
        for (int64_t head = queries.begin; head < queries.end; ++head) {
          cpu::PrefetchBytes(heads.data<float>(row, head), bytes);
        }
        cpu::PrefetchBytes(heads.data<float>(row, key), bytes);
        cpu::PrefetchBytes(heads.data<float>(row, key + kv_heads), bytes);
        PrefetchKeys(slots, rows, row, share, cache);
      };
      prefetch(rows.begin);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        prefetch(row + 1);
        for (int64_t head = queries.begin; head < queries.end; ++head) {
          transform(transforms.query_norm, row, head);
        }
        if (kv_heads == 0) continue;
        transform(transforms.key_norm, row, key);
        StoreHead(kernels, heads.data<float>(row, key),
                  heads.data<float>(row, key + kv_heads), head_dim,
                  *slots.data<int32_t>(row), share, cache);
      }
    };
    ForEachPageOfRows(handle, heads.size(0), shares, head_dim, prepare);
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(WriteKv, kCpu, kTunedSlot);
LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kTunedSlot);

}  // namespace lockstep::ops
