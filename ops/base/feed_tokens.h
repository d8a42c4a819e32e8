#ifndef LOCKSTEP_OPS_BASE_FEED_TOKENS_H_
#define LOCKSTEP_OPS_BASE_FEED_TOKENS_H_

#include "ops/contract.h"
#include "ops/operator.h"

namespace lockstep::ops {

// Replaces each negative token t with max(sampled[-1 - t], 0), so that the ids
// that one step sampled feed the next without leaving the device. -1 - t must
// be an index of `sampled`.
class FeedTokens : public OperatorBase<FeedTokens, ConstView, View> {
 public:
  static constexpr std::string_view kName = "FeedTokens";

  static absl::Status Check(const ConstView& sampled, const View& tokens) {
    return Contract(sampled)
        .Rows("sampled", sampled, DType::kI32, {Contract::kAny})
        .Rows("tokens", tokens, DType::kI32, {Contract::kAny})
        .status();
  }

  static absl::Status CheckValues(const ConstView& sampled,
                                  const View& tokens) {
    return Contract(sampled)
        .Within("tokens", tokens, {-sampled.size(0), int64_t{1} << 31})
        .status();
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_FEED_TOKENS_H_
