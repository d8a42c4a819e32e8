#include "ops/base/feed_tokens.h"

#include <algorithm>

namespace lockstep::ops {

template <>
class Operator<FeedTokens, DeviceType::kCpu, kReferenceSlot> final
    : public FeedTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& sampled,
                   const View& tokens) override {
    for (int64_t i = 0; i < tokens.size(0); ++i) {
      int32_t& token = *tokens.data<int32_t>(i);
      if (token < 0) token = std::max(*sampled.data<int32_t>(-1 - token), 0);
    }
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(FeedTokens, kCpu, kReferenceSlot);

}  // namespace lockstep::ops
