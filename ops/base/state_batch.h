#ifndef LOCKSTEP_OPS_BASE_STATE_BATCH_H_
#define LOCKSTEP_OPS_BASE_STATE_BATCH_H_

#include <cstdint>
#include <tuple>

#include "ops/contract.h"
#include "ops/tensor_view.h"

namespace lockstep::ops {

// The sequences of a step as a recurrent operator sees them, all as i32.
//
// A sequence starts from the state in its source slot, and leaves the state
// after its last token in its target slot. The two may be the same. If they
// differ the source stays as it is, so a snapshot is kept, and resumed from,
// without a copy. Sequences may share a source, but none reads or writes
// another's target. One that only pads a batch has no tokens, and touches no
// slot.
struct StateBatch {
  static constexpr int32_t kZeroState = -1;  // The source of a new sequence.

  ConstView starts;   // [sequences + 1]: its first row of the step.
  ConstView sources;  // [sequences]
  ConstView targets;  // [sequences]

  auto Fields() const { return std::tie(starts, sources, targets); }

  int64_t sequences() const { return sources.size(0); }

  void Check(Contract& contract) const {
    contract.Rows("sources", sources, DType::kI32, {Contract::kAny})
        .Rows("targets", targets, DType::kI32, {sequences()})
        .Rows("starts", starts, DType::kI32, {sequences() + 1});
  }

  // For a step of `rows` rows, and states with `slots` slots.
  Contract& CheckValues(int64_t rows, int64_t slots, Contract& contract) const {
    contract.Starts("starts", starts, rows);
    for (int64_t i = 0; i < sequences(); ++i) {
      if (*starts.data<int32_t>(i) == *starts.data<int32_t>(i + 1)) continue;
      contract.Within("sources", sources.Rows({i, i + 1}), {kZeroState, slots})
          .Within("targets", targets.Rows({i, i + 1}), {0, slots});
    }
    return contract;
  }
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_BASE_STATE_BATCH_H_
