#include "ops/base/pool_keys.h"

#include <algorithm>

#include "ops/native/cpu/query_place.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/kv_pages.h"

namespace lockstep::ops {
namespace {

// Calls `pool(kv_head, tokens, mean)` for each window that ends at `place`.
template <typename Pool>
void ForEachEndingWindow(const cpu::QueryPlace& place,
                         const BlockSparsity& sparsity, const View& pooled,
                         const Pool& pool) {
  for (const KeyWindows& windows : {sparsity.fine(), sparsity.coarse()}) {
    if (!windows.OneEndsAt(place.length)) continue;
    const int window = windows.CountIn(place.length) - 1;
    for (int64_t head = 0; head < pooled.size(1); ++head) {
      pool(head, Range{place.length - windows.size, place.length},
           place.PooledKey(pooled, windows, window, head));
    }
  }
}

}  // namespace

template <>
class Operator<PoolKeys, DeviceType::kCpu, kReferenceSlot> final
    : public PoolKeys {
  absl::Status Run(const Handle& /*handle*/, const ConstView& cache,
                   const PagedBatch& batch, const int64_t& rows,
                   const BlockSparsity& sparsity, const View& pooled) override {
    for (int64_t row = 0; row < rows; ++row) {
      const cpu::QueryPlace place(batch, row);
      ForEachEndingWindow(
          place, sparsity, pooled,
          [&](int64_t head, Range tokens, float* mean) {
            const cpu::CachedHead cached(cache, place.pages, head,
                                         pooled.size(3));
            for (int64_t dim = 0; dim < pooled.size(3); ++dim) {
              double sum = 0;
              for (int64_t token = tokens.begin; token < tokens.end; ++token) {
                sum += cached.At(cpu::kKeys, token, dim);
              }
              mean[dim] =
                  static_cast<float>(sum / static_cast<double>(tokens.size()));
            }
          });
    }
    return absl::OkStatus();
  }
};

template <>
class Operator<PoolKeys, DeviceType::kCpu, kTunedSlot> final : public PoolKeys {
  absl::Status Run(const Handle& handle, const ConstView& cache,
                   const PagedBatch& batch, const int64_t& rows,
                   const BlockSparsity& sparsity, const View& pooled) override {
    const cpu::KernelTable& kernels = cpu::Kernels();
    const int64_t head_dim = pooled.size(3);
    const int64_t keys_per_row =
        2 * DivideRoundingUp(sparsity.kernel_size, sparsity.kernel_stride);
    const int64_t work = keys_per_row * pooled.size(1) * head_dim;
    cpu::ForEachRow(handle, rows, work, [&](int64_t row) {
      const cpu::QueryPlace place(batch, row);
      const auto pool = [&](int64_t head, Range tokens, float* mean) {
        std::fill_n(mean, head_dim, 0);
        for (int64_t first = tokens.begin / kPageTokens * kPageTokens;
             first < tokens.end; first += kPageTokens) {
          const int64_t page = place.PageOf(first);
          kernels.add_keys(cache.dtype(),
                           cpu::PartOf(cache, page, head, cpu::kKeys),
                           tokens.Shifted(-first), head_dim, mean);
        }
        kernels.scale(mean, 1 / static_cast<float>(tokens.size()), head_dim,
                      mean);
      };
      ForEachEndingWindow(place, sparsity, pooled, pool);
    });
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(PoolKeys, kCpu, kReferenceSlot);
LOCKSTEP_REGISTER_OPERATOR(PoolKeys, kCpu, kTunedSlot);

}  // namespace lockstep::ops
