#ifndef LOCKSTEP_OPS_NATIVE_CPU_QUERY_PLACE_H_
#define LOCKSTEP_OPS_NATIVE_CPU_QUERY_PLACE_H_

#include <algorithm>
#include <cstdint>

#include "ops/base/paged_attention.h"
#include "ops/block_sparsity.h"

namespace lockstep::ops::cpu {

// Where a row of a step stands in its sequence.
struct QueryPlace {
  QueryPlace(const PagedBatch& batch, int64_t row) {
    const int64_t sequences = batch.lengths.size(0);
    const int32_t* const ends = batch.query_starts.data<int32_t>(1);
    const int64_t index = std::upper_bound(ends, ends + sequences, row) - ends;
    if (index == sequences) return;
    length = static_cast<int>(*batch.lengths.data<int32_t>(index) -
                              (ends[index] - 1 - row));
    pages = batch.page_table.data<int32_t>(index);
  }

  int32_t PageOf(int64_t token) const { return pages[token / kPageTokens]; }

  // The mean key of a window of the sequence.
  template <typename Byte>
  auto* PooledKey(const BasicView<Byte>& pooled, const KeyWindows& windows,
                  int window, int64_t kv_head) const {
    const int last = windows.LastToken(window);
    return pooled.template data<float>(PageOf(last), kv_head,
                                       windows.SlotOf(last));
  }

  int length = 0;  // The tokens that it sees. 0 for a row that only pads.
  const int32_t* pages = nullptr;
};

}  // namespace lockstep::ops::cpu

#endif  // LOCKSTEP_OPS_NATIVE_CPU_QUERY_PLACE_H_
