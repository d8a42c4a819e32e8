#include "ops/base/prepare_attention.h"

#include <algorithm>

#include "ops/base/rope.h"
#include "ops/base/write_kv.h"
#include "ops/native/cpu/kv_stores.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/prefetch.h"

namespace lockstep::ops {
namespace {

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

}  // namespace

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
        cpu::StoreHead(kernels, heads.data<float>(row, key),
                       heads.data<float>(row, key + kv_heads), head_dim,
                       *slots.data<int32_t>(row), share, cache);
      }
    };
    cpu::ForEachPageOfRows(handle, heads.size(0), shares, head_dim, prepare);
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PrepareAttention, kCpu, kTunedSlot);

}  // namespace lockstep::ops
