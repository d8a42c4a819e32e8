#ifndef LOCKSTEP_OPS_NATIVE_CPU_KV_STORES_H_
#define LOCKSTEP_OPS_NATIVE_CPU_KV_STORES_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ops/base/write_kv.h"
#include "ops/native/cpu/runtime.h"
#include "ops/native/cpu/simd/kernels.h"
#include "ops/native/cpu/simd/kv_pages.h"

// How the tuned WriteKv and PrepareAttention fill the cache.
namespace lockstep::ops::cpu {

inline void StoreHead(const KernelTable& kernels, const float* key,
                      const float* value, int64_t head_dim, int32_t slot,
                      int64_t head, const View& cache) {
  if (slot == WriteKv::kNoSlot) return;
  const int64_t page = slot / kPageTokens;
  kernels.store_token(cache.dtype(), key, value, head_dim, slot % kPageTokens,
                      PartOf(cache, page, head, kKeys),
                      PartOf(cache, page, head, kValues));
}

// Calls `visit(rows, kv_head)` for a page's worth of rows at a time, since the
// keys of a head in a page share their cache lines.
inline void ForEachPageOfRows(const Handle& handle, int64_t rows,
                              int64_t kv_heads, int64_t head_dim,
                              absl::FunctionRef<void(Range, int64_t)> visit) {
  const int64_t parts = DivideRoundingUp(rows, kPageTokens);
  // Each value of a key touches a whole line.
  const int64_t touched = std::min(rows, kPageTokens) * head_dim * kPanelWidth;
  ForEachRow(handle, parts * kv_heads, touched, [&](int64_t index) {
    visit(EvenPart(rows, parts, index / kv_heads), index % kv_heads);
  });
}

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_KV_STORES_H_
