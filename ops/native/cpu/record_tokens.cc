#include "ops/base/record_tokens.h"

#include "ops/base/write_kv.h"

namespace lockstep::ops {

template <>
class Operator<RecordTokens, DeviceType::kCpu, kReferenceSlot> final
    : public RecordTokens {
  absl::Status Run(const Handle& /*handle*/, const ConstView& tokens,
                   const ConstView& slots, const View& history) override {
    for (int64_t i = 0; i < tokens.size(0); ++i) {
      const int32_t slot = *slots.data<int32_t>(i);
      if (slot == WriteKv::kNoSlot) continue;
      history.data<int32_t>()[slot] = *tokens.data<int32_t>(i);
    }
    return absl::OkStatus();
  }
};

LOCKSTEP_REGISTER_OPERATOR(RecordTokens, kCpu, kReferenceSlot);

}  // namespace lockstep::ops
