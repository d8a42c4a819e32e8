#ifndef LOCKSTEP_OPS_BASE_RECORD_TOKENS_H_
#define LOCKSTEP_OPS_BASE_RECORD_TOKENS_H_

#include "ops/contract.h"
#include "ops/layouts.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Stores `tokens[i]` at `slots[i]` of `history`, which is paged like the KV
// cache. The slots are those of WriteKv, kNoSlot included.
class RecordTokens
    : public OperatorBase<RecordTokens, ConstView, ConstView, View> {
 public:
  static constexpr std::string_view kName = "RecordTokens";

  static absl::Status Check(const ConstView& tokens, const ConstView& slots,
                            const View& history) {
    return Contract(tokens)
        .Rows("tokens", tokens, DType::kI32, {Contract::kAny})
        .RowsLike("slots", slots, tokens)
        .Exactly("history", history,
                 TokenHistoryGeometry(history.size(0), history.device()))
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_RECORD_TOKENS_H_
