#ifndef LOCKSTEP_OPS_BASE_EMBEDDING_H_
#define LOCKSTEP_OPS_BASE_EMBEDDING_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// The ids whose rows a shard of an embedding table holds.
struct HeldIds {
  Range range;

  auto Fields() const { return std::tie(range.begin, range.end); }
};

// Copies the row of `table` for each of `ids` to `out`. The table is packed, so
// a tied output head shares it. An id that it does not hold gives zeros.
class Embedding
    : public OperatorBase<Embedding, ConstView, ConstView, HeldIds, View> {
 public:
  static constexpr std::string_view kName = "Embedding";

  static absl::Status Check(const ConstView& ids, const ConstView& table,
                            const HeldIds& held, const View& out) {
    return Contract(ids)
        .Rows("ids", ids, DType::kI32, {Contract::kAny})
        .Rows("out", out, DType::kF32, {ids.size(0), Contract::kAny})
        .Require(held.range.begin >= 0 && held.range.begin <= held.range.end,
                 "`held` must be a range of ids")
        .Packed("table", table, held.range.size(), out.size(1))
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_EMBEDDING_H_
